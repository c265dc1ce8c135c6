/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The driver reuses a freed address with no event, but never a buffer id. So a watch notes the id
 * of each allocation under its range, and every hit compares them all.
 */
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include <regcache/cuda.h>

#include "monitor/cuda/driver.h"

/* An allocation, or one mapping of the virtual memory API: it is only ever freed whole. */
struct chunk {
	rgc_cu_ptr addr;
	unsigned long long id;
};

/* What a token points to. */
struct watch {
	size_t count;
	struct chunk chunks[];
};

struct cuda_monitor {
	const struct rgc_cuda_driver *driver;
	bool sync_memops;
};

static rgc_cu_ptr end_by_attributes(const struct rgc_cuda_driver *driver, int start_attribute,
				    int size_attribute, rgc_cu_ptr addr)
{
	rgc_cu_ptr start = 0;
	size_t size = 0;

	if (driver->get_attribute(&start, start_attribute, addr) ||
	    driver->get_attribute(&size, size_attribute, addr))
		return 0;
	return start + size;
}

/* Returns 0 if the driver cannot say. */
static rgc_cu_ptr chunk_end(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr)
{
	rgc_cu_ptr start, range_end, mapping_end;
	size_t size;

	if (driver->get_address_range(&start, &size, addr) == RGC_CU_SUCCESS)
		return start + size;
	/*
	 * That call needs a current context, which a progress thread may lack. The "range" of a
	 * virtual mapping is its whole reservation, and the "mapping" of a small allocation is the
	 * block that it shares, so the chunk ends with whichever ends first.
	 */
	range_end = end_by_attributes(driver, RGC_CU_RANGE_START, RGC_CU_RANGE_SIZE, addr);
	mapping_end = end_by_attributes(driver, RGC_CU_MAPPING_START, RGC_CU_MAPPING_SIZE, addr);
	return range_end < mapping_end ? range_end : mapping_end;
}

/* Managed pages migrate, and host pages can be unmapped, under an id that stays the same. */
static bool id_follows_pages(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr)
{
	unsigned type = 0, managed = 0;

	return driver->get_attribute(&type, RGC_CU_MEMORY_TYPE, addr) == RGC_CU_SUCCESS &&
	       driver->get_attribute(&managed, RGC_CU_IS_MANAGED, addr) == RGC_CU_SUCCESS &&
	       type == RGC_CU_TYPE_DEVICE && !managed;
}

/* Otherwise cuMemcpy() may return before its bytes are where the NIC will read them. */
static int make_copies_synchronous(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr)
{
	const unsigned on = 1;
	int ret = driver->set_attribute(&on, RGC_CU_SYNC_MEMOPS, addr);

	/* Virtual mappings have no such attribute: theirs is a flag of the host's context. */
	return ret == RGC_CU_SUCCESS || ret == RGC_CU_NOT_SUPPORTED ? 0 : -EIO;
}

/* The id comes first: if the chunk is replaced during the rest, the watch is never valid. */
static int read_chunk(const struct cuda_monitor *cuda, rgc_cu_ptr addr, struct chunk *chunk,
		      rgc_cu_ptr *end)
{
	const struct rgc_cuda_driver *driver = cuda->driver;

	chunk->addr = addr;
	if (driver->get_attribute(&chunk->id, RGC_CU_BUFFER_ID, addr))
		return -EFAULT;
	if (!id_follows_pages(driver, addr))
		return -ENOTSUP;
	if (cuda->sync_memops && make_copies_synchronous(driver, addr))
		return -EIO;
	*end = chunk_end(driver, addr);
	return *end > addr ? 0 : -ENOTSUP;
}

static int cuda_watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	struct watch *watch = NULL;
	size_t count = 0, room = 0;
	rgc_cu_ptr next = addr;
	int ret;

	do {
		if (count == room) {
			struct watch *larger;

			room = room ? 2 * room : 1;
			larger = realloc(watch, sizeof(*watch) + room * sizeof(watch->chunks[0]));
			if (!larger) {
				ret = -ENOMEM;
				goto fail;
			}
			watch = larger;
		}
		ret = read_chunk(ctx, next, &watch->chunks[count++], &next);
		if (ret)
			goto fail;
	} while (next - addr < len);

	watch->count = count;
	*token = (uintptr_t)watch;
	return 0;
fail:
	free(watch);
	return ret;
}

static void cuda_unwatch(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx, (void)addr, (void)len;
	free((void *)(uintptr_t)token);
}

static int cuda_valid(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	const struct watch *watch = (const struct watch *)(uintptr_t)token;
	const struct cuda_monitor *cuda = ctx;

	(void)addr, (void)len;
	for (size_t i = 0; i < watch->count; i++) {
		const struct chunk *chunk = &watch->chunks[i];
		unsigned long long id;

		if (cuda->driver->get_attribute(&id, RGC_CU_BUFFER_ID, chunk->addr) ||
		    id != chunk->id)
			return 0;
	}
	return 1;
}

int regcache_cuda_monitor_open(uint32_t flags, struct regcache_monitor **monitor)
{
	struct regcache_monitor_ops ops = {
		.size = sizeof(ops),
		.watch = cuda_watch,
		.unwatch = cuda_unwatch,
		.valid = cuda_valid,
		.close = free,
		.name = "cuda",
	};
	struct cuda_monitor *cuda;
	int ret;

	if (!monitor || flags & ~(uint32_t)REGCACHE_CUDA_NO_SYNC_MEMOPS)
		return -EINVAL;
	if (!rgc_cuda_driver())
		return -ENOTSUP;

	cuda = malloc(sizeof(*cuda));
	if (!cuda)
		return -ENOMEM;
	cuda->driver = rgc_cuda_driver();
	cuda->sync_memops = !(flags & REGCACHE_CUDA_NO_SYNC_MEMOPS);
	ops.ctx = cuda;
	ret = regcache_monitor_create(&ops, monitor);
	if (ret)
		free(cuda);
	return ret;
}

/* These answers mean that the driver does not know the address, not that it failed. */
static bool is_not_cuda_memory(int result)
{
	return result == RGC_CU_INVALID_VALUE || result == RGC_CU_NOT_INITIALIZED ||
	       result == RGC_CU_INVALID_CONTEXT || result == RGC_CU_NO_DEVICE ||
	       result == RGC_CU_STUB_LIBRARY;
}

int regcache_cuda_memory_of(const void *addr, uint32_t *memory)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();
	rgc_cu_ptr ptr = (uintptr_t)addr;
	unsigned type = RGC_CU_TYPE_HOST;
	int device, ret;

	if (!memory)
		return -EINVAL;
	ret = driver ? driver->get_attribute(&type, RGC_CU_MEMORY_TYPE, ptr) : RGC_CU_NO_DEVICE;
	if (ret && !is_not_cuda_memory(ret))
		return -EIO;
	if (ret || type == RGC_CU_TYPE_HOST) {
		*memory = REGCACHE_MEMORY_HOST;
		return 0;
	}
	if (driver->get_attribute(&device, RGC_CU_DEVICE_ORDINAL, ptr) || device < 0)
		return -EIO;
	*memory = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, device);
	return 0;
}
