// SPDX-License-Identifier: BSD-2-Clause
/* The variables that load each adapter. Setting them twice is the same as setting them once. */
#include <err.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "run.h"
#include "run_config.h"
#include "variables.h"

char *rgc_run_format(const char *pattern, ...)
{
	va_list args;
	char *text;

	va_start(args, pattern);
	if (vasprintf(&text, pattern, args) < 0)
		err(RUN_FAILED, "cannot build the environment");
	va_end(args);
	return text;
}

const char *rgc_run_get(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

void rgc_run_set(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		err(RUN_FAILED, "cannot set %s", name);
}

static bool list_has(const char *list, char separator, const char *item)
{
	size_t len = strlen(item);

	for (;;) {
		const char *end = strchrnul(list, separator);

		if ((size_t)(end - list) == len && !memcmp(list, item, len))
			return true;
		if (!*end)
			return false;
		list = end + 1;
	}
}

enum place {
	FIRST,
	LAST
};

/* `list` is what the variable is taken to hold, and may be NULL. */
static void list_add(const char *name, const char *list, char separator, const char *item,
		     enum place place)
{
	char *value;

	if (!list || list_has(list, separator, item))
		value = rgc_run_format("%s", list ? list : item);
	else if (place == FIRST)
		value = rgc_run_format("%s%c%s", item, separator, list);
	else
		value = rgc_run_format("%s%c%s", list, separator, item);
	rgc_run_set(name, value);
	free(value);
}

/* The folder that holds `file`, found from where this program is; or NULL. The caller frees it. */
static char *locate(const char *folder, const char *file)
{
	/* The build tree's two places come first, lest it pick up an older installed adapter. */
	static const char *const roots[] = { "../../host", "../../tools", INSTALLED_ADAPTERS };
	char *self = realpath("/proc/self/exe", NULL);
	char *found = NULL;
	const char *here;

	if (!self)
		err(RUN_FAILED, "cannot find this program through /proc/self/exe");
	here = dirname(self);
	for (size_t i = 0; i < sizeof(roots) / sizeof(roots[0]) && !found; i++) {
		char *path = rgc_run_format("%s/%s/%s/%s", here, roots[i], folder, file);

		if (!access(path, R_OK))
			found = realpath(dirname(path), NULL);
		free(path);
	}
	free(self);
	if (found && strchr(found, ':'))
		errx(RUN_FAILED, "'%s' cannot go on a search path, since it has a colon", found);
	return found;
}

/* A limit that the user set on libfabric's cache goes to the cache that takes its place. */
static void carry_limit(const char *theirs, const char *ours)
{
	const char *value = rgc_run_get(theirs);

	if (value && value[strspn(value, "0 ")] && !rgc_run_get(ours))
		rgc_run_set(ours, value);
}

/* A cache underneath would answer our misses with the stale regions that we had dropped. */
static void turn_off_libfabrics_cache(void)
{
	carry_limit("FI_MR_CACHE_MAX_COUNT", "REGCACHE_MAX_REGIONS");
	carry_limit("FI_MR_CACHE_MAX_SIZE", "REGCACHE_MAX_BYTES");
	rgc_run_set("FI_EFA_MR_CACHE_ENABLE", "0");
	/* Omni-Path's provider, opx, does not start without a monitor. */
	if (!access("/dev/hfi1_0", F_OK)) {
		rgc_run_set("FI_MR_CACHE_MAX_COUNT", "0");
		return;
	}
	/* Not by a count of 0, which also refuses the caches of shm's IPC handles and attachments.
	 */
	rgc_run_set("FI_MR_CACHE_MONITOR", "disabled");
	rgc_run_set("FI_MR_CUDA_CACHE_MONITOR_ENABLED", "0");
	rgc_run_set("FI_MR_ROCR_CACHE_MONITOR_ENABLED", "0");
	rgc_run_set("FI_MR_ZE_CACHE_MONITOR_ENABLED", "0");
}

bool rgc_run_use_fabric(void)
{
	char *folder = locate("fabric", "libregcache-fi.so");
	const char *hooks = rgc_run_get("FI_HOOK");
	const char *path = rgc_run_get("FI_PROVIDER_PATH");

	if (!folder)
		return false;
	/* Any path replaces libfabric's default. A leading '@' is an option, so ours goes last. */
	if (!path)
		path = FABRIC_PROVIDERS;
	else if (!strcmp(path, "@"))
		path = "@" FABRIC_PROVIDERS;
	list_add("FI_PROVIDER_PATH", path, ':', folder, LAST);
	free(folder);

	/* The first hook is nearest the provider, so the others still see the program's calls. */
	if (!hooks || !list_has(hooks, ';', "ofi_hook_regcache"))
		list_add("FI_HOOK", hooks, ';', "regcache", FIRST);
	turn_off_libfabrics_cache();
	return true;
}

bool rgc_run_use_openmpi(void)
{
	static const char variable[] = "OMPI_MCA_mca_base_component_path";
	static const char old_variable[] = "OMPI_MCA_mca_component_path";
	char *folder = locate("openmpi", "mca_rcache_grdma.so");
	const char *path = rgc_run_get(variable);

	if (!folder)
		return false;
	/* From version 5, which the component does not fit, mpirun announces itself. */
	if (!rgc_run_get("OMPI_VERSION") || strtol(rgc_run_get("OMPI_VERSION"), NULL, 10) < 5) {
		if (!path)
			path = rgc_run_get(old_variable);
		list_add(variable, path ? path : "SYSTEM_DEFAULT:USER_DEFAULT", ':', folder, FIRST);
		unsetenv(old_variable);
	}
	free(folder);
	return true;
}

bool rgc_run_preload(const char *in_folder, const char *file)
{
	char *folder = locate(in_folder, file);
	char *text;

	if (!folder)
		return false;
	/* The loader splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH. */
	if (strchr(folder, ' ')) {
		list_add("LD_LIBRARY_PATH", rgc_run_get("LD_LIBRARY_PATH"), ':', folder, LAST);
		text = rgc_run_format("%s", file);
	} else {
		text = rgc_run_format("%s/%s", folder, file);
	}
	list_add("LD_PRELOAD", rgc_run_get("LD_PRELOAD"), ':', text, LAST);
	free(text);
	free(folder);

	/* AddressSanitizer ends a program that has anything preloaded, unless it is told not to. */
	list_add("ASAN_OPTIONS", rgc_run_get("ASAN_OPTIONS"), ':', "verify_asan_link_order=0",
		 FIRST);
	return true;
}

void rgc_run_preload_tool(const char *folder, const char *file)
{
	char *pid = rgc_run_format("%d", getpid());

	if (!rgc_run_preload(folder, file))
		errx(RUN_FAILED, "%s is missing from the installation", file);
	rgc_run_set(RGC_RUN_PID, pid);
	free(pid);
}
