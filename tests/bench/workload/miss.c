/* SPDX-License-Identifier: BSD-2-Clause */
/* Misses, unmapping, and what a cache costs to open and to fill. */
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>

/* Each buffer comes round once in LAP gets, so no policy can hit more than LIMIT in LAP. */
enum {
	LIMIT = 1024,
	LAP = 1 << 17
};

static char *area;

/* A full-period LCG: every buffer once, in scattered order. */
static void run_scattered(struct runner *runner, size_t ops)
{
	size_t at = runner->cursor;

	while (ops--) {
		at = (at * 1664525 + 1013904223) % LAP;
		cycle(area + at * STRIDE, BUFFER);
	}
	runner->cursor = at;
}

static void run_in_order(struct runner *runner, size_t ops)
{
	size_t at = runner->cursor;

	while (ops--)
		cycle(area + ++at % LAP * STRIDE, BUFFER);
	runner->cursor = at;
}

/* One lap, which ends where the samples begin. */
static void setup_lap(void)
{
	open_subject();
	area = map_area(LAP * STRIDE);
	workload->run(&(struct runner){ 0 }, LAP);
	if (device_calls.regs - device_calls.deregs > 2 * LIMIT)
		fail("the cache does not keep to its limit");
}

static void setup_one_region(void)
{
	area = open_with_buffers(1);
}

static void run_unrelated(struct runner *runner, size_t ops)
{
	(void)runner;
	while (ops--)
		munmap(map_buffer(BUFFER), BUFFER);
}

static void run_cached(struct runner *runner, size_t ops)
{
	(void)runner;
	while (ops--)
		map_cycle_unmap(workload->len);
}

/* With a hit on each buffer, a cache has reason to watch them all. */
static void run_twice(struct runner *runner, size_t ops)
{
	(void)runner;
	while (ops--) {
		char *buffer = map_buffer(BUFFER);

		cycle(buffer, BUFFER);
		cycle(buffer, BUFFER);
		munmap(buffer, BUFFER);
	}
}

/*
 * From exec, because UCX patches libc in a constructor, where the others do it in their open. The
 * subject "none" shows what starting any process costs.
 */
static double measure_open(struct runner *runner)
{
	char *buffer = map_area(BUFFER);
	uint64_t start = now_ns(), open_ns;

	open_subject();
	cycle(buffer, BUFFER);
	open_ns = now_ns() - start;
	runner->ops = 1;
	note("load", (double)load_ns);
	note("open", (double)open_ns);
	return (double)(load_ns + open_ns);
}

/* statm and status are only estimates; this walks the page tables. */
static double anonymous_bytes(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	double kib = -1;
	char line[128];

	if (!file)
		skip("/proc/self/smaps_rollup: %s", strerror(errno));
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, "Anonymous:", 10) == 0)
			kib = strtod(line + 10, NULL);
	}
	fclose(file);
	if (kib < 0)
		skip("/proc/self/smaps_rollup does not give anonymous memory");
	return kib * 1024;
}

/* The buffers are never touched, so what the process grows by is bookkeeping. */
static double measure_memory(struct runner *runner)
{
	double before = anonymous_bytes();

	area = map_area(workload->count * STRIDE);
	for (; runner->ops < workload->count; runner->ops++)
		cycle(area + runner->ops * STRIDE, BUFFER);
	/* An index that hits fill in is bookkeeping too. */
	for (size_t i = 0; i < workload->count; i++)
		cycle(area + i * STRIDE, BUFFER);
	return (anonymous_bytes() - before) / (double)workload->count;
}

#define ALL_MISS .min_misses = 1, .max_misses = 1
#define EVICTING .limit = LIMIT, .min_misses = 0.99, .max_misses = 1, .setup = setup_lap

const struct workload miss_workloads[] = {
	{ "miss-scattered", "Miss and evict: scattered", EVICTING, .run = run_scattered },
	{ "miss-in-order", "Miss and evict: in address order", EVICTING, .run = run_in_order },
	{ "map-unrelated", "mmap and munmap of unrelated memory", .needs = NEEDS_MONITOR,
	  .getless = true, .setup = setup_one_region, .run = run_unrelated },
	{ "map-cached", "mmap, get, put and munmap", .needs = NEEDS_MONITOR, .len = BUFFER,
	  ALL_MISS, .setup = setup_one_region, .run = run_cached },
	{ "map-twice", "mmap, two gets and puts, and munmap", .needs = NEEDS_MONITOR | NEEDS_MEMORY,
	  ALL_MISS, .setup = setup_one_region, .run = run_twice },
	{ "map-1t", "mmap, get, put and munmap of 1 TiB", .needs = NEEDS_MONITOR, .len = TIB,
	  ALL_MISS, .setup = setup_one_region, .run = run_cached },
	{ "open", "Load, open and first get", .needs = NEEDS_MONITOR, .times_loading = true,
	  ALL_MISS, .once = true, .measure = measure_open },
	{ "memory", "Bookkeeping for each of 100k regions", "bytes", .needs = NEEDS_MEMORY,
	  .count = 100000, ALL_MISS, .once = true, .setup = setup_one_region,
	  .measure = measure_memory },
	{ 0 },
};
