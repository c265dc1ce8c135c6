/* SPDX-License-Identifier: BSD-2-Clause */
/* While buffers are mapped for one use they are not watched. Reuse ends that at once. */
#include "faults.h"

#define LEN (4 * PAGE)
#define MANY 40

static struct pinned pins;

static char *spot;

/* At the address of the last one, as the kernel would choose. */
static char *map_new(size_t len)
{
	spot = spot ? spot : rgc_quiet_address();
	assert_int_equal(munmap(spot, 8 * MIB), 0);
	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, spot, len, RGC_MAP_FIXED_NOREPLACE), 0);
	return spot;
}

static void use_many(int gets_of_each)
{
	for (int i = 0; i < MANY; i++) {
		char *buf = map_new(LEN);

		for (int get = 0; get < gets_of_each; get++)
			assert_true(transfer(pins, buf, LEN));
	}
}

static void begin(void)
{
	pins = open_pinned(CONFIG(.log = record_log));
	use_many(1);
}

static void buffers_that_are_used_once_are_not_watched_and_are_no_trouble(void)
{
	struct regcache_stats stats;

	begin();
	stats = stats_of(pins.cache);
	assert_int_equal(stats.deferred, MANY - 16);
	assert_int_equal(stats.invalidations, 16);
	assert_int_equal(stats.miss_new + stats.miss_invalidated, MANY);
	assert_int_equal(stats.unwatched + stats.fallbacks + times_logged(""), 0);
}

static void a_change_that_nothing_watches_leaves_nothing_stale(void)
{
	const struct regcache_region *held;
	char *buf;

	begin();
	buf = map_new(LEN);
	held = must_get(pins.cache, buf, LEN, REGCACHE_LOCAL_WRITE);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, LEN, MAP_FIXED), 0);
	assert_true(transfer(pins, buf, LEN));
	regcache_put(pins.cache, held);
	assert_still_watched(pins, buf, LEN);
}

static void the_third_get_hits_and_then_each_second(void)
{
	char *buf;

	begin();
	buf = map_new(LEN);
	for (int get = 0; get < 3; get++)
		assert_true(transfer(pins, buf, LEN));
	assert_int_equal(stats_of(pins.cache).hits, 1);
	assert_int_equal(stats_of(pins.cache).deferred, MANY - 16 + 1);
	use_many(2);
	assert_int_equal(stats_of(pins.cache).hits, 1 + MANY);
}

static void a_buffer_at_a_new_address_is_kept_at_once(void)
{
	begin();
	assert_true(is_kept(pins, map_quiet(LEN), LEN));
}

static void a_mapping_that_no_hook_saw_made_is_kept_at_once(void)
{
	char *buf;

	begin();
	buf = map_new(LEN);
	replace_pages(buf, LEN);
	assert_true(is_kept(pins, buf, LEN));
}

static void one_unmap_of_many_regions_is_no_sign_of_single_use(void)
{
	char *area = map_new(MANY * LEN);

	pins = open_pinned(NULL);
	for (size_t i = 0; i < MANY; i++)
		assert_true(transfer(pins, area + i * LEN, PAGE));
	assert_true(is_kept(pins, map_new(LEN), LEN));
}

static void a_long_buffer_is_never_registered_twice(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);
	char *buf;

	for (int i = 0; i < MANY; i++)
		cycle(cache, map_new(LEN), LEN, 0);
	assert_true(stats_of(cache).deferred > 0);
	buf = map_new(5 * MIB);
	cycle(cache, buf, 5 * MIB, 0);
	assert_true(is_cached(cache, buf, 5 * MIB));
}

static bool passes_check(struct regcache *cache, const struct regcache_region *region)
{
	return regcache_check(cache, region) == 0;
}

static void assert_always_answered(bool (*ask)(struct regcache *, const struct regcache_region *))
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);

	for (int i = 0; i < MANY; i++) {
		char *buf = map_new(LEN);
		const struct regcache_region *held = must_get(cache, buf, LEN, 0);

		if (i == 0 || i == MANY - 1)
			assert_true(ask(cache, held));
		assert_int_equal(munmap(buf, LEN), 0);
		assert_false(ask(cache, held));
		regcache_put(cache, held);
	}
}

static void a_host_that_asks_about_its_regions_has_them_all_watched(void)
{
	assert_always_answered(key_is_valid);
	assert_always_answered(passes_check);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(buffers_that_are_used_once_are_not_watched_and_are_no_trouble,
			 UNDER_AUTO | UNDER_HOOKS),
		SCENARIO(a_change_that_nothing_watches_leaves_nothing_stale, UNDER_AUTO),
		SCENARIO(the_third_get_hits_and_then_each_second, UNDER_AUTO | UNDER_STRICT),
		SCENARIO(a_buffer_at_a_new_address_is_kept_at_once, UNDER_AUTO),
		SCENARIO(a_mapping_that_no_hook_saw_made_is_kept_at_once, UNDER_AUTO),
		SCENARIO(one_unmap_of_many_regions_is_no_sign_of_single_use, UNDER_AUTO),
		SCENARIO(a_long_buffer_is_never_registered_twice, UNDER_AUTO),
		SCENARIO(a_host_that_asks_about_its_regions_has_them_all_watched, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
