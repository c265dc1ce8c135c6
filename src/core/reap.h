/* SPDX-License-Identifier: BSD-2-Clause */
/* Who deregisters the dead regions: the next caller, a flush, or a thread while nobody calls. */
#pragma once

#include "core/dereg.h"

/* Needs the lock. Returns the dead list, for rgc_unlock_and_dereg(). */
static inline struct rgc_batch rgc_take_dead(struct regcache *cache)
{
	struct rgc_batch batch = cache->dead;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (RGC_UNLIKELY(batch.count)) {
		cache->dead = (struct rgc_batch){ 0 };
		cache->stats.dead_bytes = 0;
		cache->events.pending &= ~RGC_HAS_DEAD;
	}
	return batch;
}

/* Needs the lock, and drops it. Deregisters the dead regions, unless the cache is lazy. */
void rgc_unlock_and_reap(struct regcache *cache);
/* rgc_unlock_and_dereg(), which also waits for the reaper's batch: that may have idle regions. */
void rgc_unlock_and_drain(struct regcache *cache, struct rgc_batch batch);
void rgc_reap(struct regcache *cache);
/*
 * Waits until `*done` reaches `target`. False if it stands still for too long: dereg() may need a
 * lock that our caller holds, since the rule against that covers only one cache's gets and puts.
 */
bool rgc_await_deregs(struct regcache *cache, const _Atomic uint64_t *done, uint64_t target,
		      size_t bytes);

/* Starts the reaper, if it would have work and has not been tried. */
void rgc_reaper_start(struct regcache *cache);
/* Whether it runs, and does more than age and poll the regions. */
bool rgc_reaper_deregs(const struct regcache *cache);
void rgc_reaper_stop(struct regcache *cache);
/* Stops it, and keeps it from starting until rgc_reaper_resume(). */
void rgc_reaper_suspend(struct regcache *cache);
void rgc_reaper_resume(struct regcache *cache);
