/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/put.h"

#include "core/invalidate.h"
#include "core/reap.h"
#include "core/stage.h"

/* Returns dereg()'s result, if it came to that. */
static RGC_NOINLINE int after_last_put(struct regcache *cache, struct rgc_entry *entry)
{
	struct rgc_batch batch = { 0 };

	rgc_cache_lock(cache);
	cache->released += entry->region.len;
	if (!rgc_is_kept(entry)) {
		rgc_entry_queue_dereg(cache, entry, &batch);
		return rgc_unlock_and_dereg(cache, batch);
	}
	rgc_queue_unpark(&cache->queues, &cache->pool, entry);
	/* With nothing held, only this keeps another thread from closing the cache under us. */
	cache->inflight_ops_begun++;
	rgc_cache_unlock(cache);
	cache->inflight_ops_done++;
	return 0;
}

static bool drop(struct regcache *cache, struct rgc_entry *entry)
{
	return rgc_hold_drop(rgc_own_holds(&cache->holds), entry);
}

void rgc_put(struct regcache *cache, struct rgc_entry *entry)
{
	if (drop(cache, entry))
		after_last_put(cache, entry);
}

static RGC_NOINLINE void put_slowly(struct regcache *cache, struct rgc_entry *entry)
{
	if (!entry || rgc_is_inherited(cache, entry))
		return;
	if (cache->events.pending)
		rgc_reap(cache);
	rgc_put(cache, entry);
}

void regcache_put(struct regcache *cache, const struct regcache_region *region)
{
	struct rgc_entry *entry = rgc_entry_of(region);
	struct rgc_thread_holds *own;

	if (RGC_UNLIKELY(!cache))
		return;
	own = rgc_own_holds(&cache->holds);
	if (RGC_UNLIKELY(!own || cache->events.pending ||
			 !rgc_slot_swap(own, rgc_slot_for(own, entry), rgc_slot_tag(entry), 0)))
		put_slowly(cache, entry);
}

void regcache_hold(struct regcache *cache, const struct regcache_region *region)
{
	RGC_ASSERT(!cache || !region || rgc_entry_of(region)->state & RGC_COUNT_MASK);
	if (cache && region)
		rgc_entry_of(region)->state++;
}

int regcache_retire(struct regcache *cache, const struct regcache_region *region)
{
	struct rgc_entry *entry = rgc_entry_of(region);
	struct rgc_batch none = { 0 };

	if (!cache || !region)
		return -EINVAL;
	if (rgc_is_inherited(cache, entry))
		return -EINPROGRESS;
	rgc_cache_lock(cache);
	rgc_entry_revoke(cache, entry, &none); /* our hold keeps it out of the batch */
	rgc_unlock_and_dereg(cache, rgc_take_dead(cache));
	return drop(cache, entry) ? after_last_put(cache, entry) : -EINPROGRESS;
}

int regcache_check(struct regcache *cache, const struct regcache_region *region)
{
	struct rgc_entry *entry = rgc_entry_of(region);
	const struct rgc_subscription *subscription;

	if (!cache || !region)
		return -EINVAL;
	subscription = rgc_subscription_for(cache, rgc_entry_scope(entry).memory);
	if (rgc_is_inherited(cache, entry) || !subscription ||
	    !rgc_monitor_admit(subscription->monitor, rgc_entry_range(entry)))
		return -ESTALE;
	if (rgc_event_queue_pending(&cache->events)) {
		rgc_cache_lock(cache);
		rgc_cache_unlock(cache);
	}
	return entry->state & RGC_LIVE && rgc_validate(cache, entry) ? 0 : -ESTALE;
}
