/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The Level Zero monitor and its exports, on the stand-in loader. The library looks at the drivers
 * once, so each kind of driver has a process of its own.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regcache/ze.h>

#include "rig.h"
#include "ze_calls.h"

#define LARGE (4 * MIB)
#define INTEL_BUILD(number) (0x01030000 + (number))
#define GPU(driver, device) REGCACHE_MEMORY(REGCACHE_MEMORY_ZE, REGCACHE_ZE_DEVICE(driver, device))

static struct rig rig;
static void *context, *gpus[2];
/* For the hooks */
static char *victim;
static int intruder;
static atomic_bool querying;

static void start_driver(void)
{
	const struct rgc_ze_context_desc desc = { .stype = RGC_ZE_CONTEXT_DESC };
	uint32_t count = 2, devices = 2;
	void *drivers[2];

	assert_int_equal(zeInit(0), 0);
	assert_int_equal(zeDriverGet(&count, drivers), 0);
	assert_int_equal(zeDeviceGet(drivers[count - 1], &devices, gpus), 0);
	assert_int_equal(zeContextCreate(drivers[count - 1], &desc, &context), 0);
}

static char *allocate_on(void *device, size_t len)
{
	void *ptr = NULL;

	assert_int_equal(zeMemAllocDevice(context, NULL, len, 0, device, &ptr), 0);
	return ptr;
}

static void *allocate(size_t len)
{
	return allocate_on(gpus[0], len);
}

static char *map(size_t len, size_t offset)
{
	return standin_ze_map(context, gpus[0], len, offset);
}

static void release(void *ptr)
{
	assert_int_equal(zeMemFree(context, ptr), 0);
}

static void replace(void *ptr, size_t len)
{
	release(ptr);
	assert_ptr_equal(allocate(len), ptr);
}

static void start(uint32_t monitor_flags, uint32_t cache_flags)
{
	rig.memory = GPU(0, 0);
	assert_int_equal(regcache_ze_monitor_open(monitor_flags, &rig.monitor), 0);
	rig_open(&rig, cache_flags);
}

static int tear_down(void **state)
{
	(void)state;
	rig_close(&rig);
	return regcache_monitor_close(rig.monitor);
}

static void restart(uint32_t monitor_flags, uint32_t cache_flags)
{
	assert_int_equal(tear_down(NULL), 0);
	start(monitor_flags, cache_flags);
}

static int set_up(void **state)
{
	(void)state;
	if (!context)
		start_driver();
	start(0, 0);
	return 0;
}

static void get_after_reuse_has_the_new_pages(void **state)
{
	char *ptr = allocate(LARGE);

	(void)state;
	for (unsigned long round = 1; round <= 3; round++) {
		assert_true(has_the_pages(&rig, ptr, LARGE));
		assert_true(has_the_pages(&rig, ptr + MIB, 8));
		assert_int_equal(rig.regs, round);
		replace(ptr, LARGE);
	}
	release(ptr);
}

static void a_held_key_ends_with_its_allocation(void **state)
{
	const struct regcache_region *held, *found;
	char *ptr = allocate(LARGE);

	(void)state;
	assert_int_equal(rig_get(&rig, ptr, LARGE, &held), 0);
	assert_int_equal(regcache_check(rig.cache, held), 0);
	release(ptr);
	assert_int_equal(regcache_get_key(rig.cache, held->rkey, held->iova, 1, 0, &found),
			 -ENOENT);
	assert_int_equal(regcache_check(rig.cache, held), -ESTALE);
	regcache_put(rig.cache, held);
}

static void freed_memory_goes_with_no_lookup(void **state)
{
	char *large = allocate(LARGE), *stays = allocate(LARGE);
	uint64_t key;

	(void)state;
	key = kept_key_of(&rig, stays, LARGE);
	kept_key_of(&rig, large + MIB, MIB);
	release(large);
	await_deregs(&rig, 1);
	assert_int_equal(key_of(&rig, stays, LARGE), key);
	release(stays);
}

static void a_hit_checks_only_the_mappings_that_it_asks_for(void **state)
{
	char *chunks[9];
	uint64_t key;

	(void)state;
	for (size_t i = 0; i < COUNT(chunks); i++)
		chunks[i] = map(LARGE, 0);
	for (size_t i = 0; i < COUNT(chunks); i++) {
		long queries;

		key = kept_key_of(&rig, chunks[0], COUNT(chunks) * LARGE);
		queries = standin_ze_own_queries();
		assert_int_equal(key_of(&rig, chunks[i], LARGE), key);
		assert_int_equal(standin_ze_own_queries() - queries, 1);
		release(chunks[i]);
		assert_ptr_equal(map(LARGE, 0), chunks[i]);
		assert_true(key_of(&rig, chunks[i] - (i > 0), 2) > key);
	}
	release(chunks[1]);
	assert_unkept(&rig, chunks[0], 3 * LARGE);
	for (size_t i = 0; i < COUNT(chunks); i++)
		if (i != 1)
			release(chunks[i]);
}

static void slices_of_a_whole_allocation_share_a_region(void **state)
{
	char *ptr = allocate(LARGE - 100), *small[] = { allocate(1000), allocate(1000) };
	const struct regcache_region *region;

	(void)state;
	restart(REGCACHE_ZE_KEEP_POOLED, REGCACHE_WHOLE_ALLOCATIONS);
	for (size_t i = 1; i <= 1000; i++)
		assert_true(has_the_pages(&rig, ptr + i * 4 * KIB, 64));
	assert_int_equal(rig.regs, 1);
	assert_int_equal(rig_get(&rig, small[1] + 10, 1, &region), 0);
	assert_int_equal(region->addr, (uintptr_t)small[1]);
	assert_int_equal(region->len, 1000);
	regcache_put(rig.cache, region);
	release(small[0]);
	release(small[1]);
	release(ptr);
}

static void pooled_memory_is_kept_only_on_request(void **state)
{
	char *parts[] = { allocate(MIB), allocate(MIB), allocate(MIB), allocate(MIB) };
	uint64_t key;

	(void)state;
	for (size_t i = 0; i < COUNT(parts); i++)
		assert_unkept(&rig, parts[i], MIB);
	restart(REGCACHE_ZE_KEEP_POOLED, 0);
	key = kept_key_of(&rig, parts[1], 100);
	replace(parts[1], 100);
	assert_true(kept_key_of(&rig, parts[1], 100) > key);
	replace(parts[1], 100);
	assert_true(has_the_pages(&rig, parts[1], 100));
	for (size_t i = 0; i < COUNT(parts); i++)
		release(parts[i]);
	assert_unkept(&rig, parts[1], 100);
}

static void host_and_shared_memory_are_not_kept(void **state)
{
	void *host, *shared;

	(void)state;
	assert_int_equal(zeMemAllocHost(context, NULL, LARGE, 0, &host), 0);
	assert_int_equal(zeMemAllocShared(context, NULL, NULL, LARGE, 0, gpus[1], &shared), 0);
	assert_unkept(&rig, host, LARGE);
	assert_unkept(&rig, shared, LARGE);
	assert_unkept(&rig, &rig, sizeof(rig));
	assert_int_equal(memory_of(host), REGCACHE_MEMORY_HOST);
	assert_int_equal(memory_of(shared), GPU(0, 1));
	assert_int_equal(refused_export(GPU(0, 1), shared, LARGE), -ENOTSUP);
	release(host);
	release(shared);
}

static void a_lost_device_stops_hits_and_is_an_error(void **state)
{
	char *ptr = allocate(LARGE);
	uint64_t key = kept_key_of(&rig, ptr, LARGE);
	uint32_t memory;

	(void)state;
	standin_ze.lost = true;
	assert_int_not_equal(key_of(&rig, ptr, LARGE), key);
	assert_int_equal(regcache_memory_of(ptr, &memory), -EIO);
	standin_ze.lost = false;
	kept_key_of(&rig, ptr, LARGE);
	release(ptr);
}

static void a_subdevice_has_its_parents_number(void **state)
{
	uint32_t count = 2;
	void *tiles[2];
	char *ptr;

	(void)state;
	assert_int_equal(zeDeviceGetSubDevices(gpus[1], &count, tiles), 0);
	ptr = allocate_on(tiles[0], LARGE);
	assert_int_equal(memory_of(ptr + LARGE - 1), GPU(0, 1));
	replace(ptr, LARGE);
	assert_int_equal(memory_of(ptr), GPU(0, 0));
	release(ptr);
	assert_int_equal(memory_of(ptr), REGCACHE_MEMORY_HOST);
	assert_int_equal(memory_of(NULL), REGCACHE_MEMORY_HOST);
	assert_int_equal(standin_ze.contexts, 2);
}

/* The stand-in aborts at a free if its own descriptor has been closed. */
static void exports_have_the_right_offsets_and_leak_nothing(void **state)
{
	static const size_t sizes[] = { 100, 5000, MIB, 777 * KIB, 8 };
	size_t before = count_descriptors();
	char *large = allocate(LARGE), *mapped = map(LARGE, 0), *parts[COUNT(sizes)];

	(void)state;
	assert_int_equal(checked_export(GPU(0, 0), large, LARGE), 0);
	assert_int_equal(checked_export(GPU(0, 0), large + MIB + 3, 100), MIB + 3);
	assert_int_equal(checked_export(GPU(0, 0), mapped + MIB, 100), MIB);
	release(large);
	release(mapped);
	assert_int_equal(count_descriptors(), before);

	for (size_t i = 0; i < COUNT(sizes); i++) {
		parts[i] = allocate_on(gpus[1], sizes[i]);
		assert_int_equal(checked_export(GPU(0, 1), parts[i], sizes[i]),
				 parts[i] - parts[0]);
	}
	release(parts[0]);
	assert_int_equal(checked_export(GPU(0, 1), parts[3] + 9, 100), parts[3] + 9 - parts[0]);
	/* The pool, and the driver's export of it */
	assert_int_equal(count_descriptors(), before + 2);
}

static void a_dmabuf_whose_offset_is_unknown_is_refused(void **state)
{
	size_t before = count_descriptors();
	char *first = allocate(LARGE), *part = map(LARGE, MIB);

	(void)state;
	assert_int_equal(refused_export(GPU(0, 0), part, 100), -ENOTSUP);
	assert_int_equal(refused_export(GPU(0, 0), first, LARGE + 1), -ENOTSUP);
	release(part);
	assert_int_equal(refused_export(GPU(0, 0), first, LARGE + 1), -EFAULT);
	assert_int_equal(refused_export(GPU(0, 0), part, 100), -EFAULT);
	standin_ze.split_over_tiles = true;
	assert_int_equal(refused_export(GPU(0, 0), first, 100), -ENOTSUP);
	standin_ze.split_over_tiles = false;
	release(first);
	assert_int_equal(count_descriptors(), before);
}

static void free_a_neighbour_and_open_a_file(void)
{
	release(victim);
	intruder = memfd_create("intruder", MFD_CLOEXEC);
	assert_int_equal(ftruncate(intruder, LARGE), 0);
}

static void an_export_is_not_the_file_that_took_its_number(void **state)
{
	uint32_t count = 1;
	void *tile;
	char *ptr;

	(void)state;
	assert_int_equal(zeDeviceGetSubDevices(gpus[0], &count, &tile), 0);
	victim = allocate_on(tile, 100);
	ptr = allocate_on(tile, 100);
	standin_ze.after_export = free_a_neighbour_and_open_a_file;
	checked_export(GPU(0, 0), ptr, 100);
	assert_int_equal(close(intruder), 0);
}

static void threads_that_trade_addresses_never_get_old_pages(void **state)
{
	(void)state;
	restart(REGCACHE_ZE_KEEP_POOLED, 0);
	trade_addresses(&rig, allocate, release);
}

static void bad_arguments_are_refused(void **state)
{
	struct regcache_monitor *monitor = NULL;

	(void)state;
	assert_int_equal(regcache_ze_monitor_open(2, &monitor), -EINVAL);
	assert_int_equal(regcache_ze_monitor_open(0, NULL), -EINVAL);
	assert_null(monitor);
}

static void ids_that_come_back_with_an_address_are_not_trusted(void **state)
{
	char *ptr = allocate(LARGE);

	(void)state;
	assert_true(has_the_pages(&rig, ptr, LARGE));
	replace(ptr, LARGE);
	assert_true(has_the_pages(&rig, ptr, LARGE));
	assert_unkept(&rig, ptr, LARGE);
	assert_int_equal(memory_of(ptr), GPU(0, 0));
}

static void mappings_without_ids_of_their_own_are_not_trusted(void **state)
{
	char *ptr = allocate(LARGE);

	(void)state;
	for (int round = 0; round < 3; round++) {
		assert_true(has_the_pages(&rig, ptr, LARGE));
		release(ptr);
		assert_ptr_equal(map(LARGE, 0), ptr);
	}
	assert_unkept(&rig, ptr, LARGE);
}

static void memory_that_our_context_cannot_see_is_not_kept(void **state)
{
	char *ptr = allocate(LARGE);

	(void)state;
	assert_unkept(&rig, ptr, LARGE);
	assert_int_equal(refused_export(GPU(0, 0), ptr, LARGE), -EFAULT);
}

static void a_driver_that_the_host_starts_later_is_found(void **state)
{
	char *ptr;

	start(0, REGCACHE_WHOLE_ALLOCATIONS);
	assert_unkept(&rig, &ptr, sizeof(ptr));
	assert_int_equal(memory_of(&ptr), REGCACHE_MEMORY_HOST);
	assert_int_equal(standin_ze.inits, 0);
	assert_int_equal(zeInit(STANDIN_ZE_INIT_VPU_ONLY), 0);
	assert_int_equal(memory_of(&ptr), REGCACHE_MEMORY_HOST);

	start_driver();
	ptr = allocate_on(gpus[1], LARGE);
	assert_int_equal(memory_of(ptr), REGCACHE_MEMORY(REGCACHE_MEMORY_ZE, 1 << 16 | 1));
	rig.memory = GPU(1, 1);
	kept_key_of(&rig, ptr, LARGE);
	assert_int_equal(tear_down(state), 0);
}

/* It runs after the stand-in's own handler, from when any call to the stand-in aborts. */
static void use_the_cache_late(void)
{
	assert_int_equal(memory_of(victim), REGCACHE_MEMORY_HOST);
	assert_int_equal(key_of(&rig, victim, LARGE), 2);
}

static void linger(void)
{
	querying = true;
	usleep(50000);
}

static int exit_while_the_driver_is_being_asked(void)
{
	atexit(use_the_cache_late);
	set_up(NULL);
	victim = allocate(LARGE);
	kept_key_of(&rig, victim, LARGE);
	standin_ze.before_query = linger;
	for (int ms = 0; !querying && ms < 60000; ms++)
		usleep(1000);
	return !querying;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static int with_a_current_driver(void)
{
	const struct CMUnitTest tests[] = {
		/* First, while no pool lies between its mappings. */
		TEST(a_hit_checks_only_the_mappings_that_it_asks_for),
		TEST(get_after_reuse_has_the_new_pages),
		TEST(a_held_key_ends_with_its_allocation),
		TEST(freed_memory_goes_with_no_lookup),
		TEST(slices_of_a_whole_allocation_share_a_region),
		TEST(pooled_memory_is_kept_only_on_request),
		TEST(host_and_shared_memory_are_not_kept),
		TEST(a_lost_device_stops_hits_and_is_an_error),
		TEST(a_subdevice_has_its_parents_number),
		TEST(exports_have_the_right_offsets_and_leak_nothing),
		TEST(a_dmabuf_whose_offset_is_unknown_is_refused),
		TEST(an_export_is_not_the_file_that_took_its_number),
		TEST(threads_that_trade_addresses_never_get_old_pages),
		TEST(bad_arguments_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

static int with_odd_ids(void)
{
	const struct CMUnitTest by_address[] = {
		TEST(ids_that_come_back_with_an_address_are_not_trusted),
	};
	const struct CMUnitTest of_mappings[] = {
		TEST(mappings_without_ids_of_their_own_are_not_trusted),
	};

	if (standin_ze.ids == STANDIN_ZE_IDS_ADDRESSES || standin_ze.ids == STANDIN_ZE_IDS_FOREIGN)
		return cmocka_run_group_tests(by_address, NULL, NULL);
	return cmocka_run_group_tests(of_mappings, NULL, NULL);
}

static void a_build_that_leaks_or_races_is_neither_exported_from_nor_polled(void **state)
{
	const bool has_number = standin_ze.version != INTEL_BUILD(0);
	char *first = allocate(LARGE), *second = allocate(LARGE);

	(void)state;
	assert_int_equal(refused_export(rig.memory, first, 8), -ENOTSUP);
	if (has_number)
		kept_key_of(&rig, first, LARGE);
	else
		assert_unkept(&rig, first, LARGE);
	release(first);
	key_of(&rig, second, LARGE); /* a miss polls */
	assert_int_equal(stats_of(rig.cache).invalidations, 0);
	release(second);
}

static int with_an_old_build(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_build_that_leaks_or_races_is_neither_exported_from_nor_polled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

static int with_strict_contexts(void)
{
	const struct CMUnitTest tests[] = { TEST(memory_that_our_context_cannot_see_is_not_kept) };

	standin_ze.strict_contexts = true;
	return cmocka_run_group_tests(tests, NULL, NULL);
}

static int with_a_late_start(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_driver_that_the_host_starts_later_is_found),
	};

	standin_ze.vpu_first = true;
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	bool passed = succeeds_in_child(with_a_current_driver);

	passed &= succeeds_in_child(with_strict_contexts);
	passed &= succeeds_in_child(with_a_late_start);
	passed &= succeeds_in_child(exit_while_the_driver_is_being_asked);
	standin_ze.version = INTEL_BUILD(24595);
	passed &= succeeds_in_child(with_an_old_build);
	standin_ze.version = INTEL_BUILD(0);
	passed &= succeeds_in_child(with_an_old_build);
	standin_ze.version = 0;
	while (standin_ze.ids++ < STANDIN_ZE_IDS_FOREIGN)
		passed &= succeeds_in_child(with_odd_ids);
	return !passed;
}
