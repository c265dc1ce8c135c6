// SPDX-License-Identifier: BSD-2-Clause
/* regcache-run: runs an unmodified MPI, UCX, libfabric or verbs program on regcache. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <regcache/inspect.h>

#include "base/parse.h"
#include "common.h"
#include "run.h"

#define DEFAULT_TRACE_SIZE "16M"

static const char usage[] =
	"usage: regcache-run [OPTION]... COMMAND [ARGUMENT]...\n"
	"Runs COMMAND with regcache as the registration cache of UCX and other verbs programs,\n"
	"of libfabric, and of Open MPI 4.1:\n"
	"  mpirun -n 2 regcache-run --report out ./app && regcache-report out\n"
	"\n"
	"  -r, --report=DIR       have each process write a file there, for regcache-report\n"
	"  -t, --trace            record gets and page changes there too, to size the cache by\n"
	"      --trace-size=SIZE  the same, in at most SIZE for each process (" DEFAULT_TRACE_SIZE
	")\n"
	"  -s, --stats            print each cache's statistics on stderr\n"
	"  -o, --only=LIST        replace only these caches: verbs, fabric, openmpi, with commas\n"
	"  -w, --without=LIST     leave these as they are\n"
	"  -h, --help             print this and exit\n"
	"  -V, --version          print the version and exit\n"
	"\n"
	"A cached key outlives ibv_dereg_mr() and fi_close(): a peer that has it can still reach\n"
	"the memory. If your program revokes access that way, use --without=verbs,fabric.\n";

static const struct adapter {
	const char *name;
	bool (*use)(void);
} adapters[] = {
	{ "verbs", rgc_run_use_verbs },
	{ "fabric", rgc_run_use_fabric },
	{ "openmpi", rgc_run_use_openmpi },
};

#define ALL_ADAPTERS ((1u << RGC_COUNT(adapters)) - 1)

static int finish_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		err(RUN_FAILED, "cannot write");
	return 0;
}

/* A bit for each adapter that the list names. */
static unsigned read_hosts(const char *option, const char *list)
{
	char *copy = rgc_run_format("%s", list), *rest = copy;
	unsigned chosen = 0;

	for (const char *name; (name = strsep(&rest, ","));) {
		size_t i = 0;

		while (!rgc_parse_word(name, adapters[i].name))
			if (++i == RGC_COUNT(adapters))
				errx(RUN_FAILED,
				     "--%s takes 'verbs' (UCX too), 'fabric' or 'openmpi', not '%s'",
				     option, name);
		chosen |= 1u << i;
	}
	free(copy);
	return chosen;
}

static void use_adapters(unsigned only, unsigned without)
{
	const unsigned wanted = (only ? only : ALL_ADAPTERS) & ~without;
	bool any = false;

	for (size_t i = 0; i < RGC_COUNT(adapters); i++) {
		if (!(wanted & 1u << i))
			continue;
		if (adapters[i].use())
			any = true;
		else if (only)
			errx(RUN_FAILED,
			     "that adapter is not installed; build regcache with -D%s=enabled",
			     adapters[i].name);
	}
	if (wanted && !any)
		errx(RUN_FAILED, "no adapter is installed; build regcache with -Dverbs=enabled, "
				 "-Dfabric=enabled or -Dopenmpi=enabled");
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
		{ "report", required_argument, NULL, 'r' },
		{ "trace", no_argument, NULL, 't' },
		{ "trace-size", required_argument, NULL, 'T' },
		{ "without", required_argument, NULL, 'w' },
		{ "stats", no_argument, NULL, 's' },
		{ "only", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	const char *report = NULL, *trace_size = NULL;
	unsigned only = 0, without = 0;
	int option;

	while ((option = getopt_long(argc, argv, "+r:tso:w:hV", options, NULL)) != -1) {
		switch (option) {
		case 's':
			rgc_run_set("REGCACHE_STATS", "1");
			break;
		case 'o':
			only = read_hosts("only", optarg);
			break;
		case 'w':
			without |= read_hosts("without", optarg);
			break;
		case 'r':
			report = optarg;
			break;
		case 't':
			trace_size = trace_size ? trace_size : DEFAULT_TRACE_SIZE;
			break;
		case 'T':
			trace_size = optarg;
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
		warnx("no command was given");
		fputs(usage, stderr);
		return RUN_FAILED;
	}

	if (trace_size && !report)
		errx(RUN_FAILED, "a trace goes beside the report, so it needs --report=DIR");

	use_adapters(only, without);
	check_settings();
	if (rgc_host_wants_stats())
		rgc_run_preload_tool("run", "libregcache-notice.so");
	if (report)
		rgc_run_use_report(report, trace_size);

	execvp(argv[optind], argv + optind);
	err(errno == ENOENT ? RUN_NOT_FOUND : RUN_CANNOT_EXECUTE, "%s", argv[optind]);
}
