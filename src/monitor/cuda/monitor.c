/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The driver reuses a freed address with no event, but never a buffer id. So a watch notes the id
 * of each chunk under its range, and a hit compares those under the request.
 *
 * Asking about an address after cuMemFreeAsync() is undefined. A hit therefore asks only about
 * addresses in the request, which the caller owns, and the poll leaves pools alone.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <regcache/cuda.h>

#include "monitor/cuda/chunk.h"
#include "monitor/cuda/memops.h"

#define ALL_FLAGS (REGCACHE_CUDA_NO_SYNC_MEMOPS | REGCACHE_CUDA_KEEP_POOLS)

/* It starts where the one before it ends. */
struct chunk {
	rgc_cu_ptr end;
	unsigned long long id;
	/*
	 * The manual does not say that each mapping in a reservation has a buffer id of its own, so
	 * a mapping's physical memory is compared too. 0: no mapping, or the driver cannot say.
	 */
	unsigned long long block_id;
	bool pooled;
};

/* What a token points to. */
struct watch {
	atomic_bool wants_context; /* for its SYNC_MEMOPS; the first hit that has one sets it */
	size_t count;
	struct chunk chunks[];
};

struct cuda_monitor {
	const struct rgc_cuda_driver *driver;
	uint32_t flags;
};

static int errno_of(int result)
{
	return rgc_cuda_is_unknown(result) ? -EFAULT : -EIO;
}

/* Elsewhere pages migrate, are unmapped, or are mapped again by a launch, under one id. */
static bool is_keepable(const struct cuda_monitor *cuda, enum rgc_cuda_kind kind)
{
	return kind == RGC_CUDA_PLAIN || kind == RGC_CUDA_MAPPED ||
	       (kind == RGC_CUDA_POOLED && cuda->flags & REGCACHE_CUDA_KEEP_POOLS);
}

/* The ids come first: if the chunk is replaced during the rest, it is never valid. */
static int read_chunk(const struct cuda_monitor *cuda, rgc_cu_ptr addr, struct chunk *chunk)
{
	const struct rgc_cuda_driver *driver = cuda->driver;
	enum rgc_cuda_kind kind;
	struct rgc_range range;
	int ret = driver->get_attribute(&chunk->id, RGC_CU_BUFFER_ID, addr);

	if (ret)
		return errno_of(ret);
	if (driver->get_attribute(&chunk->block_id, RGC_CU_BLOCK_ID, addr))
		chunk->block_id = 0;
	ret = rgc_cuda_chunk_kind(driver, addr, &kind);
	if (ret)
		return errno_of(ret);
	if (!is_keepable(cuda, kind) || rgc_cuda_chunk_range(driver, addr, &range))
		return -ENOTSUP;
	if (kind != RGC_CUDA_MAPPED)
		chunk->block_id = 0;
	chunk->pooled = kind == RGC_CUDA_POOLED;
	chunk->end = range.end;
	return 0;
}

static int read_chunks(const struct cuda_monitor *cuda, uintptr_t addr, size_t len,
		       struct watch **read)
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
		ret = read_chunk(cuda, next, &watch->chunks[count]);
		if (ret)
			goto fail;
		next = watch->chunks[count++].end;
	} while (next - addr < len);

	watch->count = count;
	*read = watch;
	return 0;
fail:
	free(watch);
	return ret;
}

static int cuda_watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	const struct cuda_monitor *cuda = ctx;
	struct watch *watch = NULL;
	int ret = read_chunks(cuda, addr, len, &watch), synced = 0;

	/* What is not kept is registered all the same, and needs it as much. */
	if (!(cuda->flags & REGCACHE_CUDA_NO_SYNC_MEMOPS))
		synced = rgc_cuda_sync_range(cuda->driver, addr, len);
	if (ret)
		return ret;
	if (synced && synced != -EAGAIN) {
		free(watch);
		return synced;
	}
	atomic_init(&watch->wants_context, synced == -EAGAIN);
	*token = (uintptr_t)watch;
	return 0;
}

static void cuda_unwatch(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx, (void)addr, (void)len;
	free((void *)(uintptr_t)token);
}

/* Returns a CUresult: INVALID_VALUE if `addr` holds other memory now, or none. */
static int compare(const struct rgc_cuda_driver *driver, const struct chunk *chunk, rgc_cu_ptr addr)
{
	unsigned long long id = 0, block_id = 0;
	int ret = driver->get_attribute(&id, RGC_CU_BUFFER_ID, addr);

	if (!ret && chunk->block_id)
		ret = driver->get_attribute(&block_id, RGC_CU_BLOCK_ID, addr);
	if (ret)
		return ret;
	return id == chunk->id && block_id == chunk->block_id ? RGC_CU_SUCCESS
							      : RGC_CU_INVALID_VALUE;
}

/* The place of the first chunk that ends after `addr`. */
static size_t find_chunk(const struct watch *watch, rgc_cu_ptr addr)
{
	size_t low = 0, high = watch->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (watch->chunks[middle].end <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int cuda_valid_part(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	struct watch *watch = (struct watch *)(uintptr_t)token;
	const struct cuda_monitor *cuda = ctx;
	rgc_cu_ptr next = addr;

	for (size_t i = find_chunk(watch, addr); next - addr < len; next = watch->chunks[i++].end) {
		if (i == watch->count || compare(cuda->driver, &watch->chunks[i], next))
			return 0;
	}
	if (watch->wants_context && rgc_cuda_sync_own_context(cuda->driver) != -EAGAIN)
		watch->wants_context = false;
	return 1;
}

/* A yes ends the region's key, so an error that does not show the memory to be gone is a no. */
static bool is_gone(const struct rgc_cuda_driver *driver, const struct chunk *chunk,
		    rgc_cu_ptr addr)
{
	int attribute = RGC_CU_BUFFER_ID, ret = compare(driver, chunk, addr);
	unsigned long long id = 0;
	void *value = &id;

	/* That may be about the address or about this thread. The other call tells them apart. */
	if (ret == RGC_CU_INVALID_CONTEXT && driver->get_attributes)
		return !driver->get_attributes(1, &attribute, &value, addr) && id != chunk->id;
	return ret == RGC_CU_INVALID_VALUE;
}

static int cuda_freed(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	const struct watch *watch = (const struct watch *)(uintptr_t)token;
	const struct cuda_monitor *cuda = ctx;

	(void)len;
	for (size_t i = 0; i < watch->count; addr = watch->chunks[i++].end) {
		if (!watch->chunks[i].pooled && is_gone(cuda->driver, &watch->chunks[i], addr))
			return 1;
	}
	return 0;
}

static int cuda_extent(void *ctx, uintptr_t addr, uintptr_t *start, size_t *len)
{
	const struct cuda_monitor *cuda = ctx;
	enum rgc_cuda_kind kind;
	struct rgc_range range;
	int ret = rgc_cuda_chunk_kind(cuda->driver, addr, &kind);

	if (ret)
		return errno_of(ret);
	/* Widening what is registered afresh at each get would only cost more and expose more. */
	if (!is_keepable(cuda, kind) || rgc_cuda_chunk_range(cuda->driver, addr, &range))
		return -ENOTSUP;
	*start = range.start;
	*len = rgc_range_len(range);
	return 0;
}

int regcache_cuda_monitor_open(uint32_t flags, struct regcache_monitor **monitor)
{
	struct regcache_monitor_ops ops = {
		.size = sizeof(ops),
		.watch = cuda_watch,
		.unwatch = cuda_unwatch,
		.close = free,
		.name = "cuda",
		.valid_part = cuda_valid_part,
		.freed = cuda_freed,
		.extent = cuda_extent,
	};
	struct cuda_monitor *cuda;
	int ret;

	if (!monitor || flags & ~(uint32_t)ALL_FLAGS)
		return -EINVAL;
	if (!rgc_cuda_load_driver())
		return -ENOTSUP;

	cuda = malloc(sizeof(*cuda));
	if (!cuda)
		return -ENOMEM;
	*cuda = (struct cuda_monitor){ rgc_cuda_driver(), flags };
	ops.ctx = cuda;
	ret = regcache_monitor_create(&ops, monitor);
	if (ret)
		free(cuda);
	return ret;
}

int regcache_cuda_memory_of(const void *addr, uint32_t *memory)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();
	rgc_cu_ptr ptr = (uintptr_t)addr;
	unsigned type = RGC_CU_TYPE_HOST;
	int device = 0, ret;

	if (!memory)
		return -EINVAL;
	ret = driver ? driver->get_attribute(&type, RGC_CU_MEMORY_TYPE, ptr) : RGC_CU_NO_DEVICE;
	if (!ret && type != RGC_CU_TYPE_HOST)
		ret = driver->get_attribute(&device, RGC_CU_DEVICE_ORDINAL, ptr);
	if (ret ? !rgc_cuda_is_unknown(ret) : device < 0)
		return -EIO;
	if (ret || type == RGC_CU_TYPE_HOST)
		*memory = REGCACHE_MEMORY_HOST;
	else
		*memory = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, device);
	return 0;
}
