/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Misses in a process with workload->count VMAs, on a kernel that can only list them. Each is timed
 * by itself, since a mean hides a stall. The process's first get is noted apart from the others.
 */
#include "filter.h"
#include "latency.h"
#include "workload.h"

enum {
	FIRST_GETS = 1000,
	NEW_VMAS = 4000,
	PATIENCE_NS = 1000000000
};

static char *area;
static uint64_t first_ns;

static uint64_t time_cycle(char *buffer)
{
	uint64_t start = now_ns();

	cycle(buffer, BUFFER);
	return now_ns() - start;
}

/*
 * Buffers with inaccessible gaps, and so two VMAs for each. The hole at the top is where the
 * kernel puts the next mappings: /proc/self/maps lists them after all the others.
 */
static void setup_vmas(void)
{
	const size_t hole = 64 * MIB, buffers = workload->count / 2;

	hide_procmap_query();
	area = map_area(buffers * STRIDE + hole);
	for (size_t i = 0; i < buffers; i++) {
		if (mprotect(area + i * STRIDE + BUFFER, STRIDE - BUFFER, PROT_NONE))
			skip("cannot make %zu VMAs: %s", workload->count, strerror(errno));
	}
	open_subject();
	first_ns = time_cycle(area);
	munmap(area + buffers * STRIDE, hole);
}

static void run_map(struct runner *runner, size_t ops)
{
	uint64_t start = now_ns();

	(void)runner;
	while (ops--) {
		uint64_t end;

		map_cycle_unmap(BUFFER);
		end = now_ns();
		latency_add(end - start);
		start = end;
	}
}

/* Returns the mean time for a get and a put of `count` buffers, or as many as there is time for. */
static double time_gets(struct runner *runner, size_t count, char *(*buffer)(size_t i))
{
	uint64_t total = 0;

	do {
		uint64_t ns = time_cycle(buffer(++runner->ops));

		latency_add(ns);
		total += ns;
	} while (runner->ops < count && total < PATIENCE_NS);
	return (double)total / (double)runner->ops;
}

/* Scattered, since the cost may depend on where the VMA is in the list. 7919 is prime. */
static char *old_buffer(size_t i)
{
	return area + i * 7919 % (workload->count / 2) * STRIDE;
}

/* The gap keeps the kernel from merging it with the last one. */
static char *new_buffer(size_t i)
{
	char *buffer = map_buffer(STRIDE);

	if (munmap(buffer + BUFFER, STRIDE - BUFFER))
		skip("cannot make %zu more VMAs: %s", i, strerror(errno));
	return buffer;
}

static double measure_first(struct runner *runner)
{
	size_t unused = workload->count / 2 - 1;

	return time_gets(runner, unused < FIRST_GETS ? unused : FIRST_GETS, old_buffer);
}

static double measure_new(struct runner *runner)
{
	return time_gets(runner, NEW_VMAS, new_buffer);
}

static void note_latencies(void)
{
	note("first", (double)first_ns);
	latency_conclude();
}

#define VMAS(vmas)                                                                                 \
	.needs = NEEDS_MONITOR, .count = (vmas), .min_misses = 1, .max_misses = 1,                 \
	.setup = setup_vmas, .after = note_latencies

const struct workload vmas_workloads[] = {
	{ "vmas-map", "50,000 VMAs, no PROCMAP_QUERY: mmap, get, put and munmap", VMAS(50000),
	  .run = run_map },
	{ "vmas-first", "50,000 VMAs, no PROCMAP_QUERY: the first get in a VMA", VMAS(50000),
	  .once = true, .measure = measure_first },
	{ "vmas-first-2k", "2,000 VMAs, no PROCMAP_QUERY: the first get in a VMA", VMAS(2000),
	  .once = true, .measure = measure_first },
	{ "vmas-new", "50,000 VMAs, no PROCMAP_QUERY: the first get in each of 4,000 new ones",
	  VMAS(50000), .once = true, .measure = measure_new },
	{ 0 },
};
