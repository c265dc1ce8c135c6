/* SPDX-License-Identifier: BSD-2-Clause */
/* A plugin with a copy of the library of its own, and one cache. */
#include "copy.h"

#include <regcache/rocm.h>

static struct regcache_monitor *monitor;
static struct regcache *cache;

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	static uint64_t keys;

	(void)ctx, (void)req;
	region->rkey = ++keys;
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx, (void)region;
	return 0;
}

int copy_open(void)
{
	const struct regcache_backend backend = { .size = sizeof(backend),
						  .reg = reg,
						  .dereg = dereg };

	return regcache_rocm_monitor_open(0, &monitor) || regcache_open(&backend, NULL, &cache) ||
	       regcache_monitor_attach(cache, REGCACHE_MEMORY_ROCM, monitor);
}

uint64_t copy_key_of(const void *addr, size_t len)
{
	const struct regcache_request req = { .size = sizeof(req),
					      .addr = (uintptr_t)addr,
					      .len = len,
					      .memory = REGCACHE_MEMORY_ROCM };
	const struct regcache_region *region;
	uint64_t key;

	if (regcache_get_ex(cache, &req, &region))
		return 0;
	key = region->rkey;
	regcache_put(cache, region);
	return key;
}

int copy_close(void)
{
	return regcache_close(cache) || regcache_monitor_close(monitor);
}
