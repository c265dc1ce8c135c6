/* SPDX-License-Identifier: BSD-2-Clause */
/* regcache_get_key(): a wrong, retired or out-of-bounds key never passes. */
#include <stdlib.h>
#include <sys/mman.h>

#include <regcache/monitor.h>
#include <regcache/shm.h>

#include "fixture.h"

#define READ REGCACHE_REMOTE_READ
#define WRITE REGCACHE_REMOTE_WRITE

static void open_keys(unsigned bits, const struct regcache_config *config)
{
	assert_int_equal(regcache_shm_backend(0, bits, &backend), 0);
	assert_int_equal(regcache_open(&backend, config, &cache), 0);
}

/* A device that gives whatever key and wire address the test says. */
static struct regcache_region dictated;

static int dictated_reg(void *ctx, const struct regcache_request *req,
			struct regcache_region *region)
{
	(void)ctx;
	(void)req;
	region->rkey = dictated.rkey;
	region->lkey = ~dictated.rkey;
	if (dictated.iova != UINT64_MAX)
		region->iova = dictated.iova;
	return 0;
}

static void open_dictated(uint64_t rkey, uint64_t iova)
{
	static struct counter counter;

	dictated = (struct regcache_region){ .rkey = rkey, .iova = iova };
	backend = counting_backend(&counter);
	backend.reg = dictated_reg;
	open_cache();
}

CASE(right_key_takes_a_reference_to_its_region)
{
	const struct regcache_region *region, *found;

	open_keys(0, NULL);
	region = get_page(1, READ);
	assert_int_equal(regcache_get_key(cache, region->rkey, region->iova + 8, 8, READ, &found),
			 0);
	assert_ptr_equal(found, region);
	regcache_put(cache, region);
	assert_int_equal(regcache_flush(cache, REGCACHE_FLUSH_IDLE), 0);
	assert_int_equal(regcache_close(cache), -EBUSY);
	regcache_put(cache, found);
	assert_int_equal(regcache_flush(cache, REGCACHE_FLUSH_IDLE), 1);
}

CASE(key_that_differs_in_any_bit_fails)
{
	uint64_t key;

	open_keys(0, NULL);
	assert_int_equal(try_key(0, page(1), 1, 0), -ENOENT);
	key = cycle(cache, page(1), 1, READ);
	for (int bit = 0; bit < 64; bit++)
		assert_int_equal(try_key(key ^ UINT64_C(1) << bit, page(1), 1, READ), -ENOENT);
	assert_int_equal(try_key(key, page(1), 1, READ), 0);
}

CASE(access_must_lie_inside_the_keys_own_region)
{
	size_t len = page_size();
	uint64_t key;

	open_keys(0, NULL);
	cycle(cache, page(0), len, READ);
	key = cycle(cache, page(1), len, READ);
	cycle(cache, page(2), len, READ);
	assert_int_equal(try_key(key, page(1), len, READ), 0);
	assert_int_equal(try_key(key, page(2) - 1, 1, READ), 0);
	assert_int_equal(try_key(key, page(1) - 1, 1, READ), -ERANGE);
	assert_int_equal(try_key(key, page(1) - 1, 2, READ), -ERANGE);
	assert_int_equal(try_key(key, page(1), len + 1, READ), -ERANGE);
	assert_int_equal(try_key(key, page(2), 1, READ), -ERANGE);
	/* Sums that wrap round to an end inside the region. */
	assert_int_not_equal(try_key(key, page(1) + 8, SIZE_MAX - 3, READ), 0);
	assert_int_not_equal(try_key(key, (void *)UINTPTR_MAX, (uintptr_t)page(1) + 8, READ), 0);
}

CASE(bounds_are_in_wire_addresses)
{
	open_dictated(7, 0);
	cycle(cache, page(1), page_size(), READ);
	assert_int_equal(try_key(7, NULL, page_size(), READ), 0);
	assert_int_equal(try_key(7, (void *)1, page_size(), READ), -ERANGE);
	assert_int_equal(try_key(7, page(1), 1, READ), -ERANGE);
	assert_int_equal(try_key(~UINT64_C(7), NULL, 1, READ), -ENOENT);
}

CASE(every_right_asked_for_must_be_there)
{
	open_keys(0, NULL);
	for (uint32_t granted = 0; granted < 16; granted += 2) {
		uint64_t key = cycle(cache, page(granted), 1, granted);

		for (uint32_t asked = 0; asked < 16; asked += 2)
			assert_int_equal(try_key(key, page(granted), 1, asked),
					 asked & ~granted ? -EACCES : 0);
	}
}

CASE(retired_key_fails_even_while_others_hold_the_region)
{
	const struct regcache_region *region;
	uint64_t key;

	open_keys(0, NULL);
	region = get_page(1, READ);
	key = region->rkey;
	regcache_hold(cache, region);
	assert_int_equal(try_key(key, page(1), 1, READ), 0);
	assert_int_equal(regcache_retire(cache, region), -EINPROGRESS);
	assert_int_equal(try_key(key, page(1), 1, READ), -ENOENT);
	regcache_put(cache, region);
	assert_int_equal(try_key(key, page(1), 1, READ), -ENOENT);
}

CASE(key_fails_once_its_pages_have_changed)
{
	const struct regcache_region *held;
	uint64_t idle, invalidated;

	open_keys(0, NULL);
	held = get_page(1, READ);
	idle = cycle(cache, page(2), 1, READ);
	invalidated = cycle(cache, page(5), 1, READ);
	assert_int_equal(try_key(idle, page(2), 1, READ), 0);

	assert_int_equal(madvise(page(1), 2 * page_size(), MADV_DONTNEED), 0);
	assert_int_equal(try_key(idle, page(2), 1, READ), -ENOENT);
	assert_int_equal(try_key(held->rkey, page(1), 1, READ), -ENOENT);
	regcache_invalidate(cache, 0, (uintptr_t)page(5), 1);
	assert_int_equal(try_key(invalidated, page(5), 1, READ), -ENOENT);
	regcache_put(cache, held);
}

CASE(evicted_key_fails)
{
	uint64_t key;

	open_keys(0, NULL);
	key = cycle(cache, page(1), 1, READ);
	assert_int_equal(regcache_flush(cache, REGCACHE_FLUSH_OLDEST), 1);
	assert_int_equal(try_key(key, page(1), 1, READ), -ENOENT);
}

/* The key is on its way to a peer, who knows nothing of what the cache did since. */
CASE(held_key_outlives_an_upgrade_and_a_merge)
{
	struct regcache_config config = { .size = sizeof(config), .flags = REGCACHE_MERGE };
	const struct regcache_region *held;

	open_keys(0, &config);
	held = get_page(1, READ);
	assert_int_not_equal(cycle(cache, page(1), 1, WRITE), held->rkey);
	assert_int_equal(try_key(held->rkey, page(1), 1, READ), 0);
	assert_int_equal(try_key(held->rkey, page(1), 1, WRITE), -EACCES);
	cycle(cache, page(0), 3 * page_size(), READ);
	assert_int_equal(try_key(held->rkey, page(1), 1, READ), 0);
	assert_int_equal(try_key(held->rkey, page(2), 1, READ), -ERANGE);
	regcache_put(cache, held);
}

CASE(key_of_a_private_region_covers_its_exact_bytes_until_its_last_put)
{
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)page(1) + 100,
		.len = 10,
		.access = READ,
		.flags = REGCACHE_GET_PRIVATE,
		.space = 9,
	};
	const struct regcache_region *region;
	uint64_t key;

	open_keys(0, NULL);
	assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
	key = region->rkey;
	assert_int_equal(try_key(key, page(1) + 100, 10, READ), 0);
	assert_int_equal(try_key(key, page(1) + 100, 11, READ), -ERANGE);
	regcache_put(cache, region);
	assert_int_equal(try_key(key, page(1) + 100, 10, READ), -ENOENT);
}

CASE(key_of_an_unwatched_region_passes_until_it_is_retired)
{
	struct regcache_config config = { .size = sizeof(config) };
	const struct regcache_region *region;

	assert_int_equal(regcache_monitor_open("none", &config.monitor), 0);
	open_keys(0, &config);
	region = get_page(1, READ);
	assert_int_equal(try_key(region->rkey, page(1), 1, READ), 0);
	regcache_hold(cache, region);
	assert_int_equal(regcache_retire(cache, region), -EINPROGRESS);
	assert_int_equal(try_key(region->rkey, page(1), 1, READ), -ENOENT);
	regcache_put(cache, region);
	close_cache();
	assert_int_equal(regcache_monitor_close(config.monitor), 0);
}

CASE(recycled_key_names_only_its_new_region)
{
	uint64_t old;

	open_keys(1, NULL);
	old = cycle(cache, page(0), 1, WRITE);
	assert_int_equal(regcache_retire(cache, get_page(0, WRITE)), 0);
	cycle(cache, page(1), 1, READ);
	assert_int_equal(cycle(cache, page(2), 1, READ), old);
	assert_int_equal(try_key(old, page(2), 1, READ), 0);
	assert_int_equal(try_key(old, page(2), 1, WRITE), -EACCES);
	assert_int_equal(try_key(old, page(0), 1, READ), -ERANGE);
}

/* A kernel can reuse a device buffer's key while a dead region still has it. */
CASE(key_shared_with_a_dead_region_finds_the_live_one)
{
	const struct regcache_region *dead, *live, *found;

	open_dictated(7, UINT64_MAX);
	dead = get_page(1, READ | WRITE);
	regcache_invalidate(cache, 0, dead->addr, dead->len);
	live = get_page(1, READ);
	assert_int_equal(regcache_get_key(cache, 7, live->iova, 1, READ, &found), 0);
	assert_ptr_equal(found, live);
	regcache_put(cache, found);
	assert_int_equal(try_key(7, page(1), 1, WRITE), -EACCES);

	regcache_put(cache, dead);
	assert_int_equal(try_key(7, page(1), 1, READ), 0);
	assert_int_equal(regcache_retire(cache, live), 0);
	assert_int_equal(try_key(7, page(1), 1, READ), -ENOENT);
}

CASE(live_regions_with_one_key_each_answer_for_their_own_range)
{
	open_dictated(0, UINT64_MAX);
	for (size_t i = 0; i < 40; i++)
		cycle(cache, page(i), 1, i % 2 ? READ : WRITE);
	assert_int_equal(regcache_retire(cache, get_page(20, WRITE)), 0);
	for (size_t i = 0; i < 40; i++) {
		assert_int_equal(try_key(0, page(i), 1, i % 2 ? READ : WRITE),
				 i == 20 ? -ERANGE : 0);
		assert_int_not_equal(try_key(0, page(i), 1, i % 2 ? WRITE : READ), 0);
	}
}

CASE(keys_from_before_and_after_the_first_check_all_pass)
{
	uint64_t keys[PAGES];

	open_keys(0, NULL);
	for (size_t i = 0; i < PAGES; i++) {
		keys[i] = cycle(cache, page(i), 1, READ);
		if (i == PAGES / 8)
			assert_int_equal(try_key(keys[0], page(0), 1, READ), 0);
	}
	for (size_t i = 0; i < PAGES; i++)
		assert_int_equal(try_key(keys[i], page(i), 1, READ), 0);
}

static int child_checks_first_key(void)
{
	return try_key(UINT64_C(1) << 32, page(1), 1, READ) == -ENOENT ? 0 : 1;
}

CASE(parents_key_fails_in_the_child)
{
	open_keys(0, NULL);
	assert_int_equal(try_key(cycle(cache, page(1), 1, READ), page(1), 1, READ), 0);
	assert_child_succeeds(start_child(child_checks_first_key));
}

static _Atomic uint64_t offered, retired;

/* Thread 0 offers ever larger keys and retires each; the others check them meanwhile. */
static void *race_with_retirement(void *thread)
{
	const uint64_t last = (UINT64_C(1) << 32) + 5000;
	const struct regcache_region *region;

	while (retired < last) {
		uint64_t gone = retired, key = offered, found;

		if (!thread) {
			if (regcache_get(cache, page(1), 1, READ, &region))
				abort();
			offered = key = region->rkey;
			regcache_retire(cache, region);
			retired = key;
		} else if (!regcache_get_key(cache, key, (uintptr_t)page(1), 1, READ, &region)) {
			found = region->rkey;
			regcache_put(cache, region);
			if (found != key || key <= gone)
				return "a retired key passed, or found another region";
		}
	}
	return NULL;
}

CASE(key_never_passes_after_another_thread_has_retired_it)
{
	open_keys(0, NULL);
	run_threads(3, race_with_retirement);
}

CASE(bad_arguments_are_refused_and_leave_the_output_alone)
{
	const struct regcache_region *region = NULL;
	uint64_t key, iova = (uintptr_t)page(1);

	open_keys(0, NULL);
	key = cycle(cache, page(1), 1, READ);
	assert_int_equal(regcache_get_key(NULL, key, iova, 1, READ, &region), -EINVAL);
	assert_int_equal(regcache_get_key(cache, key, iova, 1, READ, NULL), -EINVAL);
	assert_int_equal(regcache_get_key(cache, key, iova, 1, 1 << 20, &region), -EINVAL);
	assert_int_equal(regcache_get_key(cache, key, iova, 1, WRITE, &region), -EACCES);
	assert_null(region);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(right_key_takes_a_reference_to_its_region),
		TEST(key_that_differs_in_any_bit_fails),
		TEST(access_must_lie_inside_the_keys_own_region),
		TEST(bounds_are_in_wire_addresses),
		TEST(every_right_asked_for_must_be_there),
		TEST(retired_key_fails_even_while_others_hold_the_region),
		TEST(key_fails_once_its_pages_have_changed),
		TEST(evicted_key_fails),
		TEST(held_key_outlives_an_upgrade_and_a_merge),
		TEST(key_of_a_private_region_covers_its_exact_bytes_until_its_last_put),
		TEST(key_of_an_unwatched_region_passes_until_it_is_retired),
		TEST(recycled_key_names_only_its_new_region),
		TEST(key_shared_with_a_dead_region_finds_the_live_one),
		TEST(live_regions_with_one_key_each_answer_for_their_own_range),
		TEST(keys_from_before_and_after_the_first_check_all_pass),
		TEST(parents_key_fails_in_the_child),
		TEST(key_never_passes_after_another_thread_has_retired_it),
		TEST(bad_arguments_are_refused_and_leave_the_output_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
