/* SPDX-License-Identifier: BSD-2-Clause */
/* Since 1.1. GPU memory of any vendor. Their runtimes are found at run time. */
#ifndef REGCACHE_DEVICE_H
#define REGCACHE_DEVICE_H

#include <regcache/monitor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What regcache_request.memory should be for `addr`. Memory that no runtime claims is the host's.
 */
REGCACHE_API int regcache_memory_of(const void *addr, uint32_t *memory);

/* That vendor's monitor with its defaults. -ENOTSUP: the kind has none, or no runtime is here. */
REGCACHE_API int regcache_device_monitor_open(uint32_t kind, struct regcache_monitor **monitor);

/*
 * Exports device memory as a dmabuf, in which `addr` is at `*offset`. The caller closes `*fd` with
 * close(). -ENOTSUP: this kind, runtime, device or memory has no dmabufs; -EFAULT: a bad range.
 */
REGCACHE_API int regcache_export_dmabuf(uint32_t memory, uintptr_t addr, size_t len, int *fd,
					uint64_t *offset);

#ifdef __cplusplus
}
#endif

#endif
