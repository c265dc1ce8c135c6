/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/evict.h"

#include "core/stage.h"

/* Probation gives up a region while it has more than this fraction of them, or of their bytes. */
#define PROBATION_SHARE 10

/* A giant is more than this fraction of the byte limit, and this many times the mean region. */
#define GIANT_SHARE 8
#define GIANT_FACTOR 4

static struct rgc_queue *choose_queue(struct regcache *cache, bool spare_main)
{
	struct rgc_queue *probation = &cache->queues.of[RGC_STAGE_PROBATION];
	struct rgc_queue *proven = &cache->queues.of[RGC_STAGE_MAIN];

	if (spare_main || !proven->head)
		return probation;
	if (probation->head && (probation->regions * PROBATION_SHARE > cache->queues.regions ||
				probation->bytes > cache->queues.bytes / PROBATION_SHARE))
		return probation;
	return proven;
}

/*
 * With no reference since the last sweep, the count is the whole truth. An idle entry is evicted. A
 * held one is parked off its queue, so that it is not looked at again and again.
 */
static bool evict_or_park(struct regcache *cache, struct rgc_entry *entry, uint64_t state,
			  struct rgc_batch *batch)
{
	bool idle = (state & RGC_COUNT_MASK) == RGC_BIAS;
	bool proven = rgc_stage_of(entry) == RGC_STAGE_MAIN;
	uint64_t unbiased = state + RGC_UNBIASED - RGC_BIAS;

	if (state & RGC_REFERENCED ||
	    !atomic_compare_exchange_strong(&entry->state, &state,
					    idle ? unbiased & ~RGC_LIVE : unbiased))
		return false;
	if (!idle) {
		rgc_queue_park(&cache->queues, &cache->pool, entry);
		return false;
	}
	rgc_history_note(&cache->history, rgc_entry_scope(entry), entry->region.addr,
			 proven ? RGC_REMOVAL_EVICTED : RGC_REMOVAL_EVICTED_UNPROVEN);
	rgc_entry_queue_dereg(cache, entry, batch);
	cache->stats.evictions++;
	return true;
}

static inline bool evict_one(struct regcache *cache, bool spare_main, struct rgc_batch *batch)
{
	RGC_ASSERT_LOCKED(&cache->events.lock);
	/* Hits can renew references as fast as we clear them, so they count for two laps only. */
	for (size_t turns = 0;; turns++) {
		const struct rgc_queue *queue = choose_queue(cache, spare_main);
		struct rgc_entry *entry = rgc_entry_at(&cache->pool, queue->head);
		uint64_t state = entry->state;

		if (!queue->head)
			return false;
		if (state & RGC_REFERENCED) {
			rgc_holds_sweep(&cache->holds, entry, 0);
			if (turns < 2 * cache->queues.regions) {
				rgc_queue_leave(&cache->queues, &cache->pool, entry);
				rgc_set_stage(entry, RGC_STAGE_MAIN);
				rgc_queue_join(&cache->queues, &cache->pool, entry);
				continue;
			}
			state = entry->state;
		}
		if (evict_or_park(cache, entry, state, batch))
			return true;
	}
}

void rgc_evict(struct regcache *cache, size_t count, struct rgc_batch *batch)
{
	while (count-- && evict_one(cache, false, batch))
		;
}

static bool is_giant(const struct regcache *cache, size_t len)
{
	return len > cache->config.max_bytes / GIANT_SHARE && cache->queues.regions &&
	       len / GIANT_FACTOR > cache->queues.bytes / cache->queues.regions;
}

enum rgc_stage rgc_make_room(struct regcache *cache, const struct rgc_want *what,
			     struct rgc_removal removal, struct rgc_batch *batch)
{
	const struct rgc_queues *kept = &cache->queues;
	const struct rgc_config *config = &cache->config;
	size_t len = rgc_range_len(what->range);
	bool came_back =
		removal.reason == RGC_REMOVAL_EVICTED_UNPROVEN && removal.age <= kept->regions;
	bool spare_main = !came_back && is_giant(cache, len);

	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (kept->regions >= cache->history.size)
		rgc_history_grow(&cache->history);
	if (len > config->max_bytes)
		return RGC_STAGE_UNCACHED;
	while (kept->regions >= config->max_regions || kept->bytes > config->max_bytes - len) {
		/* Where only the count is short, a giant displaces one region like any other. */
		bool spare = spare_main && kept->bytes > config->max_bytes - len;

		if (!evict_one(cache, spare, batch)) {
			rgc_history_note(&cache->history, what->scope, what->range.start,
					 RGC_REMOVAL_EVICTED_UNPROVEN);
			return RGC_STAGE_UNCACHED;
		}
	}
	return came_back ? RGC_STAGE_MAIN : RGC_STAGE_PROBATION;
}
