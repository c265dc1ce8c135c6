/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The latency of hits on runner 0 while runner 1 keeps the cache busy. Each figure includes one
 * reading of the clock, which the subject "none" shows.
 */
#include "workload.h"

#include <stdlib.h>

enum {
	MAX_HITS = 1 << 22,
	/* Back to back, the hits between two stalls would push the stalls out of any percentile. */
	HIT_INTERVAL_NS = 2000,
	SLOW_REG_NS = 1000000,
	REST_NS = 100000,
	FRESH_BUFFERS = 1 << 20,
};

static char *area, *fresh;
static uint64_t *times;
static size_t hits;

static void setup_tail(void)
{
	area = open_with_buffers(workload->count);
	fresh = map_area(FRESH_BUFFERS * STRIDE);
	times = (uint64_t *)map_area(MAX_HITS * sizeof(*times));
}

static uint64_t spin_until(uint64_t when)
{
	uint64_t now;

	do
		now = now_ns();
	while (now < when);
	return now;
}

static void time_hits(struct runner *runner, uint64_t deadline)
{
	uint64_t start = 0, end;
	size_t count = 0;

	do {
		char *buffer = area + pick(&runner->random, workload->count) * STRIDE;

		start = spin_until(start + HIT_INTERVAL_NS);
		cycle(buffer, BUFFER);
		end = now_ns();
		times[count++] = end - start;
	} while (end < deadline && count < MAX_HITS);
	runner->ops = hits = count;
}

static void run_slow_reg(struct runner *runner, uint64_t deadline)
{
	if (runner->id == 0) {
		time_hits(runner, deadline);
		return;
	}
	device_delay_ns = SLOW_REG_NS;
	do
		cycle(fresh + runner->cursor++ % FRESH_BUFFERS * STRIDE, BUFFER);
	while (spin_until(now_ns() + REST_NS) < deadline);
}

static void run_storm(struct runner *runner, uint64_t deadline)
{
	if (runner->id == 0) {
		time_hits(runner, deadline);
		return;
	}
	do
		map_cycle_unmap(BUFFER);
	while (now_ns() < deadline);
}

static int compare_times(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static double percentile(size_t per_mille)
{
	size_t rank = (hits - 1) * per_mille / 1000;

	return (double)times[rank];
}

static double conclude_tail(void)
{
	qsort(times, hits, sizeof(*times), compare_times);
	note("p50", percentile(500));
	note("p99", percentile(990));
	note("max", percentile(1000));
	return percentile(999);
}

#define TAIL                                                                                       \
	.needs = NEEDS_MONITOR, .threads = 2, .count = 16, .setup = setup_tail,                    \
	.conclude = conclude_tail

const struct workload tail_workloads[] = {
	{ "tail-slow-reg", "Hit, 99.9th percentile: beside 1 ms registrations", TAIL,
	  .run_until = run_slow_reg },
	{ "tail-munmap", "Hit, 99.9th percentile: beside an munmap storm", TAIL,
	  .run_until = run_storm },
	{ 0 },
};
