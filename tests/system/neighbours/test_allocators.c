/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads send blocks that the allocator recycles and purges. LD_PRELOAD chooses the allocator. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "pins.h"
#include "scenario.h"

#define THREADS 3
#define BLOCKS 8
#define SENT_PAGES 2
#define LEAST_ROUNDS 300

static struct pinned pins;
static _Atomic uint64_t seeds;

/* From a few pages to 2 MiB, which crosses every allocator's size classes. */
static size_t random_size(uint64_t *random)
{
	size_t least = (SENT_PAGES + 1) * page_size();

	return least + next_random(random) % ((size_t)4 * KIB << next_random(random) % 10);
}

static void send_twice(char *block, size_t size)
{
	size_t page = page_size(), len = SENT_PAGES * page;
	char *first = block + -(uintptr_t)block % page;
	char *last = block + size - len - (uintptr_t)(block + size) % page;

	for (int i = 0; i < 2; i++) {
		assert_true(transfer(pins, first, len));
		assert_true(transfer(pins, last, len));
	}
}

static void *churn(void *unused)
{
	uint64_t random = ++seeds * UINT64_C(0x9e3779b97f4a7c15);
	char *blocks[BLOCKS] = { NULL };

	for (unsigned long round = 0; keep_going(round, LEAST_ROUNDS); round++) {
		char **block = &blocks[next_random(&random) % BLOCKS];
		size_t size = random_size(&random);

		if (next_random(&random) % 4) {
			free(*block);
			*block = malloc(size);
		} else {
			*block = realloc(*block, size);
		}
		assert_non_null(*block);
		send_twice(*block, size);
		for (size_t i = 0; round % 50 == 49 && i < BLOCKS; i++) {
			free(blocks[i]);
			blocks[i] = NULL;
		}
	}
	for (size_t i = 0; i < BLOCKS; i++)
		free(blocks[i]);
	return unused;
}

/* ld.so only warns of a library that it cannot preload. */
static void require_allocator(void)
{
	const char *wanted = getenv("ALLOCATOR");
	Dl_info info;

	assert_true(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &info));
	if (wanted && !strstr(info.dli_fname, wanted))
		skip_unless_ci("that allocator is not installed");
}

static void recycled_blocks_are_kept_and_never_stale(void)
{
	pthread_t threads[THREADS - 1];
	struct regcache_stats stats;

	require_allocator();
	pins = open_pinned(&(struct regcache_config){ .max_bytes = 2 * MIB });
	keep_going(0, 0);
	for (size_t i = 0; i < COUNT(threads); i++)
		threads[i] = start_thread(churn, NULL);
	churn(NULL);
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	stats = stats_of(pins.cache);
	print_message("%lu hits, %lu misses, %lu unwatched, %lu invalidations\n", stats.hits,
		      stats.misses, stats.unwatched, stats.invalidations);
	assert_true(stats.hits > 0);
	/* Otherwise no page went, and the run showed nothing. */
	assert_true(stats.invalidations > 0 || getenv("ALLOCATOR_HOARDS"));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(recycled_blocks_are_kept_and_never_stale, UNDER_ALL),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
