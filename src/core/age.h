/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Evicts the regions that nothing has used for max_idle_ms. A hit records no time, so the reaper
 * looks at every region that often: one that it finds idle, and then unreferenced, goes.
 */
#pragma once

#include "core/cache.h"

static inline bool rgc_ages(const struct regcache *cache)
{
	return RGC_UNLIKELY(RGC_READ_ONCE(&cache->config.max_idle_ms) != UINT64_MAX);
}

/*
 * Makes a pass if it is time, and leaves what it evicts on the dead list. `*aged_ns` is when the
 * last one ended. Returns the milliseconds to wait before the next call; 0: for ever.
 */
uint32_t rgc_age_if_due(struct regcache *cache, uint64_t *aged_ns);
