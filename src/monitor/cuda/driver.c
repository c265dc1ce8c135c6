/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

/* Written once, through `load_once`. A forked child inherits it. */
static struct libcuda_state {
	pthread_once_t load_once;
	struct rgc_cuda_driver driver;
	bool loaded;
} libcuda = { .load_once = PTHREAD_ONCE_INIT };

static void load_driver(void)
{
	void *library = dlopen(RGC_CU_LIBRARY, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return;
	libcuda.driver.get_attribute = dlsym(library, "cuPointerGetAttribute");
	libcuda.driver.set_attribute = dlsym(library, "cuPointerSetAttribute");
	libcuda.driver.get_address_range = dlsym(library, "cuMemGetAddressRange_v2");
	libcuda.loaded = libcuda.driver.get_attribute && libcuda.driver.set_attribute &&
			 libcuda.driver.get_address_range;
	if (!libcuda.loaded)
		dlclose(library);
}

const struct rgc_cuda_driver *rgc_cuda_driver(void)
{
	pthread_once(&libcuda.load_once, load_driver);
	return libcuda.loaded ? &libcuda.driver : NULL;
}
