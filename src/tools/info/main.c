/* SPDX-License-Identifier: BSD-2-Clause */
/* regcache-info: what the library can do on this machine, and how to mend what it cannot. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include <regcache/inspect.h>
#include <regcache/monitor.h>

#include "report.h"
#include "sections.h"

static const char usage[] =
	"Usage: regcache-info [--json] [--check [--monitor NAME]]\n"
	"Shows what this kernel and libc allow; the monitors, RDMA devices, peer methods,\n"
	"GPU runtimes, limits and settings that regcache finds here; and a remedy for each\n"
	"problem.\n"
	"\n"
	"  -c, --check         change a cached buffer's pages in every known way, with this\n"
	"                      kernel and allocator, and report whether a get was stale\n"
	"  -m, --monitor NAME  check this monitor, whatever REGCACHE_MONITOR says: auto,\n"
	"                      strict, uffd, hooks, reloc, kdreg2, manual or none\n"
	"  -j, --json          print one JSON object\n"
	"  -V, --version       print the library's version\n"
	"  -h, --help          print this text\n"
	"\n"
	"Exit status: 0 fine; 1 a get was stale; 2 a bad argument or setting; 3 the check\n"
	"or the output could not be completed.\n";

static int refuse(const char *why, const char *argument)
{
	if (why)
		fprintf(stderr, "regcache-info: %s%s\n", why, argument);
	fputs("Try 'regcache-info --help'.\n", stderr);
	return RGC_EXIT_USAGE;
}

static enum rgc_exit describe(void)
{
	rgc_info_platform();
	rgc_info_monitors();
	rgc_info_devices();
	rgc_info_peer_methods();
	rgc_info_gpu_runtimes();
	rgc_info_limits();
	return rgc_info_settings() ? RGC_EXIT_FINE : RGC_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "check", no_argument, NULL, 'c' }, { "monitor", required_argument, NULL, 'm' },
		{ "json", no_argument, NULL, 'j' },  { "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },  { 0 },
	};
	struct regcache_monitor_info info = { .size = sizeof(info) };
	bool check = false, json = false;
	const char *monitor = NULL;
	enum rgc_exit status;

	for (int option; (option = getopt_long(argc, argv, "cm:jVh", options, NULL)) != -1;) {
		switch (option) {
		case 'c':
			check = true;
			break;
		case 'm':
			monitor = optarg;
			break;
		case 'j':
			json = true;
			break;
		case 'V':
			printf("regcache-info %s\n", regcache_version());
			return rgc_show_end() ? RGC_EXIT_FINE : RGC_EXIT_TROUBLE;
		case 'h':
			fputs(usage, stdout);
			return rgc_show_end() ? RGC_EXIT_FINE : RGC_EXIT_TROUBLE;
		default:
			return refuse(NULL, NULL);
		}
	}
	if (optind < argc)
		return refuse("unexpected argument: ", argv[optind]);
	if (monitor && !check)
		return refuse("--monitor needs --check", "");
	if (monitor && regcache_monitor_try(monitor, &info) == -EINVAL)
		return refuse("no such monitor: ", monitor);

	rgc_show_begin(json);
	rgc_info_system();
	status = check ? rgc_info_check(monitor) : describe();
	if (!rgc_show_end() && status == RGC_EXIT_FINE)
		return RGC_EXIT_TROUBLE;
	return (int)status;
}
