/* SPDX-License-Identifier: BSD-2-Clause */
/* Each runtime is loaded by name and declared here, so that no toolkit is needed to build. */
#include "gpu.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

static void *library;

static int missing(void)
{
	return -1;
}

static void (*find(const char *name))(void)
{
	void (*function)(void) = dlsym(library, name);

	return function ? function : (void (*)(void))missing;
}

/* Every call that is used returns 0 for success. */
#define CALL(name, types, ...) ((int(*) types)find(#name))(__VA_ARGS__)

static bool cuda_start(void)
{
	void *context;

	return !CALL(cuInit, (unsigned), 0) &&
	       !CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, 0) &&
	       !CALL(cuCtxSetCurrent, (void *), context);
}

static void *cuda_alloc(size_t len)
{
	unsigned long long addr;

	if (CALL(cuMemAlloc_v2, (unsigned long long *, size_t), &addr, len))
		return NULL;
	return (void *)(uintptr_t)addr;
}

static void cuda_free(void *addr)
{
	CALL(cuMemFree_v2, (unsigned long long), (uintptr_t)addr);
}

enum {
	HSA_AGENT_INFO_DEVICE = 17,
	HSA_DEVICE_TYPE_GPU = 1,
	HSA_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
};

typedef int hsa_visitor(uint64_t handle, void *arg);

static uint64_t rocm_pool;

static int rocm_see_pool(uint64_t pool, void *arg)
{
	bool allowed = false;

	(void)arg;
	CALL(hsa_amd_memory_pool_get_info, (uint64_t, int, void *), pool,
	     HSA_POOL_INFO_RUNTIME_ALLOC_ALLOWED, &allowed);
	if (allowed && !rocm_pool)
		rocm_pool = pool;
	return 0;
}

static int rocm_see_agent(uint64_t agent, void *arg)
{
	int type = 0;

	CALL(hsa_agent_get_info, (uint64_t, int, void *), agent, HSA_AGENT_INFO_DEVICE, &type);
	if (type != HSA_DEVICE_TYPE_GPU)
		return 0;
	return CALL(hsa_amd_agent_iterate_memory_pools, (uint64_t, hsa_visitor *, void *), agent,
		    rocm_see_pool, arg);
}

static bool rocm_start(void)
{
	return !((int (*)(void))find("hsa_init"))() &&
	       !CALL(hsa_iterate_agents, (hsa_visitor *, void *), rocm_see_agent, NULL) &&
	       rocm_pool;
}

static void *rocm_alloc(size_t len)
{
	void *addr;

	if (CALL(hsa_amd_memory_pool_allocate, (uint64_t, size_t, uint32_t, void **), rocm_pool,
		 len, 0, &addr))
		return NULL;
	return addr;
}

static void rocm_free(void *addr)
{
	CALL(hsa_amd_memory_pool_free, (void *), addr);
}

enum {
	ZE_INIT_FLAG_GPU_ONLY = 1,
	ZE_STRUCTURE_TYPE_CONTEXT_DESC = 0xd,
	ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC = 0x15,
};

struct ze_desc {
	int type;
	const void *next;
	uint32_t flags, ordinal;
};

static void *ze_context, *ze_device;

static bool ze_start(void)
{
	const struct ze_desc desc = { .type = ZE_STRUCTURE_TYPE_CONTEXT_DESC };
	uint32_t count = 1;
	void *driver;

	return !CALL(zeInit, (uint32_t), ZE_INIT_FLAG_GPU_ONLY) &&
	       !CALL(zeDriverGet, (uint32_t *, void **), &count, &driver) && count &&
	       !CALL(zeDeviceGet, (void *, uint32_t *, void **), driver, &count, &ze_device) &&
	       count &&
	       !CALL(zeContextCreate, (void *, const void *, void **), driver, &desc, &ze_context);
}

static void *ze_alloc(size_t len)
{
	const struct ze_desc desc = { .type = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC };
	void *addr;

	if (CALL(zeMemAllocDevice, (void *, const void *, size_t, size_t, void *, void **),
		 ze_context, &desc, len, 0, ze_device, &addr))
		return NULL;
	return addr;
}

static void ze_free(void *addr)
{
	CALL(zeMemFree, (void *, void *), ze_context, addr);
}

static const struct vendor {
	struct gpu gpu;
	const char *library;
	bool (*start)(void);
} vendors[] = {
	{ { "CUDA", cuda_alloc, cuda_free }, "libcuda.so.1", cuda_start },
	{ { "ROCm", rocm_alloc, rocm_free }, "libhsa-runtime64.so.1", rocm_start },
	{ { "Level Zero", ze_alloc, ze_free }, "libze_loader.so.1", ze_start },
};

const struct gpu *gpu_open(void)
{
	for (size_t i = 0; i < sizeof(vendors) / sizeof(vendors[0]); i++) {
		library = dlopen(vendors[i].library, RTLD_NOW);
		if (library && vendors[i].start())
			return &vendors[i].gpu;
		printf("%s: %s %s\n", vendors[i].gpu.name, vendors[i].library,
		       library ? "finds no GPU" : "cannot be loaded");
	}
	return NULL;
}
