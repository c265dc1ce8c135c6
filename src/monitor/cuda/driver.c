/* SPDX-License-Identifier: BSD-2-Clause */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static struct rgc_cuda_driver driver;
static bool loaded;

static void load_driver(void)
{
	void *library = dlopen(RGC_CU_LIBRARY, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return;
	driver.get_attribute = dlsym(library, "cuPointerGetAttribute");
	driver.set_attribute = dlsym(library, "cuPointerSetAttribute");
	driver.get_address_range = dlsym(library, "cuMemGetAddressRange_v2");
	loaded = driver.get_attribute && driver.set_attribute && driver.get_address_range;
	if (!loaded)
		dlclose(library);
}

const struct rgc_cuda_driver *rgc_cuda_driver(void)
{
	pthread_once(&load_once, load_driver);
	return loaded ? &driver : NULL;
}
