/* SPDX-License-Identifier: BSD-2-Clause */
/* Hit rates on traces that exceed the limit, beside that of plain LRU on the same trace. */
#include "workload.h"

enum {
	LIMIT = 1000,
	GETS = 200000,
	SKEWED_BUFFERS = 10000,
	HOT = 600,
	SCAN = 2000,
	PHASE = 10000
};

static size_t trace[GETS];

/* Zipf: the buffer of rank r is picked in proportion to 1/r. */
static void make_skewed(void)
{
	static double below[SKEWED_BUFFERS + 1];
	uint64_t random = 1;

	for (size_t rank = 1; rank <= SKEWED_BUFFERS; rank++)
		below[rank] = below[rank - 1] + 1 / (double)rank;
	for (size_t i = 0; i < GETS; i++) {
		double point = below[SKEWED_BUFFERS] * (double)pick(&random, 1 << 30) / (1 << 30);
		size_t low = 0, high = SKEWED_BUFFERS;

		while (high - low > 1) {
			size_t middle = (low + high) / 2;

			if (below[middle] <= point)
				low = middle;
			else
				high = middle;
		}
		trace[i] = low;
	}
}

static void make_loop(void)
{
	for (size_t i = 0; i < GETS; i++)
		trace[i] = i % (LIMIT * 5 / 4);
}

/* A hot set that fits, and in turn with it scans of buffers that are used once. */
static void make_scan(void)
{
	uint64_t random = 1;

	for (size_t i = 0; i < GETS; i++)
		trace[i] = i / SCAN % 2 ? HOT + i : pick(&random, HOT);
}

/* A working set that fits but keeps moving: LRU's best case, and the price of resisting scans. */
static void make_shift(void)
{
	uint64_t random = 1;

	for (size_t i = 0; i < GETS; i++)
		trace[i] = i / PHASE * LIMIT + pick(&random, LIMIT * 9 / 10);
}

/* The same, but each set has half of its buffers in common with the last. */
static void make_overlap(void)
{
	uint64_t random = 1;

	for (size_t i = 0; i < GETS; i++)
		trace[i] = i / PHASE * (LIMIT * 9 / 20) + pick(&random, LIMIT * 9 / 10);
}

/* Two sets in turn, of which either fits. By its misses alone, this is a loop that does not. */
static void make_turns(void)
{
	uint64_t random = 1;

	for (size_t i = 0; i < GETS; i++)
		trace[i] = i / PHASE % 2 * LIMIT + pick(&random, LIMIT * 9 / 10);
}

/* Four laps of each set, so that hits from the third lap on give 50%. */
static void make_laps(void)
{
	const size_t set = LIMIT * 4 / 5;

	for (size_t i = 0; i < GETS; i++)
		trace[i] = i / (4 * set) * set + i % set;
}

/* The trace is its own queue: a get is the oldest entry once no later one names its buffer. */
static double lru_hit_rate(void)
{
	static size_t used_after[HOT + GETS];
	size_t kept = 0, oldest = 0, hits = 0;

	for (size_t i = 0; i < GETS; i++) {
		if (used_after[trace[i]]) {
			hits++;
		} else if (kept < LIMIT) {
			kept++;
		} else {
			while (used_after[trace[oldest]] != oldest + 1)
				oldest++;
			used_after[trace[oldest]] = 0;
		}
		used_after[trace[i]] = i + 1;
	}
	return 100.0 * (double)hits / GETS;
}

static double measure_trace(struct runner *runner)
{
	char *area = map_area((HOT + GETS) * STRIDE);

	open_subject();
	for (; runner->ops < GETS; runner->ops++)
		cycle(area + trace[runner->ops] * STRIDE, BUFFER);
	if (device_calls.regs - device_calls.deregs > LIMIT)
		fail("the cache does not keep to its limit");
	note("lru", lru_hit_rate());
	return 100 - 100.0 * (double)device_calls.regs / GETS;
}

#define TRACE                                                                                      \
	"% hits", .needs = NEEDS_FULL_CACHE | NEEDS_MEMORY, .limit = LIMIT, .max_misses = 1,       \
		  .once = true, .measure = measure_trace

const struct workload trace_workloads[] = {
	{ "trace-skewed", "Hit rate: Zipf over 10 times the limit", TRACE, .setup = make_skewed },
	{ "trace-loop", "Hit rate: a loop over 1.25 times the limit", TRACE, .setup = make_loop },
	{ "trace-scan", "Hit rate: a hot set between scans", TRACE, .setup = make_scan },
	{ "trace-shift", "Hit rate: a working set that moves", TRACE, .setup = make_shift },
	{ "trace-overlap", "Hit rate: a working set of which half moves", TRACE,
	  .setup = make_overlap },
	{ "trace-turns", "Hit rate: two working sets in turn", TRACE, .setup = make_turns },
	{ "trace-laps", "Hit rate: four laps of each working set", TRACE, .setup = make_laps },
	{ 0 },
};
