/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices are read from sysfs, so that the tool needs no RDMA library to say what is wrong. */
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include <regcache/inspect.h>

#include "report.h"
#include "sections.h"

#define LINE 256
#define DEVICES "/sys/class/infiniband/"
#define CAP_IPC_LOCK 14

/* The rest of the file's first line that starts with `prefix`; empty if there is none. */
static const char *read_line(const char *dir, const char *file, const char *prefix, char out[LINE])
{
	char path[PATH_MAX], line[LINE];
	FILE *in;

	snprintf(path, sizeof(path), "%s/%s", dir, file);
	in = fopen(path, "re");
	*out = '\0';
	while (in && !*out && fgets(line, sizeof(line), in))
		if (strncmp(line, prefix, strlen(prefix)) == 0)
			snprintf(out, LINE, "%.*s", (int)strcspn(line + strlen(prefix), "\n"),
				 line + strlen(prefix));
	if (in)
		fclose(in);
	return out;
}

static const char *last_part(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

void rgc_info_system(void)
{
	void *allocator = dlsym(RTLD_DEFAULT, "malloc");
	struct utsname system;
	char text[LINE];
	Dl_info object;

	rgc_show_fact("version", regcache_version());
	if (uname(&system) == 0) {
		rgc_show_fact("kernel", system.release);
		rgc_show_fact("machine", system.machine);
	}
#ifdef __GLIBC__
	snprintf(text, sizeof(text), "glibc %s", gnu_get_libc_version());
#else
	snprintf(text, sizeof(text), "not glibc");
#endif
	rgc_show_fact("libc", text);
	rgc_show_fact("allocator", allocator && dladdr(allocator, &object)
					   ? last_part(object.dli_fname)
					   : "linked in");
}

/* Finds the device's file under /dev/infiniband. Returns 0 if we may open it, else an errno. */
static int check_device_file(const char *device, char file[LINE])
{
	char owner[LINE];
	glob_t found;

	*file = '\0';
	if (glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL, &found))
		return ENODEV;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (strcmp(read_line(found.gl_pathv[i], "ibdev", "", owner), device) == 0)
			snprintf(file, LINE, "/dev/infiniband/%s", last_part(found.gl_pathv[i]));
	globfree(&found);
	if (!*file)
		return ENODEV;
	return access(file, R_OK | W_OK) ? errno : 0;
}

static void report_device_problem(const char *device, bool active)
{
	char file[LINE], problem[2 * LINE];
	int err = check_device_file(device, file);

	snprintf(problem, sizeof(problem), "cannot open %s: %s", file, strerror(err));
	if (err == ENODEV)
		rgc_show_problem("the kernel offers no verbs interface to it",
				 "load the ib_uverbs module");
	else if (err == ENOENT)
		rgc_show_problem(problem, "give the container the devices in /dev/infiniband");
	else if (err)
		rgc_show_problem(problem,
				 "install rdma-core's udev rules, or join the file's group");
	else if (!active)
		rgc_show_problem(
			"the port is not active",
			"check the link and its interface, and on InfiniBand the subnet manager");
	else
		rgc_show_problem(NULL, NULL);
}

/* `dir` is DEVICES "NAME/ports/NUMBER". */
static void report_port(const char *dir)
{
	char device[LINE], name[2 * LINE], numbered[LINE], link[LINE], rate[LINE];
	const char *state = strchr(read_line(dir, "state", "", numbered), ' '); /* "4: ACTIVE" */

	state = state ? state + 1 : "UNKNOWN";
	snprintf(device, sizeof(device), "%.*s", (int)strcspn(dir + strlen(DEVICES), "/"),
		 dir + strlen(DEVICES));
	snprintf(name, sizeof(name), "%s:%s", device, last_part(dir));
	rgc_show_item(name, "%s, %s, %s", state, read_line(dir, "link_layer", "", link),
		      read_line(dir, "rate", "", rate));
	rgc_show_text("device", device);
	rgc_show_number("port", strtoull(last_part(dir), NULL, 10));
	rgc_show_text("state", state);
	rgc_show_text("link_layer", link);
	rgc_show_text("rate", rate);
	report_device_problem(device, strcmp(state, "ACTIVE") == 0);
}

void rgc_info_devices(void)
{
	glob_t ports;

	rgc_show_section("rdma_devices", "RDMA devices", 16);
	if (glob(DEVICES "*/ports/*", 0, NULL, &ports))
		return;
	for (size_t i = 0; i < ports.gl_pathc; i++)
		report_port(ports.gl_pathv[i]);
	globfree(&ports);
}

/* The capability counts only in the first user namespace, which maps every id. */
static bool may_exceed_memlock(void)
{
	char line[LINE];

	if (!(strtoull(read_line("/proc/self", "status", "CapEff:", line), NULL, 16) >>
		      CAP_IPC_LOCK &
	      1))
		return false;
	return !*read_line("/proc/self", "uid_map", "", line) || strstr(line, " 4294967295");
}

static void report_memlock(void)
{
	bool exempt = may_exceed_memlock();
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		rgc_show_item("memlock", "unlimited");
	else
		rgc_show_item("memlock", "%" PRIu64 " KiB%s", (uint64_t)limit.rlim_cur / 1024,
			      exempt ? ", but CAP_IPC_LOCK lifts it" : "");
	rgc_show_number("soft", limit.rlim_cur);
	rgc_show_number("hard", limit.rlim_max);
	rgc_show_flag("exempt", exempt);
	if (exempt || limit.rlim_cur == RLIM_INFINITY)
		rgc_show_problem(NULL, NULL);
	else
		rgc_show_problem(
			"no more can be registered at once: beyond it regions are evicted, and then gets fail",
			limit.rlim_max == RLIM_INFINITY
				? "run `ulimit -l unlimited` first"
				: "set `memlock unlimited` in /etc/security/limits.conf, LimitMEMLOCK=infinity in a systemd unit, or `--ulimit memlock=-1` for a container");
}

void rgc_info_limits(void)
{
	rgc_show_section("limits", "Limits", 10);
	report_memlock();
}
