/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/stage.h"

void rgc_entry_insert(struct regcache *cache, struct rgc_entry *entry,
		      const struct rgc_trail *trail)
{
	RGC_ASSERT_LOCKED(&cache->events.lock);
	RGC_ASSERT(!(entry->state & RGC_LIVE));
	rgc_set_add(&cache->live, entry, trail);
}

static RGC_NOINLINE void add_uncached(struct regcache *cache, struct rgc_entry *entry)
{
	rgc_set_add(&cache->uncached, entry, NULL);
	rgc_set_stage(entry, RGC_STAGE_UNCACHED);
}

/* If the table cannot grow, its trees do. */
static RGC_NOINLINE void add_key(struct regcache *cache, struct rgc_entry *entry)
{
	if (cache->keys.count < cache->keys.size ||
	    !rgc_keys_rebuild(&cache->keys, &cache->live, &cache->uncached, cache->entries))
		rgc_keys_add(&cache->keys, entry);
}

void rgc_entry_publish(struct regcache *cache, struct rgc_entry *entry, enum rgc_stage stage)
{
	uint64_t state = entry->state + 1;
	uint32_t seq;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	RGC_ASSERT((state & RGC_COUNT_MASK) == 1 && !(state & RGC_LIVE));
	RGC_ASSERT(stage <= RGC_STAGE_MAIN || stage == RGC_STAGE_WHILE_HELD ||
		   stage == RGC_STAGE_UNCACHED);
	rgc_set_stage(entry, stage);
	state |= RGC_LIKELY(rgc_is_kept(entry)) ? RGC_BIAS : RGC_UNBIASED;
	if (RGC_LIKELY(stage != RGC_STAGE_UNCACHED))
		state |= RGC_LIVE;
	else
		add_uncached(cache, entry);
	/* A NULL address is an error, which the plain path does not look for. */
	cache->seq += 2;
	seq = cache->seq | (state & RGC_SPECIAL || !entry->region.addr);
	/* Pairs with a hit's first load of access_seq, which comes before those of the bounds. */
	__atomic_store_n(&entry->access_seq, rgc_access_seq(entry->region.access, seq),
			 __ATOMIC_RELEASE);
	/* Pairs with a hit's load of the state, after which it trusts the region. */
	atomic_store_explicit(&entry->state, state, memory_order_release);
	if (RGC_UNLIKELY(cache->keys.buckets))
		add_key(cache, entry);
	if (RGC_LIKELY(rgc_is_kept(entry)))
		rgc_queue_join(rgc_queues_of(cache, entry), &cache->pool, entry);
	if (rgc_is_polled(cache, entry) && stage != RGC_STAGE_UNCACHED)
		rgc_polled_add(&cache->poll.ring, &cache->pool, entry);
	cache->bytes += entry->region.len;
}

static void leave_live(struct regcache *cache, struct rgc_entry *entry)
{
	RGC_ASSERT(!(entry->state & RGC_LIVE));
	if (RGC_LIKELY(rgc_is_kept(entry)))
		rgc_queue_leave(rgc_queues_of(cache, entry), &cache->pool, entry);
	if (rgc_is_polled(cache, entry))
		rgc_polled_remove(&cache->poll.ring, &cache->pool, entry);
	if (rgc_indexing_of(entry) != RGC_UNINDEXED)
		rgc_index_remove(&cache->index, entry);
	rgc_set_remove(&cache->live, entry);
}

static RGC_NOINLINE void leave_uncached(struct regcache *cache, struct rgc_entry *entry)
{
	rgc_set_remove(&cache->uncached, entry);
}

/* For an entry that gets can no longer hold. */
static void take_out(struct regcache *cache, struct rgc_entry *entry)
{
	if (rgc_stage_of(entry) == RGC_STAGE_REVOKED)
		return;
	if (RGC_UNLIKELY(rgc_stage_of(entry) == RGC_STAGE_UNCACHED))
		leave_uncached(cache, entry);
	else
		leave_live(cache, entry);
	if (RGC_UNLIKELY(cache->keys.buckets))
		rgc_keys_remove(&cache->keys, entry);
	rgc_set_stage(entry, RGC_STAGE_REVOKED);
}

void rgc_entry_queue_dereg(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	RGC_ASSERT_LOCKED(&cache->events.lock);
	RGC_ASSERT(entry->state & RGC_UNBIASED && !(entry->state & RGC_COUNT_MASK));
	RGC_ASSERT(cache->entries > 0);
	if (RGC_UNLIKELY(entry->state & RGC_LIVE))
		entry->state &= ~RGC_LIVE;
	take_out(cache, entry);
	rgc_links_of(entry)->next = batch->first;
	batch->first = rgc_id_of(entry);
	batch->count++;
	cache->entries--;
	cache->bytes -= entry->region.len;
	if (batch == &cache->dead)
		cache->stats.dead_bytes += entry->region.len;
}

/* Returns true if the entry was live, and is held. */
static bool stop_hits(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (rgc_stage_of(entry) >= RGC_STAGE_UNCACHED)
		return false;
	/* Without the bias, whoever brings the count to 0 deregisters it: a put, or we. */
	if (rgc_holds_sweep(&cache->holds, entry, RGC_LIVE) & RGC_UNBIASED ||
	    (atomic_fetch_add(&entry->state, RGC_UNBIASED - RGC_BIAS) & RGC_COUNT_MASK) != RGC_BIAS)
		return true;
	rgc_entry_queue_dereg(cache, entry, batch);
	return false;
}

void rgc_entry_uncache(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	if (!stop_hits(cache, entry, batch))
		return;
	leave_live(cache, entry);
	add_uncached(cache, entry);
}

void rgc_entry_revoke(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	stop_hits(cache, entry, batch);
	take_out(cache, entry);
}
