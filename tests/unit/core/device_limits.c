/* SPDX-License-Identifier: BSD-2-Clause */
/* Each device's limits, and a full BAR. */
#include <stdlib.h>

#include "core/store/partition.h"
#include "gpu.h"

static struct regcache_limits limits_of(struct rig *rig)
{
	struct regcache_limits limits = { .size = sizeof(limits) };

	assert_int_equal(regcache_read_limits(rig->cache, &limits), 0);
	return limits;
}

static int try_get(struct rig *rig, struct regcache_request req)
{
	const struct regcache_region *region;
	int err = regcache_get_ex(rig->cache, &req, &region);

	if (!err)
		regcache_put(rig->cache, region);
	return err;
}

static void by_default_a_device_keeps_more_than_the_host_may(void **state)
{
	struct rig *rig = *state;
	struct regcache_request pool;

	rig->backend = counting_backend(&rig->counter);
	rig_open(rig);
	pool = gpu_request(GPU(0), 0, 0, 2 * limits_of(rig).max_bytes);
	assert_false(hits(rig, 0));
	assert_false(request_hits(rig, pool));
	assert_true(request_hits(rig, pool));
	assert_true(hits(rig, 0));
	assert_int_equal(stats_of(rig->cache).device_regions, 1);
	assert_true(stats_of(rig->cache).device_bytes >= pool.len);
	assert_int_equal(stats_of(rig->cache).bytes, stats_of(rig->cache).device_bytes + PAGE);
}

static void a_flood_in_one_memory_evicts_nothing_of_another(void **state)
{
	const uint32_t memories[] = { 0, GPU(0), GPU(1), REGCACHE_MEMORY(REGCACHE_MEMORY_ZE, 0) };
	struct rig *rig = *state;

	rig->config.max_regions = 10;
	rig->config.max_device_bytes = 10 * PAGE;
	rig->config.max_device_regions = 1000;
	for (size_t flooded = 0; flooded < COUNT(memories); flooded++) {
		gpu_open(rig);
		for (size_t i = 0; i < COUNT(memories); i++)
			count_gpu_hits(rig, memories[i], 0, 10);
		count_gpu_hits(rig, memories[flooded], 10, 200);
		assert_int_equal(registered(rig), 40);
		for (size_t i = 0; i < COUNT(memories); i++)
			assert_true(i == flooded || count_gpu_hits(rig, memories[i], 0, 10) == 10);
	}
}

static void limits_that_were_set_for_the_host_are_the_devices_defaults(void **state)
{
	struct rig *rig = *state;

	rig->config.max_regions = 5;
	assert_int_equal(setenv("REGCACHE_MAX_BYTES", "1M", 1), 0);
	gpu_open(rig);
	assert_int_equal(limits_of(rig).max_device_regions, 5);
	assert_int_equal(limits_of(rig).max_device_bytes, MIB);
	count_gpu_hits(rig, GPU(0), 0, 20);
	assert_int_equal(registered(rig), 5);

	assert_int_equal(setenv("REGCACHE_MAX_DEVICE_REGIONS", "7", 1), 0);
	assert_int_equal(setenv("REGCACHE_MAX_DEVICE_BYTES", "unlimited", 1), 0);
	gpu_open(rig);
	unsetenv("REGCACHE_MAX_BYTES");
	unsetenv("REGCACHE_MAX_DEVICE_REGIONS");
	unsetenv("REGCACHE_MAX_DEVICE_BYTES");
	assert_int_equal(limits_of(rig).max_device_regions, 7);
	assert_int_equal(limits_of(rig).max_device_bytes, SIZE_MAX);
}

static void a_limit_of_zero_keeps_only_the_hosts_memory(void **state)
{
	const char *const names[] = { "REGCACHE_MAX_DEVICE_REGIONS", "REGCACHE_MAX_DEVICE_BYTES" };
	struct rig *rig = *state;

	for (size_t i = 0; i < COUNT(names); i++) {
		assert_int_equal(setenv(names[i], "0", 1), 0);
		gpu_open(rig);
		unsetenv(names[i]);
		for (size_t round = 0; round < 2; round++) {
			assert_int_equal(count_gpu_hits(rig, GPU(0), 0, 3), 0);
			assert_int_equal(count_gpu_hits(rig, 0, 0, 3), 3 * round);
		}
		assert_int_equal(registered(rig), 3);
	}
}

static void a_lower_limit_evicts_from_every_device_and_not_the_host(void **state)
{
	const struct regcache_limits lower = { .size = sizeof(lower), .max_device_regions = 4 };
	struct rig *rig = *state;

	gpu_open(rig);
	count_gpu_hits(rig, 0, 0, 10);
	count_gpu_hits(rig, GPU(0), 0, 10);
	count_gpu_hits(rig, GPU(1), 10, 10);
	assert_int_equal(regcache_set_limits(rig->cache, &lower), 0);
	assert_int_equal(stats_of(rig->cache).device_regions, 8);
	assert_int_equal(count_gpu_hits(rig, 0, 0, 10), 10);
}

static void the_backends_count_is_shared_and_what_is_used_stays(void **state)
{
	struct rig *rig = *state;
	size_t found = 0;

	rig->backend.max_regions = 40;
	gpu_open(rig);
	count_gpu_hits(rig, 0, 0, 40);
	for (size_t round = 0; round < 20; round++) {
		found = count_gpu_hits(rig, GPU(0), 0, 15) + count_gpu_hits(rig, GPU(1), 15, 15);
		assert_in_range(registered(rig), 30, 40);
	}
	assert_int_equal(found, 30);
}

static void further_devices_share_the_last_ones_limit(void **state)
{
	struct rig *rig = *state;

	rig->config.max_device_regions = 2;
	gpu_open(rig);
	for (uint32_t device = 0; device < RGC_DEVICE_PARTITIONS + 20; device++) {
		assert_int_equal(count_gpu_hits(rig, GPU(device), 0, 2), 0);
		assert_int_equal(count_gpu_hits(rig, GPU(device), 1, 1), 1);
	}
	assert_int_equal(registered(rig), 2 * RGC_DEVICE_PARTITIONS);
}

static void a_full_bar_evicts_from_that_device_alone(void **state)
{
	struct rig *rig = *state;

	gpu.bar = 110 * PAGE;
	gpu_open(rig);
	count_gpu_hits(rig, 0, 0, 10);
	count_gpu_hits(rig, GPU(1), 0, 10);
	count_gpu_hits(rig, GPU(0), 10, 400);
	assert_false(request_hits(rig, gpu_request(GPU(0), 500, 0, ALLOCATION)));
	assert_int_equal(count_gpu_hits(rig, 0, 0, 10), 10);
	assert_int_equal(count_gpu_hits(rig, GPU(1), 0, 10), 10);
	assert_true(gpu.pinned > 80 * PAGE);
}

static void a_full_bar_loses_freed_memory_before_any_other(void **state)
{
	struct rig *rig = *state;

	gpu.bar = 100 * PAGE;
	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 100);
	gpu_reuse(77);
	count_gpu_hits(rig, GPU(0), 100, 1);
	assert_int_equal(stats_of(rig->cache).evictions, 0);
	assert_int_equal(count_gpu_hits(rig, GPU(0), 0, 77), 77);
}

static void a_full_bar_makes_room_for_what_is_not_kept_too(void **state)
{
	struct regcache_request reqs[] = { gpu_request(GPU(0), 200, 0, PAGE),
					   gpu_request(GPU(0), 100, 0, PAGE) };
	struct rig *rig = *state;

	reqs[1].flags = REGCACHE_GET_PRIVATE;
	gpu.first_unkept = 200;
	gpu.bar = 100 * PAGE;
	for (size_t i = 0; i < 2 * COUNT(reqs); i++) {
		rig->backend.flags = i / 2 ? REGCACHE_BACKEND_VAGUE_ERRORS : 0;
		gpu_open(rig);
		count_gpu_hits(rig, GPU(0), 0, 100);
		assert_int_equal(try_get(rig, reqs[i % 2]), 0);
	}
}

static void one_devices_refusals_do_not_hinder_another(void **state)
{
	struct rig *rig = *state;

	gpu.first_refused = 1000;
	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 100);
	for (size_t i = 0; i < 10; i++)
		assert_int_equal(try_get(rig, gpu_request(GPU(0), 1000 + i, 0, PAGE)), -EFAULT);
	gpu.bar = gpu.pinned + 10 * PAGE;
	count_gpu_hits(rig, GPU(1), 100, 100);
}

static void a_device_that_says_enomem_costs_the_host_few_regions(void **state)
{
	struct rig *rig = *state;

	gpu.when_full = -ENOMEM;
	gpu.bar = 4 * ALLOCATION;
	gpu_open(rig);
	count_gpu_hits(rig, 0, 0, 5000);
	for (size_t i = 0; i < 20; i++)
		assert_int_equal(try_get(rig, gpu_request(GPU(0), i, 0, ALLOCATION)), 0);
	assert_true(registered(rig) > 4950);
}

static void a_bad_pointer_evicts_nothing(void **state)
{
	struct rig *rig = *state;

	for (int vague = 0; vague < 2; vague++) {
		rig->backend.flags = vague ? REGCACHE_BACKEND_VAGUE_ERRORS : 0;
		gpu_open(rig);
		count_gpu_hits(rig, GPU(0), 0, 100);
		for (size_t i = 0; i < 200; i++)
			assert_int_equal(
				try_get(rig, gpu_request(GPU(0), ALLOCATIONS + i, 0, PAGE)),
				-EFAULT);
		assert_int_equal(count_gpu_hits(rig, GPU(0), 0, 100), 100);
	}
}

/* As where no peer-memory module is loaded for one of two kinds of allocation. */
static void memory_that_is_always_refused_costs_little(void **state)
{
	struct rig *rig = *state;

	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 1000);
	gpu.bar = 0;
	for (size_t i = 0; i < 200; i++)
		assert_int_equal(try_get(rig, gpu_request(GPU(0), 1000 + i, 0, PAGE)), -EFAULT);
	gpu.bar = SIZE_MAX;
	assert_true(count_gpu_hits(rig, GPU(0), 0, 1000) > 750);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GPU_TEST(by_default_a_device_keeps_more_than_the_host_may),
		GPU_TEST(a_flood_in_one_memory_evicts_nothing_of_another),
		GPU_TEST(limits_that_were_set_for_the_host_are_the_devices_defaults),
		GPU_TEST(a_limit_of_zero_keeps_only_the_hosts_memory),
		GPU_TEST(a_lower_limit_evicts_from_every_device_and_not_the_host),
		GPU_TEST(the_backends_count_is_shared_and_what_is_used_stays),
		GPU_TEST(further_devices_share_the_last_ones_limit),
		GPU_TEST(a_full_bar_evicts_from_that_device_alone),
		GPU_TEST(a_full_bar_loses_freed_memory_before_any_other),
		GPU_TEST(a_full_bar_makes_room_for_what_is_not_kept_too),
		GPU_TEST(one_devices_refusals_do_not_hinder_another),
		GPU_TEST(a_device_that_says_enomem_costs_the_host_few_regions),
		GPU_TEST(a_bad_pointer_evicts_nothing),
		GPU_TEST(memory_that_is_always_refused_costs_little),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
