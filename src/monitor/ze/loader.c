/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/ze/loader.h"

#include "runtime/library.h"

#define AT(field) offsetof(struct rgc_ze_loader, field)

/* Set once. A forked child inherits it. */
static void *_Atomic libze;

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

const struct rgc_ze_loader *rgc_ze_loader(void)
{
	const struct rgc_ze_loader *loaded = libze;

	return loaded
		       ?: rgc_library_load(RGC_ZE_LIBRARY, symbols, RGC_COUNT(symbols),
					   sizeof(*loaded), &libze);
}
