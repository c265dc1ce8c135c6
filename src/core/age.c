/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/age.h"

#include "core/evict.h"
#include "core/invalidate.h"
#include "os/syscall.h"

/* A miss waits for the lock no longer than so many entries take. */
#define SLICE 256
#define SHORTEST_PERIOD_MS 10
#define NS_PER_MS UINT64_C(1000000)

static void age_entry(struct regcache *cache, struct rgc_entry *entry)
{
	/* A parked one is held. */
	if (!(entry->state & RGC_LIVE) || rgc_stage_of(entry) > RGC_STAGE_MAIN)
		return;
	/* The reference has earned this, and eviction would no longer find it. */
	if (entry->state & RGC_REFERENCED) {
		rgc_holds_sweep(&cache->holds, entry, 0);
		rgc_queue_renew(rgc_queues_of(cache, entry), &cache->pool, entry);
	}
	if (*rgc_traits_of(entry) & RGC_AGING)
		cache->stats.expired += rgc_evict_entry(cache, entry, &cache->dead);
	else if ((entry->state & (RGC_REFERENCED | RGC_COUNT_MASK)) == RGC_BIAS)
		*rgc_traits_of(entry) |= RGC_AGING;
}

/* By the pool, where a place stays valid while the lock is dropped. */
static void age_all(struct regcache *cache)
{
	uint32_t id = 0, seen = 0;

	rgc_cache_lock(cache);
	while (cache->entries && (id = rgc_entry_pool_next(&cache->pool, id))) {
		age_entry(cache, rgc_entry_at(&cache->pool, id));
		if (++seen % SLICE)
			continue;
		rgc_cache_unlock(cache);
		rgc_nap(RGC_NAP_NS); /* the lock is not fair */
		rgc_cache_lock(cache);
	}
	rgc_note_dead(cache);
	rgc_cache_unlock(cache);
}

uint32_t rgc_age_if_due(struct regcache *cache, uint64_t *aged_ns)
{
	uint64_t period = rgc_max(RGC_READ_ONCE(&cache->config.max_idle_ms), SHORTEST_PERIOD_MS);
	uint64_t waited = (rgc_now_ns() - *aged_ns) / NS_PER_MS;

	if (period == UINT64_MAX)
		return 0;
	if (waited >= period) {
		age_all(cache);
		*aged_ns = rgc_now_ns();
		waited = 0;
	}
	return (uint32_t)rgc_min(period - waited, INT32_MAX);
}
