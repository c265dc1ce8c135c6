/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * UCX's cache, in its fastest setting for the workload: a limit (which turns its LRU list on) only
 * where the workload has one, and the list's lock only with threads.
 */
#include "subject/ucx.h"
#include "device.h"

#include <ucm/api/ucm.h>

ucs_rcache_t *cache;

static ucs_status_t reg(void *ctx, ucs_rcache_t *rcache, void *arg, handle region, uint16_t flags)
{
	(void)ctx, (void)rcache, (void)arg, (void)flags;
	((struct keyed_region *)region)->key =
		device_reg((void *)region->super.start, region->super.end - region->super.start);
	return UCS_OK;
}

static void dereg(void *ctx, ucs_rcache_t *rcache, handle region)
{
	(void)ctx, (void)rcache;
	device_dereg(key_of(region));
}

static void dump(void *ctx, ucs_rcache_t *rcache, handle region, char *text, size_t room)
{
	(void)ctx, (void)rcache, (void)region;
	if (room)
		*text = '\0';
}

#ifdef UCX_HAS_MERGE
static void merge(void *ctx, ucs_rcache_t *rcache, void *arg, handle region)
{
	(void)ctx, (void)rcache, (void)arg, (void)region;
}
#endif

static void open_cache(size_t limit, bool threaded)
{
	static const ucs_rcache_ops_t ops = {
		.mem_reg = reg,
		.mem_dereg = dereg,
		.dump_region = dump,
#ifdef UCX_HAS_MERGE
		.merge = merge,
#endif
	};
	ucs_rcache_params_t params = {
		.region_struct_size = sizeof(struct keyed_region),
#ifdef UCX_ALIGNS_IN_OPEN
		.alignment = ALIGNMENT,
		.max_alignment = ALIGNMENT,
#endif
		/* Under Valgrind it cannot watch memory either. */
		.ucm_events = counted_ops ? 0 : UCM_EVENT_VM_UNMAPPED,
		.ucm_event_priority = 1000,
		.ops = &ops,
		/* With NO_PFN_CHECK it never evicts. The check itself is off by default. */
		.flags = (limit ? 0 : UCS_RCACHE_FLAG_NO_PFN_CHECK) | threaded * UCX_THREADED_FLAGS,
		.max_regions = limit ? limit : SIZE_MAX,
		.max_size = SIZE_MAX,
		.max_unreleased = SIZE_MAX,
	};
	ucs_status_t status = ucs_rcache_create(&params, "bench", NULL, &cache);

	if (status != UCS_OK)
		skip("ucs_rcache_create: %s", ucs_status_string(status));
}

static const char *version(void)
{
	return "UCX " UCX_VERSION;
}

const struct subject subject = { .version = version, .open = open_cache };
