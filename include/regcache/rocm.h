/* SPDX-License-Identifier: BSD-2-Clause */
/* Since 1.1. A monitor of ROCm device memory. The runtime is loaded at run time. */
#ifndef REGCACHE_ROCM_H
#define REGCACHE_ROCM_H

#include <regcache/monitor.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * For regcache_monitor_attach(cache, REGCACHE_MEMORY_ROCM, monitor); it may serve many caches and
 * devices. `flags` is 0. Close it with regcache_monitor_close(). -ENOTSUP: there is no runtime.
 */
REGCACHE_API int regcache_rocm_monitor_open(uint32_t flags, struct regcache_monitor **monitor);

#ifdef __cplusplus
}
#endif

#endif
