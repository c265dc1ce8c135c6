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

__attribute__((format(printf, 1, 2))) static char *format(const char *pattern, ...)
{
	va_list args;
	char *text;

	va_start(args, pattern);
	if (vasprintf(&text, pattern, args) < 0)
		err(RUN_FAILED, "cannot build the environment");
	va_end(args);
	return text;
}

/* Empty counts as unset. */
static const char *get(const char *name)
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
		value = format("%s", list ? list : item);
	else if (place == FIRST)
		value = format("%s%c%s", item, separator, list);
	else
		value = format("%s%c%s", list, separator, item);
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
		char *path = format("%s/%s/%s/%s", here, roots[i], folder, file);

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
	const char *value = get(theirs);

	if (value && value[strspn(value, "0 ")] && !get(ours))
		rgc_run_set(ours, value);
}

bool rgc_run_use_fabric(void)
{
	char *folder = locate("fabric", "libregcache-fi.so");
	const char *hooks = get("FI_HOOK");
	const char *path = get("FI_PROVIDER_PATH");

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

	/* A cache underneath would answer our misses with the stale regions that we had dropped. */
	carry_limit("FI_MR_CACHE_MAX_COUNT", "REGCACHE_MAX_REGIONS");
	carry_limit("FI_MR_CACHE_MAX_SIZE", "REGCACHE_MAX_BYTES");
	rgc_run_set("FI_MR_CACHE_MAX_COUNT", "0");
	return true;
}

bool rgc_run_use_openmpi(void)
{
	static const char variable[] = "OMPI_MCA_mca_base_component_path";
	static const char old_variable[] = "OMPI_MCA_mca_component_path";
	char *folder = locate("openmpi", "mca_rcache_grdma.so");
	const char *path = get(variable);

	if (!folder)
		return false;
	/* From version 5, which the component does not fit, mpirun announces itself. */
	if (!get("OMPI_VERSION") || strtol(get("OMPI_VERSION"), NULL, 10) < 5) {
		if (!path)
			path = get(old_variable);
		list_add(variable, path ? path : "SYSTEM_DEFAULT:USER_DEFAULT", ':', folder, FIRST);
		unsetenv(old_variable);
	}
	free(folder);
	return true;
}

bool rgc_run_use_notice(void)
{
	static const char file[] = "libregcache-notice.so";
	char *folder = locate("run", file);
	char *text;

	if (!folder)
		return false;
	/* The loader splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH. */
	if (strchr(folder, ' ')) {
		list_add("LD_LIBRARY_PATH", get("LD_LIBRARY_PATH"), ':', folder, LAST);
		text = format("%s", file);
	} else {
		text = format("%s/%s", folder, file);
	}
	list_add("LD_PRELOAD", get("LD_PRELOAD"), ':', text, LAST);
	free(text);
	free(folder);

	/* AddressSanitizer ends a program that has anything preloaded, unless it is told not to. */
	list_add("ASAN_OPTIONS", get("ASAN_OPTIONS"), ':', "verify_asan_link_order=0", FIRST);

	text = format("%d", getpid());
	rgc_run_set("REGCACHE_RUN_PID", text);
	free(text);
	return true;
}
