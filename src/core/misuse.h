/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tells a caller's mistakes with a region from what it may do. Each is logged and counted, and the
 * build with assertions then traps. Holds are all alike, so a put too many shows only once nobody
 * else has one.
 */
#pragma once

#include "core/cache.h"

/* These need no lock held. `call` names the public function. */

void rgc_report_foreign(struct regcache *cache, const struct rgc_entry *entry, const char *call);
/* For an entry that does not seem held. False, with a report, if it is not. */
bool rgc_confirm_held(struct regcache *cache, struct rgc_entry *entry, const char *call);
/* Reports the puts too many that only a later sweep could tell. */
void rgc_report_overdrawn(struct regcache *cache);

static inline bool rgc_check_owner(struct regcache *cache, const struct rgc_entry *entry,
				   const char *call)
{
	if (RGC_LIKELY(rgc_entry_pool_owns(&cache->pool, entry)))
		return true;
	rgc_report_foreign(cache, entry, call);
	return false;
}

static inline bool rgc_check_held(struct regcache *cache, struct rgc_entry *entry, uint64_t state,
				  const char *call)
{
	return rgc_seems_held(&cache->holds, entry, state) || rgc_confirm_held(cache, entry, call);
}
