/* SPDX-License-Identifier: BSD-2-Clause */
#include "rig.h"

#include <dlfcn.h>

struct driver_calls cu;
void *context;
struct counter counter;
_Atomic uint64_t awaited_key;
struct regcache_monitor *monitor;
struct regcache *cache;

bool start_driver(void)
{
	void *library = dlopen(RGC_CU_LIBRARY, RTLD_NOW);

	if (!library)
		return false;
#define LOAD(first, symbol, parameters) cu.symbol = dlsym(library, #symbol);
	CU_CALLS(LOAD)
	STANDIN_CUDA_CONTROLS(LOAD)
	return cu.cuInit && cu.cuInit(0) == 0 && cu.cuDevicePrimaryCtxRetain(&context, 0) == 0;
}

void need_standin(void)
{
	if (!cu.standin_cuda_set)
		skip_because("it needs the stand-in's counts or faults");
}

unsigned context_flags(void)
{
	unsigned flags = 0;

	assert_int_equal(cu.cuCtxGetFlags(&flags), 0);
	return flags;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	uint64_t key = region->rkey;

	(void)ctx;
	counter.deregs++;
	atomic_compare_exchange_strong(&awaited_key, &key, 0);
	return 0;
}

static void open_cache(uint32_t monitor_flags, uint32_t cache_flags, uint32_t backend_flags)
{
	const struct regcache_config config = { .size = sizeof(config), .flags = cache_flags };
	struct regcache_backend backend = counting_backend(&counter);

	backend.dereg = dereg;
	backend.flags = backend_flags;
	counter.regs = counter.deregs = 0;
	assert_int_equal(regcache_cuda_monitor_open(monitor_flags, &monitor), 0);
	assert_int_equal(regcache_open(&backend, &config, &cache), 0);
	assert_int_equal(regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, monitor), 0);
}

static void close_cache(void)
{
	assert_int_equal(regcache_monitor_close(monitor), -EBUSY);
	assert_int_equal(regcache_close(cache), 0);
	assert_int_equal(regcache_monitor_close(monitor), 0);
	assert_int_equal(counter.regs, counter.deregs);
}

void reopen(uint32_t monitor_flags, uint32_t cache_flags, uint32_t backend_flags)
{
	close_cache();
	open_cache(monitor_flags, cache_flags, backend_flags);
}

int set_up(void **state)
{
	(void)state;
	for (int option = 0; cu.standin_cuda_set && option < STANDIN_CUDA_OPTIONS; option++)
		cu.standin_cuda_set(option, 0);
	assert_int_equal(cu.cuCtxSetCurrent(context), 0);
	if (cu.cuCtxSetFlags)
		assert_int_equal(cu.cuCtxSetFlags(TEST_CU_CTX_BLOCKING_SYNC), 0);
	open_cache(0, 0, 0);
	return 0;
}

int tear_down(void **state)
{
	(void)state;
	close_cache();
	return 0;
}

int get(rgc_cu_ptr ptr, size_t len, uint32_t memory, uint32_t flags,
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

uint64_t key_in(uint32_t memory, rgc_cu_ptr ptr, size_t len, uint32_t flags)
{
	const struct regcache_region *region;
	uint64_t key;

	if (get(ptr, len, memory, flags, &region))
		return 0;
	key = region->rkey;
	regcache_put(cache, region);
	return key;
}

uint64_t key_of(rgc_cu_ptr ptr, size_t len)
{
	uint64_t key = key_in(GPU0, ptr, len, 0);

	assert_int_not_equal(key, 0);
	return key;
}

uint64_t cached_key_of(rgc_cu_ptr ptr, size_t len)
{
	uint64_t key = key_of(ptr, len);

	assert_int_equal(key_of(ptr, len), key);
	return key;
}

void assert_unkept(rgc_cu_ptr ptr, size_t len)
{
	uint64_t before = stats_of(cache).unwatched, key = key_of(ptr, len);

	assert_int_not_equal(key_of(ptr, len), key);
	assert_int_equal(stats_of(cache).unwatched - before, 2);
}

size_t registered_len(rgc_cu_ptr ptr, size_t len)
{
	const struct regcache_region *region;

	assert_int_equal(get(ptr, len, GPU0, 0, &region), 0);
	assert_in_range(ptr, region->addr, region->addr + region->len - len);
	len = region->len;
	regcache_put(cache, region);
	return len;
}

uint32_t memory_of(rgc_cu_ptr ptr)
{
	uint32_t memory = UINT32_MAX;

	assert_int_equal(regcache_cuda_memory_of((void *)(uintptr_t)ptr, &memory), 0);
	return memory;
}

rgc_cu_ptr allocate(size_t len)
{
	rgc_cu_ptr ptr = 0;

	assert_int_equal(cu.cuMemAlloc_v2(&ptr, len), 0);
	return ptr;
}

void release(rgc_cu_ptr ptr)
{
	assert_int_equal(cu.cuMemFree_v2(ptr), 0);
}

void reallocate_in_place(rgc_cu_ptr ptr, size_t len)
{
	rgc_cu_ptr again;

	release(ptr);
	again = allocate(len);
	if (again != ptr) {
		release(again);
		skip_because("this driver did not reuse the address");
	}
}

rgc_cu_ptr allocate_async(size_t len)
{
	rgc_cu_ptr ptr = 0;

	assert_int_equal(cu.cuMemAllocAsync(&ptr, len, NULL), 0);
	assert_int_equal(cu.cuCtxSynchronize(), 0);
	return ptr;
}

void release_async(rgc_cu_ptr ptr)
{
	assert_int_equal(cu.cuMemFreeAsync(ptr, NULL), 0);
}

unsigned long long create_chunk(int location_type, int location)
{
	const struct rgc_cu_allocation_properties properties = {
		.type = TEST_CU_PINNED,
		.location_type = location_type,
		.location = location,
	};
	unsigned long long handle = 0;

	assert_int_equal(cu.cuMemCreate(&handle, CHUNK, &properties, 0), 0);
	return handle;
}

void map_handle(rgc_cu_ptr ptr, unsigned long long handle)
{
	const struct cu_access access = { RGC_CU_LOCATION_DEVICE, 0, TEST_CU_READ_WRITE };

	assert_int_equal(cu.cuMemMap(ptr, CHUNK, 0, handle, 0), 0);
	assert_int_equal(cu.cuMemSetAccess(ptr, CHUNK, &access, 1), 0);
	assert_int_equal(cu.cuMemRelease(handle), 0);
}

void map_chunk(rgc_cu_ptr ptr)
{
	map_handle(ptr, create_chunk(RGC_CU_LOCATION_DEVICE, 0));
}

void replace_chunk(rgc_cu_ptr ptr)
{
	assert_int_equal(cu.cuMemUnmap(ptr, CHUNK), 0);
	map_chunk(ptr);
}

rgc_cu_ptr reserve_chunks(size_t count)
{
	rgc_cu_ptr base = 0;

	assert_int_equal(cu.cuMemAddressReserve(&base, count * CHUNK, 0, 0, 0), 0);
	return base;
}

rgc_cu_ptr map_chunks(size_t count)
{
	const rgc_cu_ptr base = reserve_chunks(count);

	for (size_t i = 0; i < count; i++)
		map_chunk(base + i * CHUNK);
	return base;
}

void unmap_chunks(rgc_cu_ptr base, size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_int_equal(cu.cuMemUnmap(base + i * CHUNK, CHUNK), 0);
	assert_int_equal(cu.cuMemAddressFree(base, count * CHUNK), 0);
}
