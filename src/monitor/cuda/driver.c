/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/driver.h"

#include "runtime/library.h"

/* Atomics, which a forked child inherits. */
static struct libcuda_state {
	void *_Atomic driver;
	atomic_bool was_missing;
} libcuda;

#define AT(name) offsetof(struct rgc_cuda_driver, name)
#define REQUIRED(name, symbol, parameters) { #symbol, AT(name), false },
#define OPTIONAL(name, symbol, parameters) { #symbol, AT(name), true },

static const struct rgc_symbol symbols[] = { RGC_CU_REQUIRED_CALLS(REQUIRED)
						     RGC_CU_OPTIONAL_CALLS(OPTIONAL) };

const struct rgc_cuda_driver *rgc_cuda_load_driver(void)
{
	if (!libcuda.driver && !rgc_library_load(RGC_CU_LIBRARY, symbols, RGC_COUNT(symbols),
						 sizeof(struct rgc_cuda_driver), &libcuda.driver))
		libcuda.was_missing = true;
	return libcuda.driver;
}

const struct rgc_cuda_driver *rgc_cuda_driver(void)
{
	return libcuda.was_missing ? libcuda.driver : rgc_cuda_load_driver();
}

bool rgc_cuda_is_unknown(int result)
{
	switch (result) {
	case RGC_CU_INVALID_VALUE:
	case RGC_CU_NOT_FOUND:
	case RGC_CU_INVALID_CONTEXT:
	case RGC_CU_NOT_INITIALIZED:
	case RGC_CU_DEINITIALIZED:
	case RGC_CU_NO_DEVICE:
	case RGC_CU_STUB_LIBRARY:
		return true;
	default:
		return false;
	}
}
