/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Hits of 4 KiB in one region of device memory, on the stand-in for the CUDA driver. A real
 * driver's calls take another time, so each sample notes how many a hit makes. Only regcache has a
 * monitor.
 */
#include "workload.h"

#ifdef SUBJECT_REGCACHE_H

#include <dlfcn.h>

#include <regcache/cuda.h>

#include "standin_cuda.h"

#define CHUNK STANDIN_CUDA_BLOCK
#define SLICE (4 * KIB)

/* Loaded here, so that no other workload pays for it. */
#define STANDIN(symbol) ((__typeof__(symbol) *)dlsym(standin, #symbol))
#define CALL(symbol, ...) check(#symbol, STANDIN(symbol)(__VA_ARGS__))

static void *standin;
static rgc_cu_ptr base;

static void check(const char *call, int result)
{
	if (unlikely(result))
		fail("%s: error %d", call, result);
}

static inline void cycle_on_device(rgc_cu_ptr ptr, size_t len)
{
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = ptr,
		.len = len,
		.access = RIGHTS,
		.memory = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0),
	};
	handle region;

	check("regcache_get_ex", regcache_get_ex(cache, &req, &region));
	put(region);
}

static void open_with_standin(void)
{
	struct regcache_monitor *monitor;
	void *context;

	standin = dlopen(CUDA_STANDIN, RTLD_NOW);
	if (!standin)
		fail("%s", dlerror());
	CALL(cuInit, 0);
	CALL(cuDevicePrimaryCtxRetain, &context, 0);
	CALL(cuCtxSetCurrent, context);
	open_subject();
	check("regcache_cuda_monitor_open", regcache_cuda_monitor_open(0, &monitor));
	check("regcache_monitor_attach",
	      regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, monitor));
}

static void setup_allocation(void)
{
	open_with_standin();
	CALL(cuMemAlloc_v2, &base, workload->len);
	cycle_on_device(base, workload->len);
}

static void setup_mappings(void)
{
	const struct rgc_cu_allocation_properties properties = {
		.type = TEST_CU_PINNED,
		.location_type = RGC_CU_LOCATION_DEVICE,
	};

	open_with_standin();
	CALL(cuMemAddressReserve, &base, workload->len, 0, 0, 0);
	for (size_t offset = 0; offset < workload->len; offset += CHUNK) {
		unsigned long long chunk;

		CALL(cuMemCreate, &chunk, CHUNK, &properties, 0);
		CALL(cuMemMap, base + offset, CHUNK, 0, chunk, 0);
	}
	cycle_on_device(base, workload->len);
}

static void run_slices(struct runner *runner, size_t ops)
{
	const size_t slices = workload->len / SLICE;
	uint64_t random = runner->random;

	while (ops--)
		cycle_on_device(base + pick(&random, slices) * SLICE, SLICE);
	runner->random = random;
}

static void count_calls(void)
{
	const unsigned long before = STANDIN(standin_cuda_calls)();

	cycle_on_device(base + workload->len - SLICE, SLICE);
	note("driver_calls", (double)(STANDIN(standin_cuda_calls)() - before));
}

const struct workload cuda_workloads[] = {
	{ "cuda-allocation", "CUDA stand-in: a hit in one allocation", .len = 250 * CHUNK,
	  .setup = setup_allocation, .run = run_slices, .after = count_calls },
	{ "cuda-mapping", "CUDA stand-in: a hit in one mapping", .len = CHUNK,
	  .setup = setup_mappings, .run = run_slices, .after = count_calls },
	{ "cuda-arena", "CUDA stand-in: a hit in 250 mappings", .len = 250 * CHUNK,
	  .setup = setup_mappings, .run = run_slices, .after = count_calls },
	{ 0 },
};

#else

const struct workload cuda_workloads[] = { { 0 } };

#endif
