/* SPDX-License-Identifier: BSD-2-Clause */
/* The ROCm monitor and its exports, on the stand-in runtime. */
#include <errno.h>
#include <pthread.h>

#include <regcache/rocm.h>

#include "copy.h"
#include "hsa_api.h"
#include "rig.h"

#define LARGE (4 * MIB)
#define GPU(number) REGCACHE_MEMORY(REGCACHE_MEMORY_ROCM, number)
#define FIRST_GPU (STANDIN_HSA_GPU_POOL(0).handle)

static struct rig rig, other;
static size_t descriptors;
/* For the hooks */
static char *victim, *successors[2];

static char *allocate_in(struct standin_hsa_pool pool, size_t len)
{
	void *ptr = NULL;

	assert_int_equal(hsa_amd_memory_pool_allocate(pool, len, 0, &ptr), 0);
	return ptr;
}

static void *allocate(size_t len)
{
	return allocate_in(STANDIN_HSA_GPU_POOL(0), len);
}

static void release(void *ptr)
{
	assert_int_equal(hsa_amd_memory_pool_free(ptr), 0);
}

static void replace(void *ptr, size_t len)
{
	release(ptr);
	assert_ptr_equal(allocate(len), ptr);
}

static void start(struct rig *which, uint32_t flags)
{
	which->memory = GPU(0);
	assert_int_equal(regcache_rocm_monitor_open(0, &which->monitor), 0);
	rig_open(which, flags);
}

static void stop(struct rig *which)
{
	rig_close(which);
	assert_int_equal(regcache_monitor_close(which->monitor), 0);
}

static void flush(struct rig *which)
{
	assert_true(regcache_flush(which->cache, REGCACHE_FLUSH_IDLE) >= 0);
}

static int set_up(void **state)
{
	(void)state;
	start(&rig, 0);
	descriptors = count_descriptors();
	return (int)hsa_init();
}

/* The host's shutdown is the last, and frees what the test has left. */
static int tear_down(void **state)
{
	(void)state;
	flush(&rig);
	assert_int_equal(standin_hsa.callbacks, 0);
	assert_int_equal(standin_hsa.exports, 0);
	assert_int_equal(standin_hsa.references, 1);
	assert_int_equal(hsa_shut_down(), 0);
	assert_int_equal(count_descriptors(), descriptors);
	stop(&rig);
	return 0;
}

static void a_hit_asks_the_runtime_nothing(void **state)
{
	char *ptr = allocate(LARGE);
	uint64_t key = key_of(&rig, ptr, LARGE);
	long queries = standin_hsa.queries;

	(void)state;
	assert_int_equal(key_of(&rig, ptr + MIB, 100), key);
	assert_true(has_the_pages(&rig, ptr + MIB, 100));
	assert_int_equal(standin_hsa.queries, queries);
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
}

static void freed_memory_goes_with_no_lookup(void **state)
{
	char *ptr = allocate(LARGE), *stays = allocate(LARGE);
	uint64_t key = key_of(&rig, stays, LARGE);

	(void)state;
	key_of(&rig, ptr + MIB, MIB);
	release(ptr);
	await_deregs(&rig, 1);
	assert_int_equal(key_of(&rig, stays, LARGE), key);
}

static void a_held_key_ends_with_its_allocation(void **state)
{
	const struct regcache_region *held, *found;
	char *ptr = allocate(LARGE);

	(void)state;
	assert_int_equal(rig_get(&rig, ptr, LARGE, &held), 0);
	assert_int_equal(regcache_check(rig.cache, held), 0);
	replace(ptr, LARGE);
	assert_int_equal(regcache_check(rig.cache, held), -ESTALE);
	assert_int_equal(regcache_get_key(rig.cache, held->rkey, held->iova, 1, 0, &found),
			 -ENOENT);
	regcache_put(rig.cache, held);
}

static void a_late_unwatch_leaves_the_next_allocations_callback(void **state)
{
	const struct regcache_region *held;
	char *ptr = allocate(LARGE);

	(void)state;
	assert_int_equal(rig_get(&rig, ptr, LARGE, &held), 0);
	replace(ptr, LARGE);
	kept_key_of(&rig, ptr, LARGE);
	assert_int_equal(regcache_retire(rig.cache, held), 0);
	replace(ptr, LARGE);
	assert_true(has_the_pages(&rig, ptr, LARGE));
}

static void many_watches_share_a_callback_until_the_last_ends(void **state)
{
	const struct regcache_region *slice;
	char *ptr = allocate(LARGE);

	(void)state;
	for (size_t i = 0; i < 100; i++)
		key_of(&rig, ptr + i * 8 * KIB, 100);
	assert_int_equal(standin_hsa.callbacks, 1);
	assert_int_equal(rig_get(&rig, ptr, 100, &slice), 0);
	assert_int_equal(regcache_retire(rig.cache, slice), 0);
	replace(ptr, LARGE);
	assert_true(has_the_pages(&rig, ptr + 8 * KIB, 100));
}

static void check_that_the_other_cache_is_independent(char *ptr)
{
	kept_key_of(&rig, ptr, LARGE);
	kept_key_of(&other, ptr, LARGE);
	replace(ptr, LARGE);
	assert_true(has_the_pages(&rig, ptr, LARGE));
	assert_true(has_the_pages(&other, ptr, LARGE));
	flush(&rig);
	replace(ptr, LARGE);
	assert_true(has_the_pages(&other, ptr, LARGE));
}

static void caches_and_monitors_do_not_drop_each_others_callback(void **state)
{
	char *ptr = allocate(LARGE);

	(void)state;
	other.monitor = rig.monitor;
	other.memory = rig.memory;
	rig_open(&other, 0);
	check_that_the_other_cache_is_independent(ptr);
	rig_close(&other);
	start(&other, 0);
	check_that_the_other_cache_is_independent(ptr);
	stop(&other);
}

static void copies_of_the_library_do_not_drop_each_others_callback(void **state)
{
	char *ptr = allocate(LARGE);
	uint64_t key;

	(void)state;
	assert_int_equal(copy_open(), 0);
	key = copy_key_of(ptr, LARGE);
	kept_key_of(&rig, ptr, LARGE);
	assert_int_equal(standin_hsa.callbacks, 2);
	flush(&rig);
	assert_int_equal(copy_key_of(ptr, LARGE), key);
	replace(ptr, LARGE);
	assert_true(copy_key_of(ptr, LARGE) > key);
	assert_int_equal(copy_close(), 0);
}

static void stop_the_other(void)
{
	stop(&other);
}

static void a_callback_may_come_after_the_monitor_has_closed(void **state)
{
	char *ptr = allocate(LARGE);

	(void)state;
	start(&other, 0);
	kept_key_of(&other, ptr, LARGE);
	standin_hsa.before_callbacks = stop_the_other;
	replace(ptr, LARGE);
	assert_int_equal(other.deregs, 1);
	kept_key_of(&rig, ptr, LARGE);
}

static void get_the_victim(void)
{
	key_of(&rig, victim + MIB, MIB);
}

static void a_get_during_a_free_is_not_kept(void **state)
{
	(void)state;
	victim = allocate(LARGE);
	kept_key_of(&rig, victim, 100);
	standin_hsa.before_callbacks = get_the_victim;
	replace(victim, LARGE);
	assert_true(has_the_pages(&rig, victim + MIB, MIB));
}

static void replace_the_victim(void)
{
	replace(victim, LARGE);
}

static void a_free_during_a_registration_leaves_it_unkept(void **state)
{
	(void)state;
	victim = allocate(LARGE);
	rig.during_reg = replace_the_victim;
	key_of(&rig, victim, LARGE);
	assert_true(has_the_pages(&rig, victim, LARGE));
}

static void split_the_victim(void)
{
	release(victim);
	successors[0] = allocate(LARGE / 2);
	successors[1] = allocate(LARGE / 2);
}

static void a_callback_that_lands_on_a_successor_is_not_trusted(void **state)
{
	(void)state;
	victim = allocate(LARGE);
	standin_hsa.before_register = split_the_victim;
	key_of(&rig, victim + LARGE / 2, MIB);
	assert_ptr_equal(successors[1], victim + LARGE / 2);
	replace(successors[1], LARGE / 2);
	assert_true(has_the_pages(&rig, successors[1], MIB));
	kept_key_of(&rig, successors[1], MIB);
}

static void a_range_ends_with_any_of_its_allocations(void **state)
{
	char *parts[] = { allocate(LARGE), allocate(LARGE), allocate(LARGE) };
	char *start = parts[1] - 1;
	uint64_t key = kept_key_of(&rig, start, LARGE + 2);

	(void)state;
	for (size_t i = 0; i < COUNT(parts); i++) {
		replace(parts[i], LARGE);
		assert_true(kept_key_of(&rig, start, LARGE + 2) > key);
		key = rig.regs;
	}
	release(parts[1]);
	assert_unkept(&rig, start, LARGE + 2);
}

static void small_allocations_in_one_block_are_told_apart(void **state)
{
	char *first = allocate(100), *second = allocate(100);
	uint64_t keys[] = { kept_key_of(&rig, first, 100), kept_key_of(&rig, second, 100) };

	(void)state;
	replace(second, 100);
	assert_int_equal(key_of(&rig, first, 100), keys[0]);
	assert_int_not_equal(key_of(&rig, second, 100), keys[1]);
	assert_true(has_the_pages(&rig, second + 8, 8));
}

static void memory_whose_end_is_not_reported_is_not_kept(void **state)
{
	static const uint32_t types[] = { RGC_HSA_POINTER_UNKNOWN, RGC_HSA_POINTER_ALLOCATED,
					  RGC_HSA_POINTER_GRAPHICS, RGC_HSA_POINTER_IPC };
	static char host[100];
	void *locked;

	(void)state;
	for (size_t i = 0; i < COUNT(types); i++)
		assert_unkept(&rig, standin_hsa_import(LARGE, types[i], FIRST_GPU), LARGE);
	assert_unkept(&rig, allocate_in(STANDIN_HSA_HOST_POOL, LARGE), LARGE);
	assert_unkept(&rig, host, sizeof(host));
	assert_int_equal(hsa_amd_memory_lock(host, sizeof(host), NULL, 0, &locked), 0);
	assert_unkept(&rig, locked, sizeof(host));
}

static void a_restart_of_the_runtime_gives_no_old_pages(void **state)
{
	char *ptr = allocate(LARGE);

	(void)state;
	kept_key_of(&rig, ptr, LARGE);
	assert_int_equal(hsa_shut_down(), 0);
	assert_int_equal(hsa_init(), 0);
	assert_true(has_the_pages(&rig, allocate(LARGE), LARGE));

	assert_int_equal(hsa_shut_down(), 0);
	flush(&rig);
	assert_int_equal(standin_hsa.references, 0);
	assert_int_equal(hsa_init(), 0);
	assert_ptr_equal(allocate(LARGE), ptr);
	assert_true(has_the_pages(&rig, ptr, LARGE));
	replace(ptr, LARGE);
	assert_true(has_the_pages(&rig, ptr, LARGE));
}

static void a_runtime_that_is_down_is_not_started(void **state)
{
	char *ptr = allocate(LARGE);
	long starts = standin_hsa.starts;

	(void)state;
	assert_int_equal(hsa_shut_down(), 0);
	start(&other, REGCACHE_WHOLE_ALLOCATIONS);
	assert_unkept(&other, ptr, LARGE);
	assert_int_equal(memory_of(ptr), REGCACHE_MEMORY_HOST);
	assert_int_equal(refused_export(GPU(0), ptr, LARGE), -EFAULT);
	stop(&other);
	assert_int_equal(standin_hsa.starts, starts);
	assert_int_equal(hsa_init(), 0);
}

static void slices_of_a_whole_allocation_share_a_region(void **state)
{
	char *before = allocate(LARGE), *ptr = allocate(LARGE - 100);
	const struct regcache_region *region;

	(void)state;
	start(&other, REGCACHE_WHOLE_ALLOCATIONS);
	for (size_t i = 1; i <= 1000; i++)
		assert_true(has_the_pages(&other, ptr + i * 4 * KIB, 64));
	assert_int_equal(rig_get(&other, ptr, 1, &region), 0);
	assert_int_equal(region->addr, (uintptr_t)ptr);
	assert_int_equal(region->len, LARGE - 100);
	regcache_put(other.cache, region);
	assert_int_equal(other.regs, 1);
	assert_int_equal(kept_key_of(&other, before, 1), 2);
	stop(&other);
}

static void memory_of_numbers_the_gpus(void **state)
{
	static char host[100];
	void *locked;

	(void)state;
	assert_int_equal(memory_of(allocate_in(STANDIN_HSA_GPU_POOL(0), 100) + 99), GPU(0));
	assert_int_equal(memory_of(allocate_in(STANDIN_HSA_GPU_POOL(1), LARGE) + MIB), GPU(1));
	assert_int_equal(memory_of(standin_hsa_import(LARGE, RGC_HSA_POINTER_IPC,
						      STANDIN_HSA_GPU_POOL(1).handle)),
			 GPU(1));
	assert_int_equal(memory_of(standin_hsa_import(LARGE, RGC_HSA_POINTER_IPC, 0)), GPU(0));
	assert_int_equal(memory_of(allocate_in(STANDIN_HSA_HOST_POOL, 100)), REGCACHE_MEMORY_HOST);
	assert_int_equal(hsa_amd_memory_lock(host, sizeof(host), NULL, 0, &locked), 0);
	assert_int_equal(memory_of(locked), REGCACHE_MEMORY_HOST);
	assert_int_equal(memory_of(&locked), REGCACHE_MEMORY_HOST);
	assert_int_equal(memory_of(NULL), REGCACHE_MEMORY_HOST);
}

static void exports_have_the_right_offsets(void **state)
{
	char *large = allocate(LARGE), *first = allocate(100), *second = allocate(5000);

	(void)state;
	assert_int_equal(checked_export(GPU(0), large, LARGE), 0);
	assert_int_equal(checked_export(GPU(0), large + MIB + 3, 100), MIB + 3);
	assert_int_equal(checked_export(GPU(0), second + 9, 4000), second + 9 - first);
}

static void what_has_no_dmabuf_is_refused(void **state)
{
	char *first = allocate(LARGE), *last = allocate(LARGE);

	(void)state;
	assert_int_equal(refused_export(GPU(0), first, LARGE + 1), -ENOTSUP);
	assert_int_equal(refused_export(GPU(0), last, LARGE + 1), -EFAULT);
	assert_int_equal(refused_export(GPU(0), &first, 8), -EFAULT);
	assert_int_equal(refused_export(GPU(0), allocate_in(STANDIN_HSA_HOST_POOL, 8), 8),
			 -ENOTSUP);
	assert_int_equal(
		refused_export(GPU(0), standin_hsa_import(8, RGC_HSA_POINTER_IPC, FIRST_GPU), 8),
		-ENOTSUP);
	standin_hsa.no_dmabufs = true;
	assert_int_equal(refused_export(GPU(0), first, LARGE), -ENOTSUP);
	standin_hsa.no_dmabufs = false;
}

static void threads_that_trade_addresses_never_get_old_pages(void **state)
{
	(void)state;
	trade_addresses(&rig, allocate, release);
}

/* Gets memory that another thread keeps freeing, in a cache and a monitor that keep closing. */
static void *meddle(void *done)
{
	while (!*(atomic_bool *)done) {
		start(&other, 0);
		for (size_t i = 0; i < 50; i++) {
			key_of(&other, victim + i % 4 * MIB, MIB);
			key_of(&rig, victim, LARGE);
		}
		stop(&other);
	}
	return NULL;
}

static void watches_that_race_with_frees_leave_nothing_stale(void **state)
{
	atomic_bool done = false;
	pthread_t thread;
	int stale = 0;

	(void)state;
	victim = allocate(LARGE);
	assert_int_equal(pthread_create(&thread, NULL, meddle, &done), 0);
	for (int round = 0; round < 1000; round++) {
		replace(victim, LARGE);
		stale += !has_the_pages(&rig, victim, LARGE);
	}
	done = true;
	pthread_join(thread, NULL);
	assert_int_equal(stale, 0);
	kept_key_of(&rig, victim, LARGE);
}

static void bad_arguments_are_refused(void **state)
{
	struct regcache_monitor *monitor = NULL;

	(void)state;
	assert_int_equal(regcache_rocm_monitor_open(1, &monitor), -EINVAL);
	assert_int_equal(regcache_rocm_monitor_open(0, NULL), -EINVAL);
	assert_null(monitor);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(a_hit_asks_the_runtime_nothing),
		TEST(get_after_reuse_has_the_new_pages),
		TEST(freed_memory_goes_with_no_lookup),
		TEST(a_held_key_ends_with_its_allocation),
		TEST(a_late_unwatch_leaves_the_next_allocations_callback),
		TEST(many_watches_share_a_callback_until_the_last_ends),
		TEST(caches_and_monitors_do_not_drop_each_others_callback),
		TEST(copies_of_the_library_do_not_drop_each_others_callback),
		TEST(a_callback_may_come_after_the_monitor_has_closed),
		TEST(a_get_during_a_free_is_not_kept),
		TEST(a_free_during_a_registration_leaves_it_unkept),
		TEST(a_callback_that_lands_on_a_successor_is_not_trusted),
		TEST(a_range_ends_with_any_of_its_allocations),
		TEST(small_allocations_in_one_block_are_told_apart),
		TEST(memory_whose_end_is_not_reported_is_not_kept),
		TEST(a_restart_of_the_runtime_gives_no_old_pages),
		TEST(a_runtime_that_is_down_is_not_started),
		TEST(slices_of_a_whole_allocation_share_a_region),
		TEST(memory_of_numbers_the_gpus),
		TEST(exports_have_the_right_offsets),
		TEST(what_has_no_dmabuf_is_refused),
		TEST(threads_that_trade_addresses_never_get_old_pages),
		TEST(watches_that_race_with_frees_leave_nothing_stale),
		TEST(bad_arguments_are_refused),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
