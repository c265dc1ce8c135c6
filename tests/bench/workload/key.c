/* SPDX-License-Identifier: BSD-2-Clause */
/* A get by key and a put on two threads, as a software target does. Only regcache has the call. */
#include "workload.h"

#ifdef SUBJECT_REGCACHE_H

static char *area;

/* Buffer i was the thread's registration number i + 1. */
static inline handle get_by_key(char *buffers, size_t i)
{
	handle region;
	int err = regcache_get_key(cache, i + 1, (uintptr_t)(buffers + i * STRIDE), BUFFER,
				   REGCACHE_REMOTE_WRITE, &region);

	if (unlikely(err))
		fail("regcache_get_key: error %d", err);
	return region;
}

static void setup_keys(void)
{
	open_with_distinct_keys();
	area = map_area(workload->count * STRIDE);
	for (size_t i = 0; i < workload->count; i++)
		cycle(area + i * STRIDE, BUFFER);
	for (size_t i = 0; i < workload->count; i++)
		put(get_by_key(area, i));
}

static void run_one_key(struct runner *runner, size_t ops)
{
	char *buffers = area;

	(void)runner;
	while (ops--)
		put(get_by_key(buffers, 0));
}

static void run_many_keys(struct runner *runner, size_t ops)
{
	uint64_t random = runner->random;
	size_t count = workload->count;
	char *buffers = area;

	while (ops--)
		put(get_by_key(buffers, pick(&random, count)));
	runner->random = random;
}

const struct workload key_workloads[] = {
	{ "threads-key", "Threads: one region, by key", .threads = 2, .count = 1,
	  .companion = { "threads-shared", 2 }, .setup = setup_keys, .run = run_one_key },
	{ "threads-key-1k", "Threads: 1k regions, by key", .threads = 2, .count = 1000,
	  .companion = { "threads-1k", 2 }, .setup = setup_keys, .run = run_many_keys },
	{ 0 },
};

#else

const struct workload key_workloads[] = { { 0 } };

#endif
