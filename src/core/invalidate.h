/* SPDX-License-Identifier: BSD-2-Clause */
/* How news of changed pages reaches a cache. */
#pragma once

#include "core/cache.h"

extern RGC_HIDDEN const struct rgc_event_ops rgc_cache_event_ops;

static inline void rgc_cache_lock(struct regcache *cache)
{
	rgc_event_queue_lock(&cache->events, &rgc_cache_event_ops);
}

static inline void rgc_cache_unlock(struct regcache *cache)
{
	rgc_event_queue_unlock(&cache->events, &rgc_cache_event_ops);
}

void rgc_reaper_wake(struct regcache *cache);
/* Tells the next caller, and the reaper, if there are dead regions. Needs the lock. */
void rgc_note_dead(struct regcache *cache);

void rgc_subscribe(struct regcache *cache, struct rgc_subscription *subscription,
		   struct regcache_monitor *monitor, uint32_t kind);
const struct rgc_subscription *rgc_device_subscription(const struct regcache *cache,
						       uint32_t memory);

/* The subscription whose monitor vouches for this memory, or NULL. */
static inline const struct rgc_subscription *rgc_subscription_for(const struct regcache *cache,
								  uint32_t memory)
{
	return RGC_UNLIKELY(REGCACHE_MEMORY_KIND(memory)) ? rgc_device_subscription(cache, memory)
							  : &cache->host;
}

/* Needs the lock. If the entry is idle it joins the dead. */
void rgc_entry_invalidate(struct regcache *cache, struct rgc_entry *entry, bool end_key);
/* Asks a held entry's monitor about a part of it, if it must be asked. A no stops all its hits. */
bool rgc_validate(struct regcache *cache, struct rgc_entry *entry, struct rgc_range part);
/* The same for an access by key, if a no would also end the key. */
bool rgc_validate_key(struct regcache *cache, struct rgc_entry *entry, uint64_t iova, size_t len);
