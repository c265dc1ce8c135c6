/* SPDX-License-Identifier: BSD-2-Clause */
/* Open MPI's grdma cache. It has no limit of its own, and evicts when the device is full. */
#include "subject/ompi.h"
#include "device.h"

#include <opal/mca/rcache/base/base.h>
#include <opal/runtime/opal.h>
#include <opal/runtime/opal_params.h>

mca_rcache_base_module_t *cache;

/* Workloads with a limit have one thread. */
static size_t capacity, used;

static int reg(void *ctx, void *addr, size_t len, handle region)
{
	(void)ctx;
	if (capacity) {
		if (used == capacity)
			return OPAL_ERR_OUT_OF_RESOURCE;
		used++;
	}
	((struct keyed_region *)region)->key = device_reg(addr, len);
	return OPAL_SUCCESS;
}

static int dereg(void *ctx, handle region)
{
	(void)ctx;
	if (capacity)
		used--;
	device_dereg(key_of(region));
	return OPAL_SUCCESS;
}

static void open_cache(size_t limit, bool threaded)
{
	static mca_rcache_base_resources_t resources = {
		.cache_name = "bench",
		.sizeof_reg = sizeof(struct keyed_region),
		.register_mem = reg,
		.deregister_mem = dereg,
	};

	(void)threaded;
	capacity = limit;
	if (opal_init(NULL, NULL) != OPAL_SUCCESS)
		skip("opal_init failed");
	opal_set_using_threads(true);
	opal_leave_pinned = 1;
	if (mca_base_framework_open(&opal_rcache_base_framework, 0) != OPAL_SUCCESS)
		skip("cannot open the rcache framework");
	cache = mca_rcache_base_module_create("grdma", NULL, &resources);
	if (!cache)
		skip("cannot create a grdma cache");
}

static const char *version(void)
{
	return "Open MPI " OMPI_VERSION_TEXT;
}

const struct subject subject = { .version = version, .open = open_cache };
