/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/place.h"

void rgc_plant(struct regcache *cache, struct rgc_entry *entry, const struct rgc_trail *trail)
{
	rgc_tree_insert(&cache->tree, &rgc_links_of(entry)->node, rgc_entry_range(entry), trail);
}

void rgc_place(struct regcache *cache, struct rgc_entry *entry, enum rgc_place place)
{
	uint64_t state = entry->state + 1;
	uint32_t serial;

	rgc_set_place(entry, place);
	state |= rgc_is_kept(entry) ? RGC_BIAS : RGC_UNBIASED;
	if (place != RGC_PLACE_LOOSE)
		state |= RGC_LIVE;
	/* A NULL address is an error, which the plain path does not look for. */
	cache->serial += 2;
	serial = cache->serial | (state & RGC_SPECIAL || !entry->region.addr);
	/* Pairs with a hit's first load of the seal, which comes before those of the bounds. */
	__atomic_store_n(&entry->seal, rgc_seal(entry->region.access, serial), __ATOMIC_RELEASE);
	/* Pairs with a hit's load of the state, after which it trusts the region. */
	atomic_store_explicit(&entry->state, state, memory_order_release);
	if (cache->keys.buckets)
		rgc_keys_add(&cache->keys, &cache->tree, cache->entries, entry);
	if (rgc_is_kept(entry))
		rgc_queue_join(&cache->queues, &cache->pool, entry);
}

/* For an entry that is no longer live. */
static void make_loose(struct regcache *cache, struct rgc_entry *entry)
{
	if (rgc_place_of(entry) >= RGC_PLACE_LOOSE)
		return;
	if (rgc_is_kept(entry))
		rgc_queue_leave(&cache->queues, &cache->pool, entry);
	if (rgc_is_indexed(entry))
		rgc_index_remove(&cache->index, entry);
	rgc_set_place(entry, RGC_PLACE_LOOSE);
}

static void take_out(struct regcache *cache, struct rgc_entry *entry)
{
	if (rgc_place_of(entry) == RGC_PLACE_NOWHERE)
		return;
	rgc_tree_remove(&cache->tree, &rgc_links_of(entry)->node);
	if (cache->keys.buckets)
		rgc_keys_remove(&cache->keys, &cache->pool, entry);
	rgc_set_place(entry, RGC_PLACE_NOWHERE);
}

void rgc_condemn(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	if (entry->state & RGC_LIVE)
		entry->state &= ~RGC_LIVE;
	make_loose(cache, entry);
	take_out(cache, entry);
	rgc_links_of(entry)->next = batch->first;
	batch->first = rgc_id_of(entry);
	batch->count++;
	cache->entries--;
	if (batch == &cache->dead)
		cache->stats.dead_bytes += entry->region.len;
}

void rgc_loosen(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	uint64_t state;

	if (rgc_place_of(entry) >= RGC_PLACE_LOOSE)
		return;
	state = rgc_holds_sweep(&cache->lanes, entry, RGC_LIVE);
	make_loose(cache, entry);
	/* Without the bias, whoever brings the count to 0 deregisters it: a put, or we. */
	if (!(state & RGC_UNBIASED) &&
	    (atomic_fetch_add(&entry->state, RGC_UNBIASED - RGC_BIAS) & RGC_COUNT_MASK) == RGC_BIAS)
		rgc_condemn(cache, entry, batch);
}

void rgc_bar(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	rgc_loosen(cache, entry, batch);
	take_out(cache, entry);
}
