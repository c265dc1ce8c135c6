/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that serve every vendor. */
#include <errno.h>

#include <regcache/cuda.h>
#include <regcache/device.h>
#include <regcache/rocm.h>
#include <regcache/ze.h>

#include "monitor/cuda/driver.h"
#include "monitor/cuda/export.h"
#include "monitor/rocm/driver.h"
#include "monitor/rocm/memory.h"
#include "monitor/ze/loader.h"
#include "monitor/ze/memory.h"
#include "runtime/library.h"

/* The host may have loaded a copy of its own since we found none. */
static int cuda_memory_of(const void *addr, uint32_t *memory)
{
	rgc_cuda_load_driver();
	return regcache_cuda_memory_of(addr, memory);
}

static const struct vendor {
	uint32_t kind;
	int (*memory_of)(const void *addr, uint32_t *memory);
	int (*monitor_open)(uint32_t flags, struct regcache_monitor **monitor);
	int (*export_dmabuf)(uintptr_t addr, size_t len, int *fd, uint64_t *offset);
} vendors[] = {
	{ REGCACHE_MEMORY_CUDA, cuda_memory_of, regcache_cuda_monitor_open,
	  rgc_cuda_export_dmabuf },
	{ REGCACHE_MEMORY_ROCM, rgc_rocm_memory_of, regcache_rocm_monitor_open,
	  rgc_rocm_export_dmabuf },
	{ REGCACHE_MEMORY_ZE, rgc_ze_memory_of, regcache_ze_monitor_open, rgc_ze_export_dmabuf },
};

/* In the order of `vendors`. A forked child inherits them. */
static struct rgc_library runtimes[RGC_COUNT(vendors)] = {
	{ .name = RGC_CU_LIBRARY },
	{ .name = RGC_HSA_LIBRARY },
	{ .name = RGC_ZE_LIBRARY },
};

static const struct vendor *vendor_of(uint32_t kind)
{
	for (size_t i = 0; i < RGC_COUNT(vendors); i++)
		if (vendors[i].kind == kind)
			return &vendors[i];
	return NULL;
}

int regcache_memory_of(const void *addr, uint32_t *memory)
{
	uint64_t loads;
	int failure = 0;

	if (!memory)
		return -EINVAL;
	loads = rgc_library_count_loads();
	for (size_t i = 0; i < RGC_COUNT(vendors); i++) {
		uint32_t found;
		int ret;

		if (!rgc_library_is_loaded(&runtimes[i], loads))
			continue;
		ret = vendors[i].memory_of(addr, &found);
		if (ret) {
			failure = ret; /* unless another runtime claims it */
		} else if (found != REGCACHE_MEMORY_HOST) {
			*memory = found;
			return 0;
		}
	}
	if (!failure)
		*memory = REGCACHE_MEMORY_HOST;
	return failure;
}

int regcache_device_monitor_open(uint32_t kind, struct regcache_monitor **monitor)
{
	const struct vendor *vendor = vendor_of(kind);

	if (!monitor || kind != REGCACHE_MEMORY_KIND(kind))
		return -EINVAL;
	return vendor ? vendor->monitor_open(0, monitor) : -ENOTSUP;
}

int regcache_export_dmabuf(uint32_t memory, uintptr_t addr, size_t len, int *fd, uint64_t *offset)
{
	const struct vendor *vendor = vendor_of(REGCACHE_MEMORY_KIND(memory));

	if (!fd || !offset || !len || len > UINTPTR_MAX - addr)
		return -EINVAL;
	if (!vendor ||
	    !rgc_library_is_loaded(&runtimes[vendor - vendors], rgc_library_count_loads()))
		return -ENOTSUP;
	return vendor->export_dmabuf(addr, len, fd, offset);
}
