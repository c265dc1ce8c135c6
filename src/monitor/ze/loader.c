/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/ze/loader.h"

#include <pthread.h>

#include "runtime/library.h"

#define AT(field) offsetof(struct rgc_ze_loader, field)

/* Written once, through `load_once`. A forked child inherits it. */
static struct libze_state {
	pthread_once_t load_once;
	struct rgc_ze_loader loader;
	bool loaded;
} libze = { .load_once = PTHREAD_ONCE_INIT };

static const struct rgc_symbol symbols[] = {
	{ "zeDriverGet", AT(get_drivers), false },
	{ "zeDriverGetProperties", AT(driver_properties), false },
	{ "zeDeviceGet", AT(get_devices), false },
	{ "zeDeviceGetSubDevices", AT(get_subdevices), false },
	{ "zeDeviceGetProperties", AT(device_properties), false },
	{ "zeContextCreate", AT(create_context), false },
	{ "zeContextDestroy", AT(destroy_context), false },
	{ "zeMemGetAllocProperties", AT(allocation_properties), false },
	{ "zeMemGetAddressRange", AT(address_range), false },
	{ "zeVirtualMemGetAccessAttribute", AT(virtual_access), false },
};

static void load_loader(void)
{
	libze.loaded = rgc_library_load(RGC_ZE_LIBRARY, symbols, RGC_COUNT(symbols), &libze.loader);
}

const struct rgc_ze_loader *rgc_ze_loader(void)
{
	pthread_once(&libze.load_once, load_loader);
	return libze.loaded ? &libze.loader : NULL;
}
