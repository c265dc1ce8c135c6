/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/rocm/driver.h"

#include "runtime/library.h"

#define AT(field) offsetof(struct rgc_hsa_driver, field)

/* Set once. A forked child inherits it. */
static void *_Atomic libhsa;

static const struct rgc_symbol symbols[] = {
	{ "hsa_init", AT(init), false },
	{ "hsa_shut_down", AT(shut_down), false },
	{ "hsa_iterate_agents", AT(iterate_agents), false },
	{ "hsa_agent_get_info", AT(agent_info), false },
	{ "hsa_amd_pointer_info", AT(pointer_info), false },
	{ "hsa_amd_register_deallocation_callback", AT(register_callback), false },
	{ "hsa_amd_deregister_deallocation_callback", AT(deregister_callback), false },
	{ "hsa_amd_portable_export_dmabuf", AT(export_dmabuf), true },
	{ "hsa_amd_portable_close_dmabuf", AT(close_dmabuf), true },
};

const struct rgc_hsa_driver *rgc_hsa_driver(void)
{
	const struct rgc_hsa_driver *loaded = libhsa;

	return loaded
		       ?: rgc_library_load(RGC_HSA_LIBRARY, symbols, RGC_COUNT(symbols),
					   sizeof(*loaded), &libhsa);
}
