/* SPDX-License-Identifier: BSD-2-Clause */
/* SYNC_MEMOPS: on an allocation, or on the right contexts. */
#include "rig.h"

static bool allocation_syncs(rgc_cu_ptr ptr)
{
	unsigned value = 0;

	assert_int_equal(cu.cuPointerGetAttribute(&value, RGC_CU_SYNC_MEMOPS, ptr), 0);
	return value;
}

/* Every context here starts with another flag, which must stay. */
static bool context_syncs(void *which)
{
	unsigned flags;

	assert_int_equal(cu.cuCtxPushCurrent_v2(which), 0);
	flags = context_flags();
	assert_int_equal(cu.cuCtxPopCurrent_v2(&which), 0);
	assert_true(flags & TEST_CU_CTX_BLOCKING_SYNC);
	return flags & RGC_CU_CTX_SYNC_MEMOPS;
}

static void *current_context(void)
{
	void *current = NULL;

	assert_int_equal(cu.cuCtxGetCurrent(&current), 0);
	return current;
}

static void need_context_flag(void)
{
	if (!cu.cuCtxSetFlags)
		skip_because("this driver is older than 12.1");
}

static void allocation_is_set_and_its_context_is_not(void **state)
{
	const rgc_cu_ptr ptr = allocate(4 * MIB);

	(void)state;
	need_context_flag();
	cached_key_of(ptr + MIB, MIB);
	assert_true(allocation_syncs(ptr));
	assert_false(context_syncs(context));
	release(ptr);
}

static void nothing_is_set_if_the_host_declines(void **state)
{
	const rgc_cu_ptr ptr = allocate(4 * MIB), base = map_chunks(1);

	(void)state;
	need_context_flag();
	reopen(REGCACHE_CUDA_NO_SYNC_MEMOPS, 0, 0);
	cached_key_of(ptr, MIB);
	cached_key_of(base, MIB);
	assert_false(allocation_syncs(ptr));
	assert_false(context_syncs(context));
	release(ptr);
	unmap_chunks(base, 1);
}

static void mapping_sets_the_callers_context_and_the_primary_one(void **state)
{
	const rgc_cu_ptr base = map_chunks(2);
	void *own;

	(void)state;
	need_context_flag();
	assert_int_equal(cu.cuCtxCreate_v2(&own, TEST_CU_CTX_BLOCKING_SYNC, 0), 0);
	cached_key_of(base, 2 * CHUNK);
	assert_ptr_equal(current_context(), own);
	assert_true(context_syncs(own));
	assert_true(context_syncs(context));
	assert_int_equal(cu.cuCtxDestroy_v2(own), 0);
	unmap_chunks(base, 2);
}

static void context_that_refuses_the_flag_is_an_error(void **state)
{
	rgc_cu_ptr base;

	(void)state;
	need_standin();
	need_context_flag();
	base = map_chunks(1);
	cu.standin_cuda_set(STANDIN_CUDA_FIXED_FLAGS, 1);
	assert_int_equal(regcache_cuda_sync_memops((void *)(uintptr_t)base, CHUNK), -EIO);
	unmap_chunks(base, 1);
}

static void thread_without_a_context_sets_the_primary_one(void **state)
{
	const rgc_cu_ptr base = map_chunks(1);

	(void)state;
	need_context_flag();
	assert_int_equal(cu.cuCtxSetCurrent(NULL), 0);
	cached_key_of(base, CHUNK);
	assert_null(current_context());
	assert_true(context_syncs(context));
	assert_int_equal(cu.cuCtxSetCurrent(context), 0);
	unmap_chunks(base, 1);
}

static bool primary_is_active(int device)
{
	unsigned flags;
	int active = 0;

	assert_int_equal(cu.cuDevicePrimaryCtxGetState(device, &flags, &active), 0);
	return active;
}

static void borrowed_primary_context_is_given_back(void **state)
{
	rgc_cu_ptr base;
	void *primary;

	(void)state;
	need_standin();
	assert_int_equal(cu.cuDevicePrimaryCtxRetain(&primary, 1), 0);
	base = reserve_chunks(1);
	map_handle(base, create_chunk(RGC_CU_LOCATION_DEVICE, 1));
	assert_int_not_equal(key_in(memory_of(base), base, CHUNK, 0), 0);
	assert_int_equal(cu.cuCtxSetCurrent(primary), 0);
	assert_int_equal(context_flags(), RGC_CU_CTX_SYNC_MEMOPS);
	assert_int_equal(cu.cuCtxSetCurrent(context), 0);
	assert_int_equal(cu.cuDevicePrimaryCtxRelease_v2(1), 0);
	assert_false(primary_is_active(1));
	unmap_chunks(base, 1);
}

static void no_context_is_made_and_a_later_hit_sets_the_hosts_own(void **state)
{
	const uint32_t gpu1 = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 1);
	unsigned long made, calls;
	rgc_cu_ptr base;
	uint64_t key;
	void *own;

	(void)state;
	need_standin();
	assert_int_equal(cu.cuCtxSetCurrent(NULL), 0);
	assert_int_equal(cu.cuCtxCreate_v2(&own, TEST_CU_CTX_BLOCKING_SYNC, 1), 0);
	base = reserve_chunks(1);
	map_handle(base, create_chunk(RGC_CU_LOCATION_DEVICE, 1));
	made = cu.standin_cuda_contexts_made();

	assert_int_equal(cu.cuCtxSetCurrent(NULL), 0);
	assert_int_equal(regcache_cuda_sync_memops((void *)(uintptr_t)base, CHUNK), -EAGAIN);
	key = key_in(gpu1, base, CHUNK, 0);
	assert_int_equal(key_in(gpu1, base, CHUNK, 0), key);
	assert_int_equal(cu.standin_cuda_contexts_made(), made);
	assert_false(context_syncs(own));

	assert_int_equal(cu.cuCtxSetCurrent(own), 0);
	assert_int_equal(key_in(gpu1, base, CHUNK, 0), key);
	assert_true(context_syncs(own));
	calls = cu.standin_cuda_calls();
	assert_int_equal(key_in(gpu1, base, CHUNK, 0), key);
	assert_in_range(cu.standin_cuda_calls() - calls, 1, 2);

	assert_int_equal(cu.cuCtxDestroy_v2(own), 0);
	unmap_chunks(base, 1);
}

static void pool_memory_is_set_though_it_is_not_kept(void **state)
{
	const rgc_cu_ptr ptr = allocate_async(CHUNK);

	(void)state;
	need_context_flag();
	assert_unkept(ptr, CHUNK);
	assert_true(context_syncs(context) || allocation_syncs(ptr));
	release_async(ptr);
}

static void call_sets_every_allocation_in_its_range(void **state)
{
	rgc_cu_ptr ptrs[3];

	(void)state;
	need_standin();
	for (size_t i = 0; i < COUNT(ptrs); i++) {
		ptrs[i] = allocate(CHUNK);
		assert_int_equal(ptrs[i], ptrs[0] + i * CHUNK);
	}
	assert_int_equal(regcache_cuda_sync_memops((void *)(uintptr_t)(ptrs[1] - 1), CHUNK + 1), 0);
	for (size_t i = 0; i < COUNT(ptrs); i++) {
		assert_int_equal(allocation_syncs(ptrs[i]), i < 2);
		release(ptrs[i]);
	}
}

int test_memops(void)
{
	const struct CMUnitTest tests[] = {
		TEST(allocation_is_set_and_its_context_is_not),
		TEST(nothing_is_set_if_the_host_declines),
		TEST(mapping_sets_the_callers_context_and_the_primary_one),
		TEST(context_that_refuses_the_flag_is_an_error),
		TEST(thread_without_a_context_sets_the_primary_one),
		TEST(borrowed_primary_context_is_given_back),
		TEST(no_context_is_made_and_a_later_hit_sets_the_hosts_own),
		TEST(pool_memory_is_set_though_it_is_not_kept),
		TEST(call_sets_every_allocation_in_its_range),
	};

	return cmocka_run_group_tests_name("memops", tests, NULL, NULL);
}
