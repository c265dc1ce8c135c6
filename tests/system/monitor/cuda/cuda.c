/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The CUDA monitor, on whichever libcuda.so.1 the loader finds: the stand-in, or a real driver.
 * The backend gives each registration a new key, so an old key is a stale hit.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include <regcache/cuda.h>

#include "api.h"
#include "support.h"

#define CHUNK (2 * MIB)
#define CHUNKS 5
#define GPU0 REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0)
#define EXIT_SKIP 77

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE(ours, name, parameters) static int(*name) parameters;
CU_CALLS(DECLARE)

static void *library, *context;
static struct counter counter;
static struct regcache_monitor *monitor;
static struct regcache *cache;

static void open_cache(uint32_t monitor_flags)
{
	struct regcache_backend backend = counting_backend(&counter);

	assert_int_equal(regcache_cuda_monitor_open(monitor_flags, &monitor), 0);
	assert_int_equal(regcache_open(&backend, NULL, &cache), 0);
	assert_int_equal(regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, monitor), 0);
}

static int set_up(void **state)
{
	(void)state;
	assert_int_equal(cuCtxSetCurrent(context), 0);
	open_cache(0);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	assert_int_equal(regcache_monitor_close(monitor), -EBUSY);
	assert_int_equal(regcache_close(cache), 0);
	assert_int_equal(regcache_monitor_close(monitor), 0);
	assert_int_equal(counter.regs, counter.deregs);
	return 0;
}

static int get(rgc_cu_ptr ptr, size_t len, uint32_t memory, uint32_t flags,
	       const struct regcache_region **region)
{
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = ptr,
		.len = len,
		.access = REGCACHE_REMOTE_READ,
		.flags = flags,
		.memory = memory,
	};

	return regcache_get_ex(cache, &req, region);
}

/* A get and a put. Returns the key, or 0 if the get failed. */
static uint64_t key_in(uint32_t memory, rgc_cu_ptr ptr, size_t len, uint32_t flags)
{
	const struct regcache_region *region;
	uint64_t key;

	if (get(ptr, len, memory, flags, &region))
		return 0;
	key = region->rkey;
	regcache_put(cache, region);
	return key;
}

static uint64_t key_of(rgc_cu_ptr ptr, size_t len)
{
	uint64_t key = key_in(GPU0, ptr, len, 0);

	assert_int_not_equal(key, 0);
	return key;
}

/* Also shows that the range is kept. */
static uint64_t cached_key_of(rgc_cu_ptr ptr, size_t len)
{
	uint64_t key = key_of(ptr, len);

	assert_int_equal(key_of(ptr, len), key);
	return key;
}

static void assert_unkept(rgc_cu_ptr ptr, size_t len)
{
	uint64_t before = stats_of(cache).unwatched, key = key_of(ptr, len);

	assert_int_not_equal(key_of(ptr, len), key);
	assert_int_equal(stats_of(cache).unwatched - before, 2);
}

static rgc_cu_ptr allocate(size_t len)
{
	rgc_cu_ptr ptr = 0;

	assert_int_equal(cuMemAlloc_v2(&ptr, len), 0);
	return ptr;
}

static void release(rgc_cu_ptr ptr)
{
	assert_int_equal(cuMemFree_v2(ptr), 0);
}

static void reallocate_in_place(rgc_cu_ptr ptr, size_t len)
{
	rgc_cu_ptr again;

	release(ptr);
	again = allocate(len);
	if (again != ptr) {
		release(again);
		skip_because("this driver did not reuse the address");
	}
}

static void map_chunk(rgc_cu_ptr ptr)
{
	struct rgc_cu_allocation_properties properties = { .type = 1, .location_type = 1 };
	unsigned long long handle;

	assert_int_equal(cuMemCreate(&handle, CHUNK, &properties, 0), 0);
	assert_int_equal(cuMemMap(ptr, CHUNK, 0, handle, 0), 0);
	assert_int_equal(cuMemRelease(handle), 0);
}

static rgc_cu_ptr map_chunks(void)
{
	rgc_cu_ptr base = 0;

	assert_int_equal(cuMemAddressReserve(&base, CHUNKS * CHUNK, 0, 0, 0), 0);
	for (size_t i = 0; i < CHUNKS; i++)
		map_chunk(base + i * CHUNK);
	return base;
}

static void replace_chunk(rgc_cu_ptr ptr)
{
	assert_int_equal(cuMemUnmap(ptr, CHUNK), 0);
	map_chunk(ptr);
}

static void unmap_chunks(rgc_cu_ptr base)
{
	for (size_t i = 0; i < CHUNKS; i++)
		assert_int_equal(cuMemUnmap(base + i * CHUNK, CHUNK), 0);
	assert_int_equal(cuMemAddressFree(base, CHUNKS * CHUNK), 0);
}

static void get_after_unseen_reuse_registers_anew(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	uint64_t key = cached_key_of(ptr, 4 * MIB);

	(void)state;
	assert_int_equal(key_of(ptr + MIB, 100), key);
	reallocate_in_place(ptr, 4 * MIB);
	assert_int_not_equal(key_of(ptr + MIB, 100), key);
	assert_int_not_equal(cached_key_of(ptr, 4 * MIB), key);
	assert_int_equal(stats_of(cache).invalidations, 1);
	release(ptr);
}

static void find_after_unseen_reuse_finds_nothing(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	uint64_t key = key_of(ptr, 4 * MIB);
	const struct regcache_region *region;

	(void)state;
	assert_int_equal(key_in(GPU0, ptr, MIB, REGCACHE_GET_FIND), key);
	reallocate_in_place(ptr, 4 * MIB);
	assert_int_equal(get(ptr, MIB, GPU0, REGCACHE_GET_FIND, &region), -ENOENT);
	release(ptr);
}

static void key_after_unseen_reuse_is_refused(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	uint64_t key = key_of(ptr, 4 * MIB);
	const struct regcache_region *region;

	(void)state;
	assert_int_equal(regcache_get_key(cache, key, ptr, MIB, REGCACHE_REMOTE_READ, &region), 0);
	regcache_put(cache, region);
	reallocate_in_place(ptr, 4 * MIB);
	assert_int_equal(regcache_get_key(cache, key, ptr, MIB, REGCACHE_REMOTE_READ, &region),
			 -ENOENT);
	release(ptr);
}

static void held_region_is_not_shared_after_unseen_reuse(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	const struct regcache_region *held;

	(void)state;
	assert_int_equal(get(ptr, 4 * MIB, GPU0, 0, &held), 0);
	assert_int_equal(regcache_check(cache, held), 0);
	release(ptr);
	assert_int_equal(regcache_check(cache, held), -ESTALE);
	ptr = allocate(4 * MIB);
	assert_int_not_equal(key_of(ptr, 4 * MIB), held->rkey);
	regcache_put(cache, held);
	release(ptr);
}

static void small_buffers_in_one_page_are_kept_and_told_apart(void **state)
{
	rgc_cu_ptr first = allocate(100), second = allocate(100);
	uint64_t first_key = cached_key_of(first, 100), second_key = cached_key_of(second, 100);

	(void)state;
	reallocate_in_place(second, 100);
	assert_int_not_equal(key_of(second, 100), second_key);
	assert_int_equal(key_of(first, 100), first_key);
	release(first);
	release(second);
}

static void check_every_chunk_counts(bool with_context)
{
	rgc_cu_ptr base = map_chunks();
	/* From the last byte of the first chunk to the first byte of the last. */
	rgc_cu_ptr ptr = base + CHUNK - 1;
	size_t len = (CHUNKS - 2) * CHUNK + 2;
	uint64_t key = 0;

	for (size_t i = 0; i <= CHUNKS; i++) {
		uint64_t old = key;

		assert_int_equal(cuCtxSetCurrent(with_context ? context : NULL), 0);
		key = cached_key_of(ptr, len);
		assert_int_not_equal(key, old);
		assert_int_equal(cuCtxSetCurrent(context), 0);
		if (i < CHUNKS)
			replace_chunk(base + i * CHUNK);
	}
	unmap_chunks(base);
}

static void change_to_any_chunk_of_a_range_is_seen(void **state)
{
	(void)state;
	check_every_chunk_counts(true);
}

static void thread_without_a_context_sees_every_chunk_too(void **state)
{
	(void)state;
	check_every_chunk_counts(false);
}

static void change_to_the_next_chunk_leaves_a_region(void **state)
{
	rgc_cu_ptr base = map_chunks();
	uint64_t key = key_of(base + CHUNK, CHUNK);

	(void)state;
	replace_chunk(base);
	replace_chunk(base + 2 * CHUNK);
	assert_int_equal(key_of(base + CHUNK, CHUNK), key);
	unmap_chunks(base);
}

static void range_with_a_hole_is_not_kept(void **state)
{
	rgc_cu_ptr base = map_chunks();

	(void)state;
	assert_int_equal(cuMemUnmap(base + CHUNK, CHUNK), 0);
	assert_unkept(base, 3 * CHUNK);
	map_chunk(base + CHUNK);
	unmap_chunks(base);
}

static void managed_and_host_memory_are_not_kept_as_device_memory(void **state)
{
	rgc_cu_ptr managed = 0;
	void *pinned = NULL;

	(void)state;
	assert_int_equal(cuMemAllocManaged(&managed, CHUNK, 1), 0);
	assert_int_equal(cuMemAllocHost_v2(&pinned, CHUNK), 0);
	assert_unkept(managed, CHUNK);
	assert_unkept((uintptr_t)pinned, CHUNK);
	assert_unkept((uintptr_t)&counter, sizeof(counter));
	assert_int_equal(cuMemFreeHost(pinned), 0);
	release(managed);
}

static unsigned sync_memops_after_get(void)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	unsigned value = 0;

	cached_key_of(ptr + MIB, MIB);
	assert_int_equal(cuPointerGetAttribute(&value, RGC_CU_SYNC_MEMOPS, ptr), 0);
	release(ptr);
	return value;
}

static void sync_memops_is_set_unless_declined(void **state)
{
	assert_int_equal(sync_memops_after_get(), 1);
	tear_down(state);
	open_cache(REGCACHE_CUDA_NO_SYNC_MEMOPS);
	assert_int_equal(sync_memops_after_get(), 0);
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
	tear_down(state);
	assert_int_equal(regcache_monitor_close(manual), 0);
	open_cache(0);
}

static uint32_t memory_of(rgc_cu_ptr ptr)
{
	uint32_t memory = UINT32_MAX;

	assert_int_equal(regcache_cuda_memory_of((void *)(uintptr_t)ptr, &memory), 0);
	return memory;
}

static void memory_of_names_the_device(void **state)
{
	void *pinned = NULL;
	int devices = 0;

	(void)state;
	assert_int_equal(cuDeviceGetCount(&devices), 0);
	for (int device = 0; device < devices && device < 2; device++) {
		void *its_context;
		rgc_cu_ptr ptr;

		assert_int_equal(cuDevicePrimaryCtxRetain(&its_context, device), 0);
		assert_int_equal(cuCtxSetCurrent(its_context), 0);
		ptr = allocate(CHUNK);
		assert_int_equal(memory_of(ptr + 1), REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, device));
		release(ptr);
	}
	assert_int_equal(cuMemAllocHost_v2(&pinned, CHUNK), 0);
	assert_int_equal(memory_of((uintptr_t)pinned), REGCACHE_MEMORY_HOST);
	assert_int_equal(cuMemFreeHost(pinned), 0);
	assert_int_equal(memory_of((uintptr_t)&devices), REGCACHE_MEMORY_HOST);
}

static void host_memory_never_asks_the_driver(void **state)
{
	unsigned long (*queries)(void) = dlsym(library, "standin_cuda_calls");
	unsigned long before;
	uint64_t key;
	char *buf;

	(void)state;
	if (!queries) {
		skip_because("only the stand-in counts its calls");
		return;
	}
	buf = map_fenced(page_size());
	before = queries();
	key = cycle(cache, buf, page_size(), 0);
	assert_int_equal(cycle(cache, buf, page_size(), 0), key);
	assert_int_equal(queries(), before);
	unmap_fenced(buf, page_size());
}

/* Keys only grow, so a key from before the allocation belongs to an earlier one. */
static void *allocate_use_and_free(void *faults)
{
	*(atomic_int *)faults += cuCtxSetCurrent(context) != 0;
	for (int round = 0; round < 2000; round++) {
		rgc_cu_ptr ptr;
		uint64_t newest;

		*(atomic_int *)faults += cuMemAlloc_v2(&ptr, CHUNK) != 0;
		newest = counter.regs;
		*(atomic_int *)faults += key_in(GPU0, ptr, CHUNK, 0) <= newest;
		*(atomic_int *)faults += key_in(GPU0, ptr + 1, 1, 0) <= newest;
		*(atomic_int *)faults += cuMemFree_v2(ptr) != 0;
	}
	return NULL;
}

static void threads_that_trade_addresses_never_get_old_keys(void **state)
{
	atomic_int faults = 0;
	pthread_t threads[4];

	(void)state;
	for (size_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, allocate_use_and_free, &faults),
				 0);
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(faults, 0);
}

static void bad_arguments_are_refused(void **state)
{
	struct regcache_monitor *other = NULL;

	(void)state;
	assert_int_equal(regcache_cuda_monitor_open(1U << 9, &other), -EINVAL);
	assert_int_equal(regcache_cuda_monitor_open(0, NULL), -EINVAL);
	assert_int_equal(regcache_cuda_memory_of(&other, NULL), -EINVAL);
	assert_null(other);
}

static bool start_driver(void)
{
	library = dlopen(RGC_CU_LIBRARY, RTLD_NOW);
	if (!library)
		return false;
#define LOAD(ours, name, parameters) (name) = dlsym(library, #name);
	CU_CALLS(LOAD)
	return cuInit && cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(get_after_unseen_reuse_registers_anew),
		TEST(find_after_unseen_reuse_finds_nothing),
		TEST(key_after_unseen_reuse_is_refused),
		TEST(held_region_is_not_shared_after_unseen_reuse),
		TEST(small_buffers_in_one_page_are_kept_and_told_apart),
		TEST(change_to_any_chunk_of_a_range_is_seen),
		TEST(thread_without_a_context_sees_every_chunk_too),
		TEST(change_to_the_next_chunk_leaves_a_region),
		TEST(range_with_a_hole_is_not_kept),
		TEST(managed_and_host_memory_are_not_kept_as_device_memory),
		TEST(sync_memops_is_set_unless_declined),
		TEST(kinds_and_devices_are_kept_apart),
		TEST(each_kind_is_kept_by_its_own_monitor),
		TEST(memory_of_names_the_device),
		TEST(host_memory_never_asks_the_driver),
		TEST(threads_that_trade_addresses_never_get_old_keys),
		TEST(bad_arguments_are_refused),
	};

	if (start_driver())
		return cmocka_run_group_tests(tests, NULL, NULL);
	puts("skipped: there is no CUDA driver with a GPU");
	return argc == 2 && strcmp(argv[1], "--may-skip") == 0 ? EXIT_SKIP : 1;
}
