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

/* Buffers of one size, apart from those of any other set and from buffer()'s */
struct set {
	size_t number, count, pages;
};

static bool hits_in(struct rig *rig, struct set set, size_t i)
{
	unsigned long before = rig->counter.regs;

	cycle(rig->cache, buffer(set.number << 20) + i * set.pages * PAGE, set.pages * PAGE, 0);
	return rig->counter.regs == before;
}

/* Returns the hits of the last lap. */
static size_t laps(struct rig *rig, struct set set, int count)
{
	size_t total = 0;

	while (count--) {
		total = 0;
		for (size_t i = 0; i < set.count; i++)
			total += hits_in(rig, set, i);
	}
	return total;
}

/* Returns the misses. */
static size_t pick_from(struct rig *rig, struct set set, size_t gets, uint64_t *random)
{
	size_t misses = 0;

	while (gets--) {
		*random = *random * UINT64_C(6364136223846793005) + 1;
		misses += !hits_in(rig, set, (size_t)(*random >> 33) % set.count);
	}
	return misses;
}

static void assert_third_lap_hits(struct rig *rig, struct set before, struct set after)
{
	rig_open(rig);
	laps(rig, before, 4);
	assert_int_equal(laps(rig, after, 3), after.count);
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

static void a_giant_spares_a_working_set_that_has_just_moved_in(void **state)
{
	const struct set now = { 2, 80, 1 };
	struct rig *rig = *state;

	rig->config.max_bytes = 100 * PAGE;
	assert_third_lap_hits(rig, (struct set){ 1, 90, 1 }, now);
	laps(rig, (struct set){ 3, 1, 90 }, 1);
	assert_in_range(laps(rig, now, 1), 79, 80);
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

static void after_a_change_of_size_the_third_lap_hits(void **state)
{
	static const size_t sizes[][2] = { { 256, 1 }, { 1, 256 }, { 1024, 4 }, { 4, 16 } };
	static const size_t percents[] = { 30, 60, 90, 100 };
	struct rig *rig = *state;

	rig->config.max_bytes = 4096 * PAGE;
	for (size_t i = 0; i < COUNT(sizes); i++)
		for (size_t j = 0; j < COUNT(percents); j++) {
			size_t from = sizes[i][0], to = sizes[i][1];

			assert_third_lap_hits(rig, (struct set){ 1, 3840 / from, from },
					      (struct set){ 2, 4096 / to * percents[j] / 100, to });
		}
}

static void under_a_limit_on_regions_the_third_lap_hits(void **state)
{
	struct rig *rig = *state;

	rig->config.max_regions = 1000;
	rig->config.max_bytes = SIZE_MAX;
	for (size_t count = 300; count <= 1000; count += 350) {
		assert_third_lap_hits(rig, (struct set){ 1, 900, 64 }, (struct set){ 2, count, 1 });
		assert_third_lap_hits(rig, (struct set){ 1, 900, 1 }, (struct set){ 2, count, 64 });
	}
}

static struct {
	struct regcache_backend counting;
	size_t room;
} device;

static int reg_if_room(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	if (region->len > device.room)
		return -ENOMEM;
	device.room -= region->len;
	return device.counting.reg(ctx, req, region);
}

static int dereg_and_make_room(void *ctx, struct regcache_region *region)
{
	device.room += region->len;
	return device.counting.dereg(ctx, region);
}

static void under_a_limit_of_the_device_the_third_lap_hits(void **state)
{
	struct rig *rig = *state;

	device.counting = rig->backend;
	device.room = 4096 * PAGE;
	rig->backend.reg = reg_if_room;
	rig->backend.dereg = dereg_and_make_room;
	rig->config.max_bytes = SIZE_MAX;
	assert_third_lap_hits(rig, (struct set){ 1, 15, 256 }, (struct set){ 2, 3000, 1 });
	assert_third_lap_hits(rig, (struct set){ 1, 3840, 1 }, (struct set){ 2, 12, 256 });
}

static void the_third_lap_hits_after_a_loop_that_did_not_fit(void **state)
{
	struct rig *rig = *state;

	rig->config.max_regions = 1000;
	for (size_t count = 300; count <= 1000; count += 350)
		assert_third_lap_hits(rig, (struct set){ 1, 1250, 1 }, (struct set){ 2, count, 1 });
}

static void the_third_lap_hits_after_a_phase_with_no_order(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 1;

	rig->config.max_regions = 1000;
	rig_open(rig);
	pick_from(rig, (struct set){ 1, 1500, 1 }, 10000, &random);
	assert_int_equal(laps(rig, (struct set){ 2, 900, 1 }, 3), 900);
}

static void the_third_lap_hits_though_history_was_too_small(void **state)
{
	struct rig *rig = *state;

	rig->config.max_bytes = 65536 * PAGE;
	assert_third_lap_hits(rig, (struct set){ 1, 256, 256 }, (struct set){ 2, 65000, 1 });
}

static void history_survives_its_growth(void **state)
{
	struct rig *rig = *state;

	rig->config.max_bytes = SIZE_MAX;
	rig_open(rig);
	pass(rig, 0, 10);
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 10);
	pass(rig, 10, 10000);
	pass(rig, 0, 10);
	assert_int_equal(stats_of(rig->cache).miss_evicted, 10);
}

/* Each evicts a thousand small regions, and history must not forget the next one for them. */
static void a_set_of_giants_hits_on_its_third_lap(void **state)
{
	struct rig *rig = *state;

	rig->config.max_bytes = 4000 * PAGE;
	for (size_t number = 2; number < 10; number++)
		assert_third_lap_hits(rig, (struct set){ 1, 4000, 1 },
				      (struct set){ number, 4, 1000 });
}

/* LRU misses each buffer once, and two points more are 200 misses in a phase. */
static void a_moving_working_set_is_within_two_points_of_lru(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 1;

	rig->config.max_regions = 1000;
	for (size_t count = 300; count <= 900; count += 300) {
		rig_open(rig);
		for (size_t number = 1; number <= 6; number++)
			assert_in_range(
				pick_from(rig, (struct set){ number, count, 1 }, 10000, &random),
				count - 1, count + 200);
	}
}

static void half_of_a_loop_that_does_not_fit_hits(void **state)
{
	struct rig *rig = *state;
	size_t total = 0;

	rig->config.max_regions = 1000;
	rig_open(rig);
	for (int lap = 0; lap < 100; lap++)
		total += pass(rig, 0, 1250);
	assert_in_range(total, 100 * 1250 / 2, 100 * 1000);
}

static void a_scan_that_repeats_a_few_buffers_leaves_the_hot_set_alone(void **state)
{
	const struct set hot = { 1, 600, 1 };
	struct rig *rig = *state;

	rig->config.max_regions = 1000;
	rig_open(rig);
	laps(rig, hot, 2);
	pass(rig, 0, 1000);
	for (size_t first = 1000; first < 9000; first += 1000) {
		assert_in_range(laps(rig, hot, 1), 590, 600);
		pass(rig, first, 500);
		assert_false(hits(rig, first));
		pass(rig, first + 500, 500);
	}
}

static void regions_that_nothing_uses_go_in_the_end(void **state)
{
	/* Buffers that are used once, a loop over five times the limit, and giants */
	static const struct set passing[] = { { 2, 20000, 1 }, { 2, 500, 1 }, { 2, 1000, 30 } };
	const struct set old = { 1, 80, 1 };
	struct rig *rig = *state;

	rig->config.max_bytes = 100 * PAGE;
	for (size_t i = 0; i < COUNT(passing); i++) {
		rig_open(rig);
		laps(rig, old, 2);
		pass(rig, 0, 100);
		assert_int_equal(laps(rig, old, 1), 80);
		for (size_t j = 0; j < 20000 / passing[i].pages; j++)
			hits_in(rig, passing[i], j % passing[i].count);
		assert_int_equal(laps(rig, old, 1), 0);
	}
}

static void regions_that_are_seldom_used_stay_beside_held_ones(void **state)
{
	const struct set hot = { 1, 40, 1 };
	const struct regcache_region *held[40];
	struct rig *rig = *state;

	rig->config.max_regions = 100;
	rig_open(rig);
	pass(rig, 0, COUNT(held));
	for (size_t i = 0; i < COUNT(held); i++)
		held[i] = get(rig->cache, buffer(i), PAGE, 0);
	laps(rig, hot, 2);
	for (size_t first = 100; first < 40000; first += 5000) {
		pass(rig, first, 5000);
		assert_int_equal(laps(rig, hot, 1), 40);
	}
	for (size_t i = 0; i < COUNT(held); i++)
		regcache_put(rig->cache, held[i]);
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
		RIG_TEST(a_giant_spares_a_working_set_that_has_just_moved_in),
		RIG_TEST(a_new_working_set_displaces_the_old),
		RIG_TEST(after_a_change_of_size_the_third_lap_hits),
		RIG_TEST(under_a_limit_on_regions_the_third_lap_hits),
		RIG_TEST(under_a_limit_of_the_device_the_third_lap_hits),
		RIG_TEST(the_third_lap_hits_after_a_loop_that_did_not_fit),
		RIG_TEST(the_third_lap_hits_after_a_phase_with_no_order),
		RIG_TEST(the_third_lap_hits_though_history_was_too_small),
		RIG_TEST(history_survives_its_growth),
		RIG_TEST(a_set_of_giants_hits_on_its_third_lap),
		RIG_TEST(a_moving_working_set_is_within_two_points_of_lru),
		RIG_TEST(half_of_a_loop_that_does_not_fit_hits),
		RIG_TEST(a_scan_that_repeats_a_few_buffers_leaves_the_hot_set_alone),
		RIG_TEST(regions_that_nothing_uses_go_in_the_end),
		RIG_TEST(regions_that_are_seldom_used_stay_beside_held_ones),
		RIG_TEST(with_every_region_held_a_get_works_unkept),
		RIG_TEST(the_default_limit_is_65536_regions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
