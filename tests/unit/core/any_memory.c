/* SPDX-License-Identifier: BSD-2-Clause */
/* REGCACHE_MEMORY_ANY, and regcache_region_scope(). */
#include <pthread.h>

#include "core/invalidate.h"
#include "rig.h"

#define GPU(device) REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, device)
#define NONE UINT32_MAX

static struct regcache_request request(size_t number, uint64_t space, uint32_t memory)
{
	return (struct regcache_request){ .size = sizeof(struct regcache_request),
					  .addr = (uintptr_t)buffer(number),
					  .len = PAGE,
					  .space = space,
					  .memory = memory };
}

static void keep(struct rig *rig, struct regcache_request req)
{
	const struct regcache_region *region;

	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), 0);
	regcache_put(rig->cache, region);
}

/* The memory of the region that is found, or NONE. */
static uint32_t find(struct rig *rig, struct regcache_request req)
{
	const struct regcache_region *region;
	uint64_t space;
	uint32_t memory;
	int err;

	req.memory = REGCACHE_MEMORY_ANY;
	req.flags = REGCACHE_GET_FIND;
	err = regcache_get_ex(rig->cache, &req, &region);
	if (err) {
		assert_int_equal(err, -ENOENT);
		return NONE;
	}
	assert_int_equal(regcache_region_scope(region, &space, &memory), 0);
	assert_int_equal(space, req.space);
	assert_true(region->addr <= req.addr && req.addr + req.len <= region->addr + region->len);
	regcache_put(rig->cache, region);
	return memory;
}

static void a_region_is_found_whatever_its_memory(void **state)
{
	const uint32_t memories[] = { 0, GPU(0), GPU(7), REGCACHE_MEMORY(REGCACHE_MEMORY_ZE, 1),
				      REGCACHE_MEMORY(254, 0xffffff) };
	struct rig *rig = *state;

	rig_open(rig);
	for (uint64_t space = 0; space < 2; space++)
		for (size_t i = 0; i < COUNT(memories); i++) {
			assert_int_equal(find(rig, request(i, space, 0)), NONE);
			keep(rig, request(i, space, memories[i]));
			assert_int_equal(find(rig, request(i, space, 0)), memories[i]);
			assert_int_equal(find(rig, request(i, space, 0)), memories[i]);
		}
	assert_int_equal(rig->counter.regs, 2 * COUNT(memories));
	assert_int_equal(stats_of(rig->cache).misses, 2 * COUNT(memories));
	assert_int_equal(stats_of(rig->cache).hits, 4 * COUNT(memories));
}

static void the_range_and_the_rights_still_count(void **state)
{
	struct regcache_request req = request(0, 0, GPU(0));
	struct rig *rig = *state;

	rig_open(rig);
	keep(rig, req);
	req.access = REGCACHE_REMOTE_WRITE;
	assert_int_equal(find(rig, req), NONE);
	req.memory = GPU(1);
	keep(rig, req);
	assert_int_equal(find(rig, req), GPU(1));
	req.len++;
	assert_int_equal(find(rig, req), NONE);
}

static void many_spaces_at_the_address_hide_nothing(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);
	for (uint32_t space = 0; space < 500; space++)
		keep(rig, request(0, space, GPU(space % 5)));
	for (uint32_t space = 0; space < 500; space++)
		assert_int_equal(find(rig, request(0, space, 0)), GPU(space % 5));
	assert_int_equal(find(rig, request(0, 500, 0)), NONE);
}

static int is_valid(void *freed, uintptr_t addr, size_t len, uint64_t token)
{
	(void)addr, (void)len, (void)token;
	return !*(bool *)freed;
}

static void a_freed_allocation_gives_way_to_the_next_kind(void **state)
{
	bool freed = false;
	const struct regcache_monitor_ops ops = { .size = sizeof(ops),
						  .ctx = &freed,
						  .valid = is_valid };
	struct regcache_monitor *monitor;
	struct rig *rig = *state;

	assert_int_equal(regcache_monitor_create(&ops, &monitor), 0);
	assert_int_equal(regcache_monitor_attach(rig_open(rig), REGCACHE_MEMORY_CUDA, monitor), 0);
	keep(rig, request(0, 0, GPU(0)));
	keep(rig, request(1, 0, GPU(0)));
	keep(rig, request(1, 0, REGCACHE_MEMORY_ROCM));
	assert_int_equal(find(rig, request(0, 0, 0)), GPU(0));
	freed = true;
	assert_int_equal(find(rig, request(0, 0, 0)), NONE);
	assert_int_equal(find(rig, request(1, 0, 0)), REGCACHE_MEMORY_ROCM);
	rig_close(rig);
	assert_int_equal(regcache_monitor_close(monitor), 0);
}

static void *find_both(void *rig)
{
	bool right = find(rig, request(0, 0, 0)) == 0 && find(rig, request(1, 0, 0)) == GPU(3);

	return right ? rig : NULL;
}

/* If it waited for the lock, this would hang. */
static void a_find_does_not_wait_for_a_miss(void **state)
{
	struct rig *rig = *state;
	pthread_t thread;
	void *result;

	rig_open(rig);
	keep(rig, request(0, 0, 0));
	keep(rig, request(1, 0, GPU(3)));
	rgc_cache_lock(rig->cache);
	assert_int_equal(pthread_create(&thread, NULL, find_both, rig), 0);
	pthread_join(thread, &result);
	rgc_cache_unlock(rig->cache);
	assert_non_null(result);
}

static void a_device_may_start_at_address_0(void **state)
{
	struct regcache_request req = request(0, 0, 0);
	struct rig *rig = *state;

	rig_open(rig);
	req.addr = req.len = 1;
	keep(rig, req); /* its page starts at 0 */
	req.addr = 0;
	assert_int_equal(find(rig, req), NONE);
	req.memory = GPU(0);
	keep(rig, req);
	assert_int_equal(find(rig, req), GPU(0));
}

static void any_is_no_kind_to_register(void **state)
{
	struct regcache_request req = request(0, 0, REGCACHE_MEMORY_ANY);
	const struct regcache_region *region = NULL;
	struct rig *rig = *state;

	rig_open(rig);
	keep(rig, request(0, 0, 0));
	keep(rig, request(0, 0, 0));
	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), -EINVAL);
	rig_assert_logged(rig, "needs REGCACHE_GET_FIND");
	req.flags = REGCACHE_GET_FIND;
	req.memory = REGCACHE_MEMORY(REGCACHE_MEMORY_ANY, 1);
	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), -EINVAL);
	req.memory = REGCACHE_MEMORY_ANY;
	req.len = 0;
	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), -EINVAL);
	assert_null(region);
	assert_int_equal(
		regcache_monitor_attach(rig->cache, REGCACHE_MEMORY_ANY, rig->config.monitor),
		-EINVAL);
}

static int reg_checking_scope(void *ctx, const struct regcache_request *req,
			      struct regcache_region *region)
{
	uint64_t space;
	uint32_t memory;

	assert_int_equal(regcache_region_scope(region, &space, &memory), 0);
	assert_true(space == req->space && memory == req->memory);
	*(uint32_t *)regcache_region_data(region) = memory;
	((struct counter *)ctx)->regs++;
	return 0;
}

static int dereg_checking_scope(void *ctx, struct regcache_region *region)
{
	uint32_t memory;

	assert_int_equal(regcache_region_scope(region, NULL, &memory), 0);
	assert_int_equal(memory, *(uint32_t *)regcache_region_data(region));
	((struct counter *)ctx)->deregs++;
	return 0;
}

static void a_backend_can_ask_for_the_scope_of_a_reused_entry(void **state)
{
	struct rig *rig = *state;

	rig->backend.reg = reg_checking_scope;
	rig->backend.dereg = dereg_checking_scope;
	rig->backend.data_size = sizeof(uint32_t);
	rig->backend.max_regions = 1;
	rig_open(rig);
	for (uint32_t i = 0; i < 12; i++)
		keep(rig, request(i, i % 3 ? 0 : UINT64_MAX, i % 4 ? 0 : GPU(i)));
	assert_int_equal(rig->counter.deregs, 11);
}

static void a_part_has_no_scope(void **state)
{
	struct regcache_region_part part;
	uint64_t space = 7;

	regcache_region_part_init(&part, *state);
	assert_int_equal(regcache_region_scope(&part.region, &space, NULL), -EINVAL);
	assert_int_equal(regcache_region_scope(NULL, &space, NULL), -EINVAL);
	assert_int_equal(space, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_region_is_found_whatever_its_memory),
		RIG_TEST(the_range_and_the_rights_still_count),
		RIG_TEST(many_spaces_at_the_address_hide_nothing),
		RIG_TEST(a_freed_allocation_gives_way_to_the_next_kind),
		RIG_TEST(a_find_does_not_wait_for_a_miss),
		RIG_TEST(a_device_may_start_at_address_0),
		RIG_TEST(any_is_no_kind_to_register),
		RIG_TEST(a_backend_can_ask_for_the_scope_of_a_reused_entry),
		RIG_TEST(a_part_has_no_scope),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
