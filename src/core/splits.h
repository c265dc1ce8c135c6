/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A backend's fork protection, or its mlock(), can split a VMA in three for each region, until the
 * host has none left. No backend says so. Now and then a miss looks for new borders at the ends of
 * its range, and caches that find them keep fewer regions.
 */
#pragma once

#include "core/cache.h"

struct rgc_sample {
	uintptr_t ends[2]; /* of the range; 0 where there was a border already, or no mapping */
	bool taken, costly;
};

/* Needs the lock. */
static inline bool rgc_sample_is_due(const struct regcache *cache)
{
	return cache->stats.misses >= cache->splits.next_sample;
}

/* Needs the lock. Sets the limit in force, and returns true if it is lower than was asked. */
bool rgc_limit_regions(struct regcache *cache);

/* Before and after reg(), with no lock held. The second is only for one that succeeded. */
void rgc_sample_begin(struct regcache *cache, const struct rgc_want *what,
		      struct rgc_sample *sample);
void rgc_sample_end(struct regcache *cache, const struct rgc_sample *sample);
