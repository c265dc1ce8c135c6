/* SPDX-License-Identifier: BSD-2-Clause */
/* Limits that change while a cache is open, and the age of idle regions. */
#include <pthread.h>
#include <unistd.h>

#include "core/age.h"
#include "os/syscall.h"
#include "rig.h"

#define HOUR_MS UINT64_C(3600000)
#define SET(rig, ...)                                                                              \
	assert_int_equal(regcache_set_limits(                                                      \
				 (rig)->cache,                                                     \
				 &(struct regcache_limits){                                        \
					 .size = sizeof(struct regcache_limits), __VA_ARGS__ }),   \
			 0)

static struct regcache_limits limits_of(struct rig *rig)
{
	struct regcache_limits limits = { .size = sizeof(limits) };

	assert_int_equal(regcache_read_limits(rig->cache, &limits), 0);
	return limits;
}

static size_t count_hits(struct rig *rig, size_t buffers)
{
	size_t count = 0;

	for (size_t i = 0; i < buffers; i++)
		count += hits(rig, i);
	return count;
}

static size_t registered(const struct rig *rig)
{
	return rig->counter.regs - rig->counter.deregs;
}

static void a_lower_limit_evicts_at_once_and_spares_what_is_used(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);
	count_hits(rig, 100);
	assert_int_equal(count_hits(rig, 5), 5);
	SET(rig, .max_regions = 60);
	assert_int_equal(registered(rig), 60);
	SET(rig, .max_bytes = 50 * PAGE + 1);
	assert_int_equal(registered(rig), 50);
	assert_int_equal(stats_of(rig->cache).evictions, 50);
	assert_int_equal(count_hits(rig, 5), 5);
	count_hits(rig, 100);
	assert_int_equal(registered(rig), 50);
}

static void a_higher_limit_keeps_more(void **state)
{
	struct rig *rig = *state;

	rig->config.max_regions = 4;
	rig->config.max_bytes = 4 * PAGE;
	rig_open(rig);
	count_hits(rig, 2000);
	SET(rig, .max_regions = SIZE_MAX, .max_bytes = SIZE_MAX);
	count_hits(rig, 2000);
	assert_int_equal(count_hits(rig, 2000), 2000);
}

static void held_regions_over_a_new_limit_go_at_their_puts(void **state)
{
	const struct regcache_region *held[8];
	struct rig *rig = *state;

	rig_open(rig);
	for (size_t i = 0; i < COUNT(held); i++)
		held[i] = get(rig->cache, buffer(i), PAGE, 0);
	SET(rig, .max_regions = 2);
	for (size_t i = 0; i < COUNT(held); i++) {
		assert_int_equal(regcache_check(rig->cache, held[i]), 0);
		regcache_put(rig->cache, held[i]);
	}
	assert_int_equal(registered(rig), 2);
}

static void zero_leaves_a_limit_and_the_device_caps_it(void **state)
{
	struct rig *rig = *state;

	rig->backend.max_regions = 10;
	rig->config.max_bytes = GIB;
	rig_open(rig);
	assert_true(limits_of(rig).max_idle_ms == UINT64_MAX);
	SET(rig, .max_regions = 3);
	SET(rig, .max_idle_ms = HOUR_MS);
	assert_int_equal(limits_of(rig).max_regions, 3);
	assert_int_equal(limits_of(rig).max_bytes, GIB);
	SET(rig, .max_regions = SIZE_MAX);
	assert_int_equal(limits_of(rig).max_regions, 10);
	assert_int_equal(limits_of(rig).max_idle_ms, HOUR_MS);
	count_hits(rig, 20);
	assert_int_equal(registered(rig), 10);
}

static void bad_limits_change_nothing(void **state)
{
	struct {
		struct regcache_limits limits;
		uint64_t unknown;
	} later = { { .max_regions = 1 }, 1 };
	struct rig *rig = *state;

	rig_open(rig);
	count_hits(rig, 2);
	assert_int_equal(regcache_set_limits(rig->cache, &later.limits), -EINVAL);
	rig_assert_logged(rig, "size is not set");
	assert_int_equal(regcache_read_limits(rig->cache, &later.limits), -EINVAL);
	later.limits.size = sizeof(later);
	assert_int_equal(regcache_set_limits(rig->cache, &later.limits), -EINVAL);
	assert_int_equal(regcache_set_limits(rig->cache, NULL), -EINVAL);
	assert_int_equal(regcache_read_limits(rig->cache, NULL), -EINVAL);
	assert_int_equal(regcache_set_limits(NULL, &later.limits), -EINVAL);
	assert_int_equal(regcache_read_limits(NULL, &later.limits), -EINVAL);
	assert_int_equal(count_hits(rig, 2), 2);
}

/* The reaper's next pass is an hour away, so the test makes them. Returns `expired`. */
static uint64_t pass(struct rig *rig)
{
	uint64_t aged_ns = rgc_now_ns() - 2 * HOUR_MS * 1000000;

	assert_int_equal(rgc_age_if_due(rig->cache, &aged_ns), HOUR_MS);
	return stats_of(rig->cache).expired;
}

static void only_a_whole_period_of_rest_ends_a_region(void **state)
{
	struct rig *rig = *state;
	const struct regcache_region *held, *by_key;
	uint64_t rkey;

	rig->config.max_idle_ms = HOUR_MS;
	rig_open(rig);
	count_hits(rig, 2);
	rkey = cycle(rig->cache, buffer(2), PAGE, 0);
	held = get(rig->cache, buffer(3), PAGE, 0);
	assert_int_equal(pass(rig), 0);
	for (int i = 0; i < 3; i++) {
		assert_true(hits(rig, 0));
		assert_int_equal(
			regcache_get_key(rig->cache, rkey, (uintptr_t)buffer(2), 1, 0, &by_key), 0);
		regcache_put(rig->cache, by_key);
		assert_int_equal(pass(rig), 1);
	}
	regcache_put(rig->cache, held);
	assert_int_equal(pass(rig), 3);
	assert_int_equal(pass(rig), 4);
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_DEAD), 3);
	assert_int_equal(stats_of(rig->cache).evictions, 4);
}

static void a_use_that_eviction_has_seen_still_counts(void **state)
{
	struct rig *rig = *state;

	rig->config.max_idle_ms = HOUR_MS;
	rig_open(rig);
	count_hits(rig, 2);
	pass(rig);
	assert_true(hits(rig, 0));
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_OLDEST), 1);
	assert_int_equal(pass(rig), 0);
	assert_true(hits(rig, 0));
}

static void a_pass_reaches_every_chunk(void **state)
{
	struct rig *rig = *state;

	rig->config.max_idle_ms = HOUR_MS;
	rig->config.max_bytes = SIZE_MAX;
	rig_open(rig);
	count_hits(rig, 35000);
	assert_int_equal(pass(rig), 0);
	assert_int_equal(pass(rig), 35000);
}

/* These hang if nothing ages. */

static void an_age_set_later_wakes_the_reaper(void **state)
{
	struct rig *rig = *state;

	rig->backend.flags = REGCACHE_BACKEND_ANY_THREAD;
	rig_open(rig);
	for (uint64_t before = UINT64_MAX, round = 0; round < 2; round++, before = HOUR_MS) {
		SET(rig, .max_idle_ms = before);
		count_hits(rig, 3);
		usleep(30000); /* it falls asleep */
		assert_int_equal(registered(rig), 3);
		SET(rig, .max_idle_ms = 1);
		while (registered(rig))
			usleep(1000);
	}
}

static void the_reaper_leaves_dereg_to_a_caller_where_it_must(void **state)
{
	struct rig *rig = *state;

	for (int lazy = 0; lazy < 2; lazy++) {
		rig->config.flags = lazy ? REGCACHE_LAZY_DEREG : 0;
		rig->backend.flags = lazy ? REGCACHE_BACKEND_ANY_THREAD : 0;
		rig_open(rig);
		count_hits(rig, 3);
		SET(rig, .max_idle_ms = 1);
		while (stats_of(rig->cache).expired < 3)
			usleep(1000);
		usleep(30000);
		assert_int_equal(stats_of(rig->cache).dead_bytes, 3 * PAGE);
		SET(rig, .max_idle_ms = UINT64_MAX);
		assert_false(hits(rig, 0));
		assert_int_equal(registered(rig), 1);
	}
}

static atomic_bool over;

static void *use_buffers(void *arg)
{
	struct rig *rig = arg;

	for (uint64_t seed = (uintptr_t)&seed; !over;) {
		size_t number = next_random(&seed) % (next_random(&seed) % 256 + 1);
		const struct regcache_region *region = get(rig->cache, buffer(number), PAGE, 0);

		assert_int_equal(regcache_check(rig->cache, region), 0);
		regcache_put(rig->cache, region);
	}
	return NULL;
}

static void limits_and_ages_change_under_running_gets(void **state)
{
	struct rig *rig = *state;
	pthread_t threads[3];

	rig->backend.flags = REGCACHE_BACKEND_ANY_THREAD;
	rig_open(rig);
	for (size_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, use_buffers, rig), 0);
	for (size_t round = 0; round < 40 || !stats_of(rig->cache).expired; round++) {
		hits(rig, 1000 + round);
		SET(rig, .max_regions = round % 20 ? 1000 : 1 + round,
		    .max_idle_ms = 1 + round % 2);
		usleep(3000);
	}
	over = true;
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_lower_limit_evicts_at_once_and_spares_what_is_used),
		RIG_TEST(a_higher_limit_keeps_more),
		RIG_TEST(held_regions_over_a_new_limit_go_at_their_puts),
		RIG_TEST(zero_leaves_a_limit_and_the_device_caps_it),
		RIG_TEST(bad_limits_change_nothing),
		RIG_TEST(only_a_whole_period_of_rest_ends_a_region),
		RIG_TEST(a_use_that_eviction_has_seen_still_counts),
		RIG_TEST(a_pass_reaches_every_chunk),
		RIG_TEST(an_age_set_later_wakes_the_reaper),
		RIG_TEST(the_reaper_leaves_dereg_to_a_caller_where_it_must),
		RIG_TEST(limits_and_ages_change_under_running_gets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
