/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

/* Written once, through `load_once`. A forked child inherits it. */
static struct libcuda_state {
	pthread_once_t load_once;
	struct rgc_cuda_driver driver;
	atomic_bool loaded;
} libcuda = { .load_once = PTHREAD_ONCE_INIT };

static void load_driver(void)
{
	void *library = dlopen(RGC_CU_LIBRARY, RTLD_NOW | RTLD_LOCAL);
	bool complete = true;

	if (!library)
		return;
#define LOAD(name, symbol, parameters) libcuda.driver.name = dlsym(library, #symbol);
#define REQUIRE(name, symbol, parameters) complete &= libcuda.driver.name != NULL;
	RGC_CU_REQUIRED_CALLS(LOAD)
	RGC_CU_OPTIONAL_CALLS(LOAD)
	RGC_CU_REQUIRED_CALLS(REQUIRE)
	/* A symbol that an old driver lacks must not show in the host's next dlerror(). */
	dlerror();
	if (!complete)
		dlclose(library);
	libcuda.loaded = complete;
}

const struct rgc_cuda_driver *rgc_cuda_driver(void)
{
	pthread_once(&libcuda.load_once, load_driver);
	return libcuda.loaded ? &libcuda.driver : NULL;
}

const struct rgc_cuda_driver *rgc_cuda_driver_if_loaded(void)
{
	const struct rgc_cuda_driver *driver;
	void *library;

	if (libcuda.loaded)
		return &libcuda.driver;
	library = dlopen(RGC_CU_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
	if (!library) {
		dlerror();
		return NULL;
	}
	driver = rgc_cuda_driver();
	dlclose(library);
	return driver;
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
