/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory whose id does not follow its pages, other kinds and devices, and a driver that fails. */
#include <sys/mman.h>

#include "rig.h"

/* Neither kept nor widened, though the caller says that it is device memory. */
static void assert_untrusted(rgc_cu_ptr ptr)
{
	reopen(REGCACHE_CUDA_KEEP_POOLS, REGCACHE_WHOLE_ALLOCATIONS, 0);
	assert_unkept(ptr + 8 * KIB, 4 * KIB);
	assert_int_equal(registered_len(ptr + 8 * KIB, 4 * KIB), 4 * KIB);
}

static void managed_memory_is_not_kept(void **state)
{
	rgc_cu_ptr managed = 0;

	(void)state;
	assert_int_equal(cu.cuMemAllocManaged(&managed, CHUNK, TEST_CU_ATTACH_GLOBAL), 0);
	assert_untrusted(managed);
	release(managed);
}

static void host_memory_is_not_kept_by_its_id(void **state)
{
	char *registered = map_fenced(CHUNK);
	void *pinned = NULL;

	(void)state;
	assert_untrusted((uintptr_t)registered);
	assert_int_equal(cu.cuMemHostRegister_v2(registered, CHUNK, 0), 0);
	assert_untrusted((uintptr_t)registered);
	assert_int_equal(cu.cuMemHostUnregister(registered), 0);
	unmap_fenced(registered, CHUNK);

	assert_int_equal(cu.cuMemHostAlloc(&pinned, CHUNK, 0), 0);
	assert_untrusted((uintptr_t)pinned);
	assert_int_equal(cu.cuMemFreeHost(pinned), 0);
}

static void mapping_of_host_pages_is_not_kept(void **state)
{
	rgc_cu_ptr base;

	(void)state;
	need_standin();
	base = reserve_chunks(1);
	map_handle(base, create_chunk(TEST_CU_LOCATION_HOST_NUMA, 0));
	assert_untrusted(base);
	unmap_chunks(base, 1);
}

static void registered_host_memory_is_left_to_the_hosts_monitor(void **state)
{
	char *buf;
	uint64_t key;

	(void)state;
	need_standin();
	buf = map_fenced(CHUNK);
	assert_int_equal(cu.cuMemHostRegister_v2(buf, CHUNK, 0), 0);
	assert_int_equal(memory_of((uintptr_t)buf), REGCACHE_MEMORY_HOST);
	key = cycle(cache, buf, CHUNK, 0);
	assert_int_equal(cycle(cache, buf, CHUNK, 0), key);
	assert_ptr_equal(mmap(buf, CHUNK, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 buf);
	assert_int_not_equal(cycle(cache, buf, CHUNK, 0), key);
	assert_int_equal(cu.cuMemHostUnregister(buf), 0);
	unmap_fenced(buf, CHUNK);
}

static void pool_memory_is_not_kept_by_default(void **state)
{
	const rgc_cu_ptr ptr = allocate_async(CHUNK);

	(void)state;
	reopen(0, REGCACHE_WHOLE_ALLOCATIONS, 0);
	assert_int_equal(memory_of(ptr), GPU0);
	assert_unkept(ptr, CHUNK);
	assert_int_equal(registered_len(ptr, 4 * KIB), 4 * KIB);
	release_async(ptr);
}

static void pool_memory_is_kept_on_request_until_it_is_reused(void **state)
{
	rgc_cu_ptr ptr = allocate_async(CHUNK);
	uint64_t key;

	(void)state;
	reopen(REGCACHE_CUDA_KEEP_POOLS, REGCACHE_WHOLE_ALLOCATIONS, 0);
	key = cached_key_of(ptr, 4 * KIB);
	assert_int_equal(key_of(ptr + MIB, MIB), key);
	release_async(ptr);
	ptr = allocate_async(CHUNK);
	assert_int_not_equal(cached_key_of(ptr + MIB, MIB), key);
	release_async(ptr);
}

/* The stand-in aborts if it is asked about the first. */
static void hit_does_not_ask_about_a_neighbour_freed_in_stream_order(void **state)
{
	rgc_cu_ptr first, second;
	uint64_t key;

	(void)state;
	need_standin();
	reopen(REGCACHE_CUDA_KEEP_POOLS, 0, 0);
	first = allocate_async(CHUNK);
	second = allocate_async(CHUNK);
	assert_int_equal(second, first + CHUNK);
	key = cached_key_of(first, 2 * CHUNK);
	release_async(first);
	assert_int_equal(key_of(second, CHUNK), key);
	release_async(second);
}

static void hit_does_not_ask_about_the_freed_start_of_its_chunk(void **state)
{
	rgc_cu_ptr whole, first, second;
	uint64_t key;

	(void)state;
	need_standin();
	reopen(REGCACHE_CUDA_KEEP_POOLS, 0, 0);
	whole = allocate_async(2 * CHUNK);
	key = cached_key_of(whole, 2 * CHUNK);
	release_async(whole);
	first = allocate_async(CHUNK);
	second = allocate_async(CHUNK);
	assert_int_equal(second, whole + CHUNK);
	release_async(first);
	assert_int_not_equal(key_of(second, CHUNK), key);
	release_async(second);
}

static void graph_memory_is_never_kept(void **state)
{
	rgc_cu_ptr ptr;

	(void)state;
	need_standin();
	cu.standin_cuda_set(STANDIN_CUDA_GRAPH_MEMORY, 1);
	ptr = allocate_async(CHUNK);
	assert_untrusted(ptr);
	release_async(ptr);
}

static void kinds_and_devices_are_kept_apart(void **state)
{
	const uint32_t gpu1 = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 1);
	const uint32_t rocm = REGCACHE_MEMORY(REGCACHE_MEMORY_ROCM, 0);
	rgc_cu_ptr ptr = allocate(CHUNK);
	uint64_t key = key_of(ptr, CHUNK), other;

	(void)state;
	assert_int_equal(key_in(gpu1, ptr, CHUNK, REGCACHE_GET_FIND), 0);
	assert_int_equal(key_in(rocm, ptr, CHUNK, REGCACHE_GET_FIND), 0);
	assert_int_equal(key_in(REGCACHE_MEMORY_HOST, ptr, CHUNK, REGCACHE_GET_FIND), 0);

	other = key_in(gpu1, ptr, CHUNK, 0);
	assert_int_not_equal(other, key);
	assert_int_equal(key_in(gpu1, ptr, CHUNK, 0), other);
	assert_int_equal(key_of(ptr, CHUNK), key);
	release(ptr);
}

static void each_kind_is_kept_by_its_own_monitor(void **state)
{
	const uint32_t rocm = REGCACHE_MEMORY(REGCACHE_MEMORY_ROCM, 0);
	rgc_cu_ptr ptr = allocate(CHUNK);
	uint64_t key = key_of(ptr, CHUNK), other = key_in(rocm, ptr, CHUNK, 0);
	struct regcache_monitor *manual;

	(void)state;
	assert_int_not_equal(key_in(rocm, ptr, CHUNK, 0), other);
	assert_int_equal(stats_of(cache).unwatched_no_monitor, 2);

	assert_int_equal(regcache_monitor_open("manual", &manual), 0);
	assert_int_equal(regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, manual), -EEXIST);
	assert_int_equal(regcache_monitor_attach(cache, REGCACHE_MEMORY_ROCM, manual), 0);
	other = key_in(rocm, ptr, CHUNK, 0);
	assert_int_equal(key_in(rocm, ptr, CHUNK, 0), other);
	regcache_monitor_notify(manual, ptr, CHUNK);
	assert_int_not_equal(key_in(rocm, ptr, CHUNK, 0), other);
	assert_int_equal(key_of(ptr, CHUNK), key);

	release(ptr);
	reopen(0, 0, 0);
	assert_int_equal(regcache_monitor_close(manual), 0);
}

static void memory_of_names_the_device(void **state)
{
	void *pinned = NULL;
	int devices = 0;

	(void)state;
	assert_int_equal(cu.cuDeviceGetCount(&devices), 0);
	for (int device = 0; device < devices && device < 2; device++) {
		void *its_context;
		rgc_cu_ptr ptr;

		assert_int_equal(cu.cuDevicePrimaryCtxRetain(&its_context, device), 0);
		assert_int_equal(cu.cuCtxSetCurrent(its_context), 0);
		ptr = allocate(CHUNK);
		assert_int_equal(memory_of(ptr + 1), REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, device));
		release(ptr);
		assert_int_equal(cu.cuCtxSetCurrent(context), 0);
		assert_int_equal(cu.cuDevicePrimaryCtxRelease_v2(device), 0);
	}
	assert_int_equal(cu.cuMemAllocHost_v2(&pinned, CHUNK), 0);
	assert_int_equal(memory_of((uintptr_t)pinned), REGCACHE_MEMORY_HOST);
	assert_int_equal(cu.cuMemFreeHost(pinned), 0);
	assert_int_equal(memory_of((uintptr_t)&devices), REGCACHE_MEMORY_HOST);
}

static void host_memory_never_asks_the_driver(void **state)
{
	unsigned long before;
	uint64_t key;
	char *buf;

	(void)state;
	need_standin();
	reopen(0, REGCACHE_WHOLE_ALLOCATIONS, 0);
	buf = map_fenced(page_size());
	before = cu.standin_cuda_all_calls();
	key = cycle(cache, buf, page_size(), 0);
	assert_int_equal(cycle(cache, buf, page_size(), 0), key);
	assert_int_equal(cu.standin_cuda_all_calls(), before);
	unmap_fenced(buf, page_size());
}

static void driver_that_has_shut_down_is_no_error(void **state)
{
	rgc_cu_ptr ptr;
	uint64_t key;

	(void)state;
	need_standin();
	reopen(0, REGCACHE_WHOLE_ALLOCATIONS, 0);
	ptr = allocate(CHUNK);
	key = cached_key_of(ptr, CHUNK);
	cu.standin_cuda_set(STANDIN_CUDA_SHUT_DOWN, 1);
	assert_int_equal(memory_of(ptr), REGCACHE_MEMORY_HOST);
	assert_int_equal(memory_of((uintptr_t)&key), REGCACHE_MEMORY_HOST);
	assert_int_equal(regcache_cuda_sync_memops((void *)(uintptr_t)ptr, CHUNK), 0);
	assert_int_not_equal(key_of(ptr, CHUNK), key);
	reopen(0, 0, 0);
	cu.standin_cuda_set(STANDIN_CUDA_SHUT_DOWN, 0);
	release(ptr);
}

static void failing_driver_stops_hits_until_it_recovers(void **state)
{
	uint32_t memory;
	rgc_cu_ptr ptr;
	uint64_t key;

	(void)state;
	need_standin();
	ptr = allocate(CHUNK);
	key = cached_key_of(ptr, CHUNK);
	cu.standin_cuda_set(STANDIN_CUDA_FAIL_QUERIES, RGC_CU_OPERATING_SYSTEM);
	assert_int_equal(regcache_cuda_memory_of((void *)(uintptr_t)ptr, &memory), -EIO);
	assert_int_equal(regcache_cuda_sync_memops((void *)(uintptr_t)ptr, CHUNK), -EIO);
	assert_int_not_equal(key_of(ptr, CHUNK), key);
	assert_unkept(ptr, CHUNK);
	cu.standin_cuda_set(STANDIN_CUDA_FAIL_QUERIES, 0);
	cached_key_of(ptr, CHUNK);
	release(ptr);
}

static void bad_arguments_are_refused(void **state)
{
	struct regcache_monitor *other = NULL;

	(void)state;
	assert_int_equal(regcache_cuda_monitor_open(1U << 9, &other), -EINVAL);
	assert_int_equal(regcache_cuda_monitor_open(0, NULL), -EINVAL);
	assert_int_equal(regcache_cuda_memory_of(&other, NULL), -EINVAL);
	assert_int_equal(regcache_cuda_sync_memops(&other, 0), -EINVAL);
	assert_int_equal(regcache_cuda_sync_memops(&other, SIZE_MAX), -EINVAL);
	assert_int_equal(regcache_cuda_sync_memops(&other, 1), -EFAULT);
	assert_null(other);
}

int test_kinds(void)
{
	const struct CMUnitTest tests[] = {
		TEST(managed_memory_is_not_kept),
		TEST(host_memory_is_not_kept_by_its_id),
		TEST(mapping_of_host_pages_is_not_kept),
		TEST(registered_host_memory_is_left_to_the_hosts_monitor),
		TEST(pool_memory_is_not_kept_by_default),
		TEST(pool_memory_is_kept_on_request_until_it_is_reused),
		TEST(hit_does_not_ask_about_a_neighbour_freed_in_stream_order),
		TEST(hit_does_not_ask_about_the_freed_start_of_its_chunk),
		TEST(graph_memory_is_never_kept),
		TEST(kinds_and_devices_are_kept_apart),
		TEST(each_kind_is_kept_by_its_own_monitor),
		TEST(memory_of_names_the_device),
		TEST(host_memory_never_asks_the_driver),
		TEST(driver_that_has_shut_down_is_no_error),
		TEST(failing_driver_stops_hits_until_it_recovers),
		TEST(bad_arguments_are_refused),
	};

	return cmocka_run_group_tests_name("kinds", tests, NULL, NULL);
}
