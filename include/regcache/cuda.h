/* SPDX-License-Identifier: BSD-2-Clause */
/* A monitor of CUDA device memory. The driver is loaded at run time. */
#ifndef REGCACHE_CUDA_H
#define REGCACHE_CUDA_H

#include <regcache/monitor.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
	REGCACHE_CUDA_NO_SYNC_MEMOPS = 1 << 0, /* the host orders its copies and transfers itself */

	/* Since 1.1. Asking the driver about an address after cuMemFreeAsync() is undefined. */
	REGCACHE_CUDA_KEEP_POOLS = 1 << 1, /* no get, key or check names them after their free */
};

/*
 * For regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, monitor); it may serve many caches and
 * devices. Close it with regcache_monitor_close(). -ENOTSUP: there is no driver.
 */
REGCACHE_API int regcache_cuda_monitor_open(uint32_t flags, struct regcache_monitor **monitor);

/*
 * What regcache_request.memory should be for `addr`: REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, device)
 * for device and managed memory, else 0. Without a driver, all memory is the host's.
 */
REGCACHE_API int regcache_cuda_memory_of(const void *addr, uint32_t *memory);

/*
 * Since 1.1. Sets SYNC_MEMOPS as the monitor does, for memory that it does not see: a private
 * get's, say. -EAGAIN: that takes a context, and this thread can reach none; -EFAULT: not CUDA's
 * memory.
 */
REGCACHE_API int regcache_cuda_sync_memops(const void *addr, size_t len);

#ifdef __cplusplus
}
#endif

#endif
