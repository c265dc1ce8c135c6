/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and changes the limits of an open cache. */
#include "base/sized.h"
#include "core/evict.h"
#include "core/invalidate.h"
#include "core/reap.h"
#include "core/splits.h"

#define LIMITS_SIZE_1_1 RGC_SIZE_THROUGH(struct regcache_limits, max_regions)

int regcache_read_limits(struct regcache *cache, struct regcache_limits *limits)
{
	struct regcache_limits ours = { .size = sizeof(ours) };

	if (!cache || rgc_sized_check(limits, LIMITS_SIZE_1_1))
		return -EINVAL;
	rgc_fork_check();
	rgc_cache_lock(cache);
	ours.max_regions = cache->max_regions_asked;
	ours.max_bytes = cache->config.max_bytes;
	ours.max_idle_ms = cache->config.max_idle_ms;
	ours.max_device_regions = cache->config.max_device_regions;
	ours.max_device_bytes = cache->config.max_device_bytes;
	rgc_cache_unlock(cache);
	rgc_sized_write(limits, &ours, sizeof(ours));
	return 0;
}

int regcache_set_limits(struct regcache *cache, const struct regcache_limits *limits)
{
	struct regcache_limits ours;
	bool keeps_any;

	if (!cache)
		return -EINVAL;
	if (rgc_sized_read(&ours, sizeof(ours), limits, LIMITS_SIZE_1_1)) {
		rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
			"the limits are NULL, their size is not set, or they have fields that this "
			"version lacks");
		return -EINVAL;
	}
	rgc_fork_check();
	rgc_cache_lock(cache);
	if (ours.max_regions) {
		cache->max_regions_asked = rgc_min(ours.max_regions, cache->backend.max_regions);
		rgc_limit_regions(cache);
	}
	if (ours.max_bytes)
		cache->config.max_bytes = ours.max_bytes;
	if (ours.max_idle_ms)
		RGC_WRITE_ONCE(&cache->config.max_idle_ms, ours.max_idle_ms);
	if (ours.max_device_regions)
		cache->config.max_device_regions =
			rgc_min(ours.max_device_regions, cache->backend.max_regions);
	if (ours.max_device_bytes)
		cache->config.max_device_bytes = ours.max_device_bytes;
	rgc_evict_to_limits(cache, &cache->dead);
	keeps_any = rgc_kept(cache).regions;
	rgc_unlock_and_reap(cache);
	/* Otherwise the next miss does. */
	if (keeps_any)
		rgc_reaper_start(cache);
	rgc_reaper_wake(cache);
	return 0;
}
