/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing a cache, and readying it again after a fork. */
#pragma once

#include "core/cache.h"

int rgc_cache_start(struct regcache *cache);

/* Readies the cache for use in this process. */
static inline int rgc_cache_enter(struct regcache *cache)
{
	return RGC_LIKELY(rgc_cache_is_ready(cache)) ? 0 : rgc_cache_start(cache);
}
