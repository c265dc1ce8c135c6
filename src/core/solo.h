/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When a thread has its slots to itself, and so needs no locked instruction for them. Ending that
 * from outside interrupts every running thread, so each time it takes twice the hits to earn again.
 */
#ifndef RGC_SOLO_H
#define RGC_SOLO_H

#include "core/cache.h"

void rgc_solo_begin(struct rgc_lane *lane);

RGC_INLINE void rgc_lane_count_hit(struct rgc_lane *lane)
{
	RGC_BUMP(&lane->hits);
	if (rgc_solo_is_due(lane))
		rgc_solo_begin(lane);
}

static inline void rgc_count_hit(struct rgc_lanes *lanes, struct rgc_lane *lane)
{
	if (RGC_LIKELY(lane))
		rgc_lane_count_hit(lane);
	else
		lanes->hits_without_lane++;
}

#endif
