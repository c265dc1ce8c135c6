// SPDX-License-Identifier: BSD-2-Clause
/* regcache-run: runs an unmodified MPI or libfabric program on regcache. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <regcache/inspect.h>

#include "common.h"
#include "run.h"

static const char usage[] =
	"usage: regcache-run [OPTION]... COMMAND [ARGUMENT]...\n"
	"Runs COMMAND with regcache as the registration cache of libfabric and Open MPI 4.1:\n"
	"  mpirun -n 2 regcache-run --stats ./app\n"
	"\n"
	"  -s, --stats      report hits, misses, time saved and what was not kept, on stderr\n"
	"  -o, --only=HOST  replace one cache and leave the other: 'fabric' or 'openmpi'\n"
	"  -h, --help       print this and exit\n"
	"  -V, --version    print the version and exit\n";

static int finish_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		err(RUN_FAILED, "cannot write");
	return 0;
}

static void use_adapters(const char *only)
{
	bool fabric = !only || !strcmp(only, "fabric");
	bool openmpi = !only || !strcmp(only, "openmpi");

	if (!fabric && !openmpi)
		errx(RUN_FAILED, "--only takes 'fabric' or 'openmpi', not '%s'", only);
	fabric = fabric && rgc_run_use_fabric();
	openmpi = openmpi && rgc_run_use_openmpi();
	if (!fabric && !openmpi)
		errx(RUN_FAILED, "no adapter is installed; build regcache with -D%s=enabled",
		     only ? only : "fabric=enabled or -Dopenmpi");
}

static void print_problem(void *arg, const struct regcache_setting *setting)
{
	if (*(bool *)arg && setting->problem)
		warnx("%s='%s': %s", setting->name, setting->value, setting->problem);
}

/* Inside MPI_Init a bad value would fail far less clearly. Mere warnings are left to the open. */
static void check_settings(void)
{
	bool print = false;

	if (!regcache_list_settings(NULL, print_problem, &print))
		return;
	print = true;
	regcache_list_settings(NULL, print_problem, &print);
	exit(RUN_FAILED);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "stats", no_argument, NULL, 's' },
		{ "only", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	const char *only = NULL;
	int option;

	while ((option = getopt_long(argc, argv, "+so:hV", options, NULL)) != -1) {
		switch (option) {
		case 's':
			rgc_run_set("REGCACHE_STATS", "1");
			break;
		case 'o':
			only = optarg;
			break;
		case 'h':
			fputs(usage, stdout);
			return finish_output();
		case 'V':
			printf("regcache-run %s\n", regcache_version());
			return finish_output();
		default:
			errx(RUN_FAILED, "see 'regcache-run --help'");
		}
	}
	if (optind == argc) {
		fputs(usage, stderr);
		return RUN_FAILED;
	}

	use_adapters(only);
	check_settings();
	if (rgc_host_wants_stats() && !rgc_run_use_notice())
		errx(RUN_FAILED, "libregcache-notice.so is missing from the installation");

	execvp(argv[optind], argv + optind);
	err(errno == ENOENT ? RUN_NOT_FOUND : RUN_CANNOT_EXECUTE, "%s", argv[optind]);
}
