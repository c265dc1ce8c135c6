/* SPDX-License-Identifier: BSD-2-Clause */
/* Since 1.1. A monitor of Level Zero device memory. The loader is loaded at run time. */
#ifndef REGCACHE_ZE_H
#define REGCACHE_ZE_H

#include <regcache/monitor.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
	/* Keep the driver's small allocations, whose keys may then outlive a zeMemFree(). */
	REGCACHE_ZE_KEEP_POOLED = 1 << 0,
};

/* A device's number for REGCACHE_MEMORY(), from its indexes. It equals fi_hmem_ze_device(). */
#define REGCACHE_ZE_DEVICE(driver, device) ((uint32_t)(driver) << 16 | (uint32_t)(device))

/*
 * For regcache_monitor_attach(cache, REGCACHE_MEMORY_ZE, monitor); it may serve many caches and
 * devices. Close it with regcache_monitor_close(). -ENOTSUP: there is no loader.
 */
REGCACHE_API int regcache_ze_monitor_open(uint32_t flags, struct regcache_monitor **monitor);

#ifdef __cplusplus
}
#endif

#endif
