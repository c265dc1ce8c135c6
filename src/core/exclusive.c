/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/exclusive.h"

#include "core/invalidate.h"

/* Under the lock, so that no sweep is looking at the slots. A hit does not wait for it. */
void rgc_exclusive_begin(struct rgc_thread_holds *own)
{
	struct regcache *cache = own->cache;

	own->exclusive_at = own->hits + RGC_EXCLUSIVE_RETRY_HITS;
	if (!cache->holds.may_be_exclusive || rgc_rseq_is_withheld() || rgc_rseq_is_resting() ||
	    !rgc_trylock(&cache->events.lock))
		return;
	if (cache->holds.may_be_exclusive) {
		RGC_WRITE_ONCE(&own->exclusive, own->group);
		RGC_WRITE_ONCE(&own->permit, rgc_rseq_may_swap() ? own->group : 0);
	}
	rgc_cache_unlock(cache);
}
