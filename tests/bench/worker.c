/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker's command line. It answers in lines of tab-separated fields, of which the first is
 * "workload", "ready", "sample", "skip" or "fail".
 */
#include "bench.h"
#include "filter.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
	EXIT_USAGE = 2,
	EXIT_SKIP = 77
};

uint64_t load_ns;

static const struct workload *const groups[] = {
	hit_workloads,	 thread_workloads, key_workloads,   tail_workloads, miss_workloads,
	vmas_workloads,	 host_workloads,   trace_workloads, pin_workloads,  pool_workloads,
	crowd_workloads, cuda_workloads,   verbs_workloads, NULL,
};

static void print_reason(const char *kind, const char *format, va_list args)
{
	printf("%s\t", kind);
	vprintf(format, args);
	putchar('\n');
}

void skip(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_reason("skip", format, args);
	va_end(args);
	_exit(EXIT_SKIP);
}

void fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_reason("fail", format, args);
	va_end(args);
	_exit(EXIT_FAILURE);
}

static _Noreturn void usage(const char *program)
{
	fprintf(stderr,
		"usage: %s WORKLOAD [--ms N] [--samples N] [--threads N] [--driven] [--count N]\n"
		"       %s --list [--threads N]\n"
		"With --driven, it takes a sample for each line on its standard input.\n"
		"With --count, a sample is N operations on each thread, for Callgrind to count.\n",
		program, program);
	exit(EXIT_USAGE);
}

static size_t parse_count(const char *text, const char *program)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end || value < 1 || value > 1000000) {
		fprintf(stderr, "'%s' is not a number from 1 to 1000000\n", text);
		usage(program);
	}
	return (size_t)value;
}

static size_t threads_of(const struct workload *entry, size_t chosen)
{
	if (entry->threads == THREADS_CHOSEN)
		return chosen;
	return entry->threads ? (size_t)entry->threads : 1;
}

static void list_workloads(size_t threads)
{
	for (const struct workload *const *group = groups; *group; group++) {
		for (const struct workload *entry = *group; entry->name; entry++) {
			if (entry->needs & subject.lacks)
				continue;
			printf("workload\t%s\t%s\t%s\t%zu\t%s\t%s\t%zu\n", entry->name,
			       entry->about, entry->unit ? entry->unit : "ns",
			       threads_of(entry, threads), entry->once ? "once" : "repeats",
			       entry->companion.name ? entry->companion.name : "",
			       entry->companion.threads);
		}
	}
}

static const struct workload *find_workload(const char *name)
{
	for (const struct workload *const *group = groups; *group; group++) {
		for (const struct workload *entry = *group; entry->name; entry++) {
			if (strcmp(entry->name, name) == 0 && !(entry->needs & subject.lacks))
				return entry;
		}
	}
	fprintf(stderr, "this subject has no workload '%s'; see --list\n", name);
	exit(EXIT_USAGE);
}

/* Libraries are loaded, and an allocator reads its settings, only as the process starts. */
static void restart(char **argv)
{
	const char *restarted = getenv("BENCH_RESTARTED_AT");
	char now[32];

	if (restarted) {
		load_ns = now_ns() - strtoull(restarted, NULL, 10);
		return;
	}
	if (!getauxval(AT_BASE))
		skip("a worker that was given to a loader cannot restart itself");
	if (workload->preload)
		setenv("LD_PRELOAD", workload->preload, 1);
	if (workload->setting)
		putenv((char *)workload->setting);
	snprintf(now, sizeof(now), "%" PRIu64, now_ns());
	setenv("BENCH_RESTARTED_AT", now, 1);
	execv("/proc/self/exe", argv);
	fail("exec: %s", strerror(errno));
}

static void check_countable(void)
{
	if (workload->needs & NEEDS_MONITOR || workload->denied)
		skip("it needs a monitor that sees page changes, and Valgrind allows regcache none");
	if (workload->unit)
		skip("its figure is not a time");
	if (!workload->run)
		skip("it is not a loop of operations that each thread does by itself");
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "ms", required_argument, NULL, 'm' },
		{ "samples", required_argument, NULL, 's' },
		{ "threads", required_argument, NULL, 't' },
		{ "count", required_argument, NULL, 'c' },
		{ "driven", no_argument, NULL, 'd' },
		{ "list", no_argument, NULL, 'l' },
		{ 0 },
	};
	size_t ms = 1000, samples = 1, threads = 2;
	bool driven = false, list = false;
	char line[16];
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'm')
			ms = parse_count(optarg, argv[0]);
		else if (option == 's')
			samples = parse_count(optarg, argv[0]);
		else if (option == 't')
			threads = parse_count(optarg, argv[0]);
		else if (option == 'c')
			counted_ops = parse_count(optarg, argv[0]);
		else if (option == 'd')
			driven = true;
		else if (option == 'l')
			list = true;
		else
			usage(argv[0]);
	}
	if (argc - optind != (list ? 0 : 1))
		usage(argv[0]);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (list) {
		list_workloads(threads);
		return 0;
	}

	workload = find_workload(argv[optind]);
	if (counted_ops)
		check_countable();
	if (workload->preload || workload->times_loading)
		restart(argv);
	if (workload->denied)
		deny_userfaultfd();
	start_runners(threads_of(workload, threads));
	if (workload->setup)
		workload->setup();
	printf("ready\n");
	while (driven ? fgets(line, sizeof(line), stdin) != NULL : samples-- > 0) {
		take_sample(ms * UINT64_C(1000000));
		if (workload->once)
			break;
	}
	/* Tearing down a million regions would only make the run longer. */
	_exit(EXIT_SUCCESS);
}
