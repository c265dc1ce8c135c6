/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/rocm/driver.h"

#include <pthread.h>

#include "runtime/library.h"

#define AT(field) offsetof(struct rgc_hsa_driver, field)

/* Written once, through `load_once`. A forked child inherits it. */
static struct libhsa_state {
	pthread_once_t load_once;
	struct rgc_hsa_driver driver;
	bool loaded;
} libhsa = { .load_once = PTHREAD_ONCE_INIT };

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

static void load_driver(void)
{
	libhsa.loaded =
		rgc_library_load(RGC_HSA_LIBRARY, symbols, RGC_COUNT(symbols), &libhsa.driver);
}

const struct rgc_hsa_driver *rgc_hsa_driver(void)
{
	pthread_once(&libhsa.load_once, load_driver);
	return libhsa.loaded ? &libhsa.driver : NULL;
}
