/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/put.h"

#include "core/evict.h"
#include "core/invalidate.h"
#include "core/misuse.h"
#include "core/reap.h"
#include "core/stage.h"

/* Returns dereg()'s result, if it came to that. */
static RGC_NOINLINE int after_last_put(struct regcache *cache, struct rgc_entry *entry,
				       bool retires)
{
	struct rgc_batch batch = { 0 },
			 *to = rgc_is_lazy(cache) && !retires ? &cache->dead : &batch;

	rgc_cache_lock(cache);
	if (rgc_is_kept(entry)) {
		rgc_queue_unpark(rgc_queues_of(cache, entry), &cache->pool, entry);
		rgc_evict_to_limits(cache, to); /* they may have been lowered while it was held */
	} else {
		rgc_entry_queue_dereg(cache, entry, to);
	}
	if (batch.count)
		return rgc_unlock_and_dereg(cache, batch);
	/* With nothing held, only this keeps another thread from closing the cache under us. */
	cache->inflight_ops_begun++;
	rgc_cache_unlock(cache);
	cache->inflight_ops_done++;
	return 0;
}

void rgc_put(struct regcache *cache, struct rgc_entry *entry)
{
	if (rgc_hold_drop(rgc_own_holds(&cache->holds), entry))
		after_last_put(cache, entry, false);
}

/* Drops a caller's hold, if there is one. True if it was the last of an unbiased entry. */
RGC_INLINE bool drop_checked(struct regcache *cache, struct rgc_entry *entry, const char *call)
{
	for (uint64_t state = entry->state;;) {
		if (RGC_UNLIKELY(!rgc_seems_held(&cache->holds, entry, state))) {
			if (!rgc_confirm_held(cache, entry, call))
				return false;
			state = entry->state;
		} else if (rgc_slot_drop(rgc_own_holds(&cache->holds), entry)) {
			return false;
		} else if (atomic_compare_exchange_weak(&entry->state, &state, state - 1)) {
			return (state & RGC_COUNT_MASK) == 1;
		}
	}
}

static RGC_NOINLINE void put_checked(struct regcache *cache, struct rgc_entry *entry)
{
	if (!entry || !rgc_check_owner(cache, entry, "regcache_put") ||
	    rgc_is_inherited(cache, entry))
		return;
	if (cache->events.pending)
		rgc_reap(cache);
	if (drop_checked(cache, entry, "regcache_put"))
		after_last_put(cache, entry, false);
}

/* Most other puts are of a kept region that has several holds in the slot, or one in its count. */
static RGC_NOINLINE void put_counted(struct regcache *cache, struct rgc_entry *entry,
				     struct rgc_thread_holds *own)
{
	uint64_t state;

	if (rgc_slot_drop(own, entry))
		return;
	state = entry ? entry->state : 0;
	if (RGC_UNLIKELY(!(state & RGC_IS_ENTRY) || (state & RGC_COUNT_MASK) <= RGC_BIAS ||
			 rgc_chunk_of(entry)->pool != &cache->pool ||
			 rgc_chunk_of(entry)->generation != cache->pool.generation ||
			 !atomic_compare_exchange_strong(&entry->state, &state, state - 1)))
		put_checked(cache, entry);
}

RGC_ALIGNED void regcache_put(struct regcache *cache, const struct regcache_region *region)
{
	struct rgc_entry *entry = rgc_entry_of(region);
	struct rgc_thread_holds *own;

	if (RGC_UNLIKELY(!cache))
		return;
	own = rgc_own_holds(&cache->holds);
	/* Another thread may have put the hold that the slot shows. Only assertions pay to know. */
	if (RGC_UNLIKELY(!own) || RGC_UNLIKELY(cache->events.pending) ||
	    (RGC_WITH_ASSERTIONS && entry && rgc_counted_holds(entry->state) < 0))
		put_checked(cache, entry);
	else if (RGC_UNLIKELY(
			 !rgc_slot_swap(own, rgc_slot_for(own, entry), rgc_slot_tag(entry), 0)))
		put_counted(cache, entry, own);
}

void regcache_hold(struct regcache *cache, const struct regcache_region *region)
{
	struct rgc_entry *entry = rgc_entry_of(region);

	if (cache && region && rgc_check_owner(cache, entry, __func__) &&
	    !rgc_is_inherited(cache, entry) && rgc_check_held(cache, entry, entry->state, __func__))
		entry->state++;
}

int regcache_retire(struct regcache *cache, const struct regcache_region *region)
{
	struct rgc_entry *entry = rgc_entry_of(region);
	struct rgc_batch batch;

	if (!cache || !region || !rgc_check_owner(cache, entry, __func__))
		return -EINVAL;
	if (rgc_is_inherited(cache, entry))
		return -EINPROGRESS;
	if (!rgc_check_held(cache, entry, entry->state, __func__))
		return -EINVAL;
	rgc_cache_lock(cache);
	batch = rgc_take_dead(cache);
	rgc_entry_revoke(cache, entry, &batch); /* a true hold keeps it out of the batch */
	rgc_unlock_and_dereg(cache, batch);
	return drop_checked(cache, entry, __func__) ? after_last_put(cache, entry, true)
						    : -EINPROGRESS;
}

int regcache_check(struct regcache *cache, const struct regcache_region *region)
{
	struct rgc_entry *entry = rgc_entry_of(region);
	const struct rgc_subscription *subscription;

	if (!cache || !region || !rgc_check_owner(cache, entry, __func__))
		return -EINVAL;
	rgc_reuse_never_defer(&cache->reuse);
	subscription = rgc_subscription_for(cache, rgc_entry_scope(entry).memory);
	if (rgc_is_inherited(cache, entry) || !subscription || !(entry->state & RGC_LIVE) ||
	    !rgc_monitor_admit(subscription->monitor, rgc_entry_range(entry)))
		return -ESTALE;
	if (rgc_event_queue_pending(&cache->events)) {
		rgc_cache_lock(cache);
		rgc_cache_unlock(cache);
	}
	return entry->state & RGC_LIVE && rgc_validate(cache, entry, rgc_entry_range(entry))
		       ? 0
		       : -ESTALE;
}
