/* SPDX-License-Identifier: BSD-2-Clause */
/* The device, the memlock limit or the cache's own limit runs out. */
#include <sys/resource.h>

#include "faults.h"
#include "sandbox.h"

#define ROOM 8

static const int full_errors[] = { -ENOMEM, -ENOSPC, -EAGAIN };

static void a_full_device_is_relieved_by_eviction(void)
{
	char *bufs = map_quiet(64 * PAGE);

	for (size_t e = 0; e < COUNT(full_errors); e++) {
		struct device device = { .capacity = ROOM, .when_full = full_errors[e] };
		struct regcache *cache = open_cache(device_backend(&device), NULL);
		const struct regcache_region *held = must_get(cache, bufs, PAGE, 0);

		for (size_t i = 1; i < 64; i++) {
			cycle(cache, bufs + i * PAGE, PAGE, 0);
			assert_true(is_cached(cache, bufs + i * PAGE, PAGE));
		}
		assert_true(device_is_registered(held));
		regcache_put(cache, held);
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void a_device_full_of_held_regions_fails_until_one_is_put(void)
{
	char *bufs = map_quiet((ROOM + 1) * PAGE), *extra = bufs + ROOM * PAGE;

	for (size_t e = 0; e < COUNT(full_errors); e++) {
		struct device device = { .capacity = ROOM, .when_full = full_errors[e] };
		struct regcache *cache =
			open_cache(device_backend(&device), CONFIG(.log = record_log));
		const struct regcache_region *held[ROOM], *region = NULL;

		for (size_t i = 0; i < ROOM; i++)
			held[i] = must_get(cache, bufs + i * PAGE, PAGE, 0);
		assert_int_equal(regcache_get(cache, extra, PAGE, 0, &region), full_errors[e]);
		assert_null(region);
		assert_int_equal(times_logged("limit"), e + 1);
		regcache_put(cache, held[ROOM / 2]);
		cycle(cache, extra, PAGE, 0);
	}
}

static struct regcache *crowded;

static void *cycle_own_buffers(void *bufs)
{
	for (size_t i = 0; i < 3000; i++)
		cycle(crowded, (char *)bufs + i % 16 * PAGE, PAGE, 0);
	return NULL;
}

/* Each holds one region at most, so there is always room to be made. */
static void threads_that_compete_for_a_full_device_all_succeed(void)
{
	struct device device = { .capacity = ROOM, .when_full = -ENOMEM };
	pthread_t threads[ROOM / 2];

	crowded = open_cache(device_backend(&device), NULL);
	for (size_t i = 0; i < COUNT(threads); i++)
		threads[i] = start_thread(cycle_own_buffers, map_fenced(16 * PAGE));
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
}

/* CAP_IPC_LOCK lifts the limit, so root must give it up. */
static void limit_locked_memory(rlim_t bytes)
{
	drop_capabilities();
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }))
		skip_because("the memlock limit is below 4 MiB");
}

static void the_memlock_limit_fails_a_get_only_when_held_regions_fill_it(void)
{
	enum {
		BUFFERS = 64
	};
	const size_t len = 256 * KIB;
	const struct regcache_region *held[BUFFERS];
	char *bufs = map_quiet(BUFFERS * len);
	struct pinned pins;
	size_t count = 0;
	int err = 0;

	/* io_uring charges a huge page whole. */
	madvise(bufs, BUFFERS * len, MADV_NOHUGEPAGE);
	limit_locked_memory(4 * MIB);
	pins = open_pinned(CONFIG(.log = record_log));
	for (size_t i = 0; i < BUFFERS; i++)
		assert_true(transfer(pins, bufs + i * len, len));
	assert_true(stats_of(pins.cache).evictions > 0);

	while (count < BUFFERS &&
	       !(err = regcache_get(pins.cache, bufs + count * len, len, 0, &held[count])))
		count++;
	assert_int_equal(err, -ENOMEM);
	assert_int_equal(stats_of(pins.cache).regions, count);
	assert_true(times_logged("memlock") > 0);
	while (count)
		regcache_put(pins.cache, held[--count]);
	assert_true(transfer(pins, bufs + (BUFFERS - 1) * len, len));
	close_pinned(pins);
}

static void two_caches_share_the_memlock_limit(void)
{
	const size_t len = 256 * KIB, count = 32;
	char *bufs = map_quiet(count * len);
	struct pinned first, second;

	madvise(bufs, count * len, MADV_NOHUGEPAGE);
	limit_locked_memory(4 * MIB);
	first = open_pinned(NULL);
	second = open_pinned(NULL);
	for (size_t i = 0; i < count; i++)
		assert_true(transfer(first, bufs + i * len, len));
	assert_true(is_kept(second, bufs, 4 * len));
	assert_true(stats_of(first.cache).regions > 0);
	assert_true(is_kept(first, bufs + (count - 1) * len, len));
	close_pinned(first);
	close_pinned(second);
}

static void a_get_beyond_the_memlock_limit_spares_the_hot_set_until_that_is_raised(void)
{
	const size_t len = 64 * KIB, count = 24, tries = 50;
	char *bufs = map_quiet(8 * MIB), *large = bufs + 4 * MIB;
	const struct regcache_region *region;
	struct pinned pins;

	madvise(bufs, 8 * MIB, MADV_NOHUGEPAGE);
	limit_locked_memory(4 * MIB);
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 5 * MIB / 2, 4 * MIB }), 0);
	pins = open_pinned(NULL);
	for (size_t attempt = 0; attempt <= tries; attempt++) {
		for (size_t i = 0; i < count; i++)
			cycle(pins.cache, bufs + i * len, len, 0);
		if (attempt == tries / 2) /* for longer than any other failure is remembered */
			sleep(1);
		if (attempt < tries)
			assert_int_equal(regcache_get(pins.cache, large, 3 * MIB, 0, &region),
					 -ENOMEM);
	}
	assert_int_equal(stats_of(pins.cache).evictions, count);
	limit_locked_memory(4 * MIB);
	assert_true(transfer(pins, large, 3 * MIB));
	close_pinned(pins);
}

/* With the cache full, so that making room too early would show. */
static void a_get_that_fails_for_good_leaves_the_contents(void)
{
	static const uint32_t flags[] = { 0, REGCACHE_MERGE };
	char *bufs = map_quiet((ROOM + 2) * PAGE), *sealed = bufs + ROOM * PAGE;
	char *hole = sealed + 2 * PAGE, *last = sealed - PAGE;

	assert_int_equal(mprotect(sealed, PAGE, PROT_NONE), 0);
	for (size_t f = 0; f < COUNT(flags); f++) {
		struct pinned pins = open_pinned(CONFIG(.max_regions = ROOM, .flags = flags[f]));
		const struct regcache_region *region;
		uint64_t regions;

		for (size_t i = 0; i < ROOM; i++)
			assert_true(is_kept(pins, bufs + i * PAGE, PAGE));
		regions = stats_of(pins.cache).regions;
		assert_int_equal(regcache_get(pins.cache, hole, PAGE, 0, &region), -EFAULT);
		assert_int_equal(regcache_get(pins.cache, sealed, PAGE, 0, &region), -EFAULT);
		assert_int_equal(regcache_get(pins.cache, last, 2 * PAGE, 0, &region), -EFAULT);
		assert_int_equal(regcache_get(pins.cache, hole - 1, 2, 0, &region), -EFAULT);
		assert_int_equal(stats_of(pins.cache).regions, regions);
		assert_int_equal(stats_of(pins.cache).evictions, 0);
		for (size_t i = 0; i < ROOM; i++)
			assert_true(is_cached(pins.cache, bufs + i * PAGE, PAGE));
		close_pinned(pins);
	}
}

static void hold_one_more_than(const struct regcache_config *limit)
{
	char *bufs = map_quiet((ROOM + 1) * PAGE), *extra = bufs + ROOM * PAGE;
	struct pinned pins = open_pinned(limit);
	const struct regcache_region *held[ROOM + 1];

	for (size_t i = 0; i <= ROOM; i++)
		held[i] = must_get(pins.cache, bufs + i * PAGE, PAGE, REGCACHE_LOCAL_WRITE);
	assert_int_equal(stats_of(pins.cache).regions, ROOM);
	assert_int_equal(stats_of(pins.cache).over_limit, 1);
	assert_true(is_cached(pins.cache, extra, PAGE));
	for (size_t i = 0; i <= ROOM; i++)
		assert_true(holds_current_pages(pins, held[i], bufs + i * PAGE, PAGE));
	for (size_t i = 0; i <= ROOM; i++)
		regcache_put(pins.cache, held[i]);
	assert_false(is_cached(pins.cache, extra, PAGE));
	assert_true(is_kept(pins, extra, PAGE));
	close_pinned(pins);
}

static void one_get_beyond_the_region_limit_works_unkept(void)
{
	hold_one_more_than(CONFIG(.max_regions = ROOM));
}

static void one_get_beyond_the_byte_limit_works_unkept(void)
{
	hold_one_more_than(CONFIG(.max_bytes = ROOM * PAGE));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_full_device_is_relieved_by_eviction, UNDER_AUTO),
		SCENARIO(a_device_full_of_held_regions_fails_until_one_is_put, UNDER_AUTO),
		SCENARIO(threads_that_compete_for_a_full_device_all_succeed, UNDER_AUTO),
		SCENARIO(the_memlock_limit_fails_a_get_only_when_held_regions_fill_it, UNDER_AUTO),
		SCENARIO(two_caches_share_the_memlock_limit, UNDER_AUTO),
		SCENARIO(a_get_beyond_the_memlock_limit_spares_the_hot_set_until_that_is_raised,
			 UNDER_AUTO),
		SCENARIO(a_get_that_fails_for_good_leaves_the_contents, UNDER_ALL),
		SCENARIO(one_get_beyond_the_region_limit_works_unkept, UNDER_AUTO),
		SCENARIO(one_get_beyond_the_byte_limit_works_unkept, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
