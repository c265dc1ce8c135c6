/* SPDX-License-Identifier: BSD-2-Clause */
/* Software keys. Tests that need millions call the backend as the cache would. */
#include <stdlib.h>

#include <regcache/shm.h>

#include "fixture.h"

static int take_key(uint64_t *key)
{
	struct regcache_request req = { .size = sizeof(req) };
	struct regcache_region region = { 0 };
	int err = backend.reg(backend.ctx, &req, &region);

	*key = region.rkey;
	return err;
}

static uint64_t next_key(void)
{
	uint64_t key;

	assert_int_equal(take_key(&key), 0);
	return key;
}

static void return_key(uint64_t key)
{
	struct regcache_region region = { .lkey = key, .rkey = key };

	backend.dereg(backend.ctx, &region);
}

static void open_keys(uint64_t first, unsigned bits)
{
	close_cache();
	assert_int_equal(regcache_shm_backend(first, bits, &backend), 0);
	open_cache();
}

CASE(default_keys_count_up_from_above_any_nic_key)
{
	open_keys(0, 0);
	for (uint64_t i = 0; i < 5; i++) {
		const struct regcache_region *region = get_page(0, REGCACHE_REMOTE_WRITE);

		assert_int_equal(region->rkey, (UINT64_C(1) << 32) + i);
		assert_int_equal(region->lkey, region->rkey);
		assert_int_equal(regcache_retire(cache, region), 0);
	}
}

CASE(first_key_and_width_are_obeyed)
{
	open_keys(77, 0);
	assert_int_equal(next_key(), 77);
	open_keys(0, 33);
	assert_int_equal(next_key(), UINT64_C(1) << 32);
	open_keys(0, 32);
	assert_int_equal(next_key(), 0);
}

CASE(keys_at_the_top_of_the_range_do_not_wrap_out_of_it)
{
	uint64_t key;

	open_keys(UINT64_MAX - 1, 64);
	assert_int_equal(next_key(), UINT64_MAX - 1);
	assert_int_equal(next_key(), UINT64_MAX);
	assert_int_equal(take_key(&key), -ENOSPC);
	return_key(UINT64_MAX);
	assert_int_equal(next_key(), UINT64_MAX);
}

CASE(narrow_keys_run_out_only_when_all_are_held)
{
	const struct regcache_region *held[12];

	open_keys(4, 4);
	for (size_t i = 0; i < 100; i++)
		assert_in_range(cycle(cache, page(i), 1, 0), 4, 15);
	for (size_t i = 0; i < COUNT(held); i++)
		held[i] = get_page(i, 0);
	assert_int_equal(try_get(page(20), 1, 0), -ENOSPC);
	regcache_put(cache, held[0]);
	assert_int_equal(try_get(page(20), 1, 0), 0);
	for (size_t i = 1; i < COUNT(held); i++)
		regcache_put(cache, held[i]);
}

CASE(key_given_out_is_the_one_that_has_been_free_longest)
{
	uint64_t free_since[256] = { 0 }, random = 7, key;
	const uint64_t live = UINT64_MAX;

	open_keys(0, 8);
	for (uint64_t now = 1; now < 20000; now++) {
		uint64_t oldest = live;

		key = next_random(&random) % 256;
		if (free_since[key] == live) {
			return_key(key);
			free_since[key] = now;
			continue;
		}
		for (size_t i = 0; i < 256; i++)
			oldest = free_since[i] < oldest ? free_since[i] : oldest;
		key = next_key();
		assert_in_range(key, 0, 255);
		assert_int_equal(free_since[key], oldest);
		free_since[key] = live;
	}
}

/* More keys than can be live at once, and not a multiple of that number. */
CASE(wider_keys_are_all_used_and_never_repeat_a_live_one)
{
	const uint64_t first = 1000, end = 1 << 21;
	uint64_t held, reused_at = 0, unused = end - first - 1;
	bool *seen;

	skip_under_tsan("one thread, and slow under TSan");
	seen = calloc(end, sizeof(*seen));
	open_keys(first, 21);
	held = next_key();
	for (uint64_t i = 0; i < end + MIB / 4; i++) {
		uint64_t key = next_key();

		if (key == held || key < first || key >= end)
			fail_msg("key %llu", (unsigned long long)key);
		if (seen[key] && !reused_at)
			reused_at = i;
		unused -= !seen[key];
		seen[key] = true;
		return_key(key);
	}
	free(seen);
	assert_int_equal(unused, 1); /* the other key of the held one's stripe */
	assert_int_equal(reused_at, end - first - 2);
}

static atomic_bool in_use[16], stop;
static _Atomic uint64_t key_sum;

static void *churn_narrow_keys(void *arg)
{
	(void)arg;
	for (int i = 0; i < 50000; i++) {
		uint64_t key;

		if (take_key(&key) || key >= COUNT(in_use) || atomic_exchange(&in_use[key], true))
			return "no key, or one that is in use";
		in_use[key] = false;
		return_key(key);
	}
	return NULL;
}

static void *sum_wide_keys(void *arg)
{
	uint64_t key, sum = 0;

	(void)arg;
	for (int i = 0; i < 100000 && !take_key(&key); i++)
		sum += key;
	key_sum += sum;
	return NULL;
}

CASE(threads_never_share_a_key)
{
	open_keys(0, 4);
	run_threads(4, churn_narrow_keys);
	open_keys(1, 0);
	run_threads(4, sum_wide_keys);
	assert_int_equal(key_sum, UINT64_C(400000) * 400001 / 2);
}

static void *churn_until_stopped(void *arg)
{
	uint64_t key;

	while (!stop && !take_key(&key))
		return_key(key);
	return arg;
}

static int child_takes_every_key(void)
{
	uint64_t key;

	for (int i = 0; i < 16; i++)
		if (take_key(&key))
			return 1;
	return 0;
}

CASE(child_of_a_busy_parent_has_every_key)
{
	pthread_t thread;

	skip_under_tsan("it forks with a thread running");
	assert_int_equal(regcache_shm_backend(0, 4, &backend), 0);
	next_key();
	assert_int_equal(pthread_create(&thread, NULL, churn_until_stopped, NULL), 0);
	for (int i = 0; i < 20; i++)
		assert_child_succeeds(start_child(child_takes_every_key));
	stop = true;
	assert_int_equal(pthread_join(thread, NULL), 0);
	backend.close(backend.ctx);
}

CASE(bad_arguments_are_refused)
{
	assert_int_equal(regcache_shm_backend(0, 65, &backend), -EINVAL);
	assert_int_equal(regcache_shm_backend(256, 8, &backend), -EINVAL);
	assert_int_equal(regcache_shm_backend(0, 0, NULL), -EINVAL);
	backend.size = 0;
	assert_int_equal(regcache_shm_backend(0, 0, &backend), -EINVAL);
	assert_null(backend.reg);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(default_keys_count_up_from_above_any_nic_key),
		TEST(first_key_and_width_are_obeyed),
		TEST(keys_at_the_top_of_the_range_do_not_wrap_out_of_it),
		TEST(narrow_keys_run_out_only_when_all_are_held),
		TEST(key_given_out_is_the_one_that_has_been_free_longest),
		TEST(wider_keys_are_all_used_and_never_repeat_a_live_one),
		TEST(threads_never_share_a_key),
		TEST(child_of_a_busy_parent_has_every_key),
		TEST(bad_arguments_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
