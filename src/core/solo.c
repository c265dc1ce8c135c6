/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/solo.h"

#include "core/invalidate.h"

/* Under the lock, so that no sweep is looking at the slots. A hit does not wait for it. */
void rgc_solo_begin(struct rgc_lane *lane)
{
	struct regcache *cache = lane->cache;

	if (!cache->lanes.may_go_solo || rgc_rseq_is_withheld() ||
	    !rgc_trylock(&cache->inbox.lock)) {
		rgc_solo_postpone(lane);
		return;
	}
	if (cache->lanes.may_go_solo) {
		RGC_POKE(&lane->solo, lane->group);
		RGC_POKE(&lane->solo_at, UINT64_MAX);
	}
	rgc_cache_unlock(cache);
}
