/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When a thread has its slots to itself, and so needs no locked instruction for them. Ending that
 * from outside interrupts every running thread, so for a while afterwards no thread gets it again.
 */
#pragma once

#include "core/cache.h"

void rgc_exclusive_begin(struct rgc_thread_holds *own);

RGC_INLINE void rgc_count_own_hit(struct rgc_thread_holds *own)
{
	RGC_BUMP(&own->hits);
	if (rgc_exclusive_is_due(own))
		rgc_exclusive_begin(own);
}

/* The statistics leave out a get by key, so it brings the next try nearer instead. */
RGC_INLINE void rgc_count_key_hit(struct rgc_thread_holds *own)
{
	own->exclusive_at -= own->exclusive_at > 0;
	if (rgc_exclusive_is_due(own))
		rgc_exclusive_begin(own);
}

static inline void rgc_count_hit(struct rgc_holds *holds, struct rgc_thread_holds *own)
{
	if (RGC_LIKELY(own))
		rgc_count_own_hit(own);
	else
		holds->hits_without_slots++;
}
