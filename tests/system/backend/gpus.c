/* SPDX-License-Identifier: BSD-2-Clause */
#include "gpus.h"

#include <stdlib.h>
#include <string.h>

#include "hsa_api.h"
#include "standin_cuda.h"
#include "ze_calls.h"

static void *ze_context, *ze_device;

static uintptr_t cuda_alloc(size_t len)
{
	rgc_cu_ptr ptr;

	assert_int_equal(cuMemAlloc_v2(&ptr, len), 0);
	return ptr;
}

static void cuda_free(uintptr_t addr)
{
	assert_int_equal(cuMemFree_v2(addr), 0);
}

static void cuda_write(uintptr_t addr, const void *bytes, size_t len)
{
	assert_int_equal(cuMemcpyHtoD_v2(addr, bytes, len), 0);
}

static uintptr_t rocm_alloc(size_t len)
{
	void *ptr;

	assert_int_equal(hsa_amd_memory_pool_allocate(STANDIN_HSA_GPU_POOL(0), len, 0, &ptr), 0);
	return (uintptr_t)ptr;
}

static void rocm_free(uintptr_t addr)
{
	assert_int_equal(hsa_amd_memory_pool_free((void *)addr), 0);
}

static uintptr_t ze_alloc(size_t len)
{
	void *ptr;

	assert_int_equal(zeMemAllocDevice(ze_context, NULL, len, 0, ze_device, &ptr), 0);
	return (uintptr_t)ptr;
}

static void ze_free(uintptr_t addr)
{
	assert_int_equal(zeMemFree(ze_context, (void *)addr), 0);
}

void gpu_write_mapped(uintptr_t addr, const void *bytes, size_t len)
{
	memcpy((void *)addr, bytes, len);
}

const struct gpu gpus[] = {
	{ "CUDA", REGCACHE_MEMORY_CUDA, cuda_alloc, cuda_free, cuda_write },
	{ "ROCm", REGCACHE_MEMORY_ROCM, rocm_alloc, rocm_free, gpu_write_mapped },
	{ "Level Zero", REGCACHE_MEMORY_ZE, ze_alloc, ze_free, gpu_write_mapped },
};
const size_t gpu_count = COUNT(gpus);

void gpus_start(void)
{
	const struct rgc_ze_context_desc desc = { .stype = RGC_ZE_CONTEXT_DESC };
	void *context, *driver;

	assert_int_equal(cuInit(0), 0);
	assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), 0);
	assert_int_equal(cuCtxSetCurrent(context), 0);

	assert_int_equal(hsa_init(), 0);

	assert_int_equal(zeInit(0), 0);
	assert_int_equal(zeDriverGet(&(uint32_t){ 1 }, &driver), 0);
	assert_int_equal(zeDeviceGet(driver, &(uint32_t){ 1 }, &ze_device), 0);
	assert_int_equal(zeContextCreate(driver, &desc, &ze_context), 0);
}

uint64_t gpu_fill(const struct gpu *gpu, uintptr_t addr, size_t len)
{
	static uint64_t state = 1;
	const uint64_t seed = next_random(&state);
	uint64_t *words = malloc(len);

	assert_non_null(words);
	for (size_t i = 0; i < len / sizeof(*words); i++)
		words[i] = seed ^ (addr + i * sizeof(*words));
	gpu->write(addr, words, len);
	free(words);
	return seed;
}

bool gpu_was_filled_with(uint64_t seed, uintptr_t addr, const void *bytes, size_t len)
{
	const uint64_t *words = bytes;

	for (size_t i = 0; i < len / sizeof(*words); i++)
		if (words[i] != (seed ^ (addr + i * sizeof(*words))))
			return false;
	return true;
}
