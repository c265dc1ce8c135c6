/* SPDX-License-Identifier: BSD-2-Clause */
#include "rig.h"

/* Cycles that many buffers, and returns how many of them hit. */
static size_t pass(struct rig *rig, size_t first, size_t count)
{
	size_t total = 0;

	for (size_t i = first; i < first + count; i++)
		total += hits(rig, i);
	return total;
}

static void the_oldest_region_that_was_not_hit_goes_first(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);
	pass(rig, 0, 3);
	hits(rig, 0);
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_OLDEST), 1);
	assert_true(hits(rig, 0) && hits(rig, 2) && !hits(rig, 1));
}

static void a_scan_leaves_the_hot_set_alone(void **state)
{
	struct rig *rig = *state;

	rig->config.max_regions = 100;
	rig_open(rig);
	pass(rig, 0, 80);
	pass(rig, 0, 80);
	pass(rig, 1000, 5000);
	pass(rig, 1000, 5000);
	assert_int_equal(pass(rig, 0, 80), 80);
	assert_int_equal(stats_of(rig->cache).regions, 100);
}

static void a_giant_is_kept_only_if_it_comes_back(void **state)
{
	struct rig *rig = *state;

	rig->config.max_bytes = 100 * PAGE;
	rig_open(rig);
	pass(rig, 0, 80);
	pass(rig, 0, 80);
	cycle(rig->cache, buffer(500), 90 * PAGE, 0);
	cycle(rig->cache, buffer(600), 101 * PAGE, 0);
	assert_int_equal(pass(rig, 0, 80), 80);
	assert_int_equal(stats_of(rig->cache).over_limit, 2);

	cycle(rig->cache, buffer(500), 90 * PAGE, 0);
	assert_true(hits(rig, 500));
	assert_true(stats_of(rig->cache).bytes <= 100 * PAGE);
}

static void a_new_working_set_displaces_the_old(void **state)
{
	struct rig *rig = *state;

	rig->config.max_regions = 100;
	rig_open(rig);
	for (size_t set = 0; set < 4; set++) {
		for (int round = 0; round < 5; round++)
			pass(rig, 1000 * set, 80);
		assert_int_equal(pass(rig, 1000 * set, 80), 80);
	}
}

static void with_every_region_held_a_get_works_unkept(void **state)
{
	const struct regcache_region *held[5];
	struct rig *rig = *state;

	rig->config.max_regions = 4;
	rig_open(rig);
	for (size_t i = 0; i < COUNT(held); i++)
		held[i] = get(rig->cache, buffer(i), PAGE, 0);
	assert_int_equal(pass(rig, 0, 4), 4);
	for (size_t i = 0; i < COUNT(held); i++)
		regcache_put(rig->cache, held[i]);
	assert_int_equal(rig->counter.deregs, 1);
	assert_int_equal(pass(rig, 0, 4), 4);
	assert_int_equal(stats_of(rig->cache).over_limit, 1);
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 4);
}

static void the_default_limit_is_65536_regions(void **state)
{
	struct rig *rig = *state;

	rig->config.max_bytes = SIZE_MAX;
	rig_open(rig);
	pass(rig, 0, 70000);
	assert_int_equal(stats_of(rig->cache).regions, 65536);
	assert_int_equal(stats_of(rig->cache).evictions, 70000 - 65536);
	assert_int_equal(pass(rig, 70000 - 65536, 65536), 65536);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(the_oldest_region_that_was_not_hit_goes_first),
		RIG_TEST(a_scan_leaves_the_hot_set_alone),
		RIG_TEST(a_giant_is_kept_only_if_it_comes_back),
		RIG_TEST(a_new_working_set_displaces_the_old),
		RIG_TEST(with_every_region_held_a_get_works_unkept),
		RIG_TEST(the_default_limit_is_65536_regions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
