/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When a thread has its slots to itself, and so needs no locked instruction for them. Ending that
 * from outside interrupts every running thread, so each time it takes twice the hits to earn again.
 */
#include "core/cache.h"

#define MOST_DOUBLINGS 10

static void postpone(struct rgc_lane *lane)
{
	RGC_POKE(&lane->solo_at,
		 RGC_PEEK(&lane->hits) + (RGC_SOLO_HITS << RGC_PEEK(&lane->interruptions)));
}

/* Under the lock, so that no sweep is looking at the slots. A hit does not wait for it. */
void rgc_solo_begin(struct rgc_lane *lane)
{
	struct regcache *cache = lane->cache;

	if (!cache->lanes.may_go_solo || rgc_rseq_is_withheld() ||
	    !rgc_trylock(&cache->inbox.lock)) {
		postpone(lane);
		return;
	}
	if (cache->lanes.may_go_solo) {
		RGC_POKE(&lane->solo, lane->group);
		RGC_POKE(&lane->solo_at, UINT64_MAX);
	}
	rgc_cache_unlock(cache);
}

void rgc_solo_end(struct rgc_lanes *lanes)
{
	for (uint32_t number = 1; number <= lanes->last; number++) {
		struct rgc_lane *lane = lanes->of[number];

		if (!lane || !lane->solo || number == rgc_thread.number)
			continue;
		RGC_POKE(&lane->solo, 0); /* the barrier orders it */
		if (lane->interruptions < MOST_DOUBLINGS)
			RGC_POKE(&lane->interruptions, lane->interruptions + 1);
		postpone(lane);
	}
	if (!rgc_rseq_barrier())
		lanes->may_go_solo = false;
}
