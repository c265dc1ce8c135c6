/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/widen.h"

#include "core/stage.h"

/* A merged region is at most this many times the request that made it. */
#define MERGE_FACTOR 16

static bool may_replace(const struct regcache *cache, const struct rgc_want *what,
			const struct rgc_entry *entry)
{
	return entry->state & RGC_LIVE && rgc_scope_equal(rgc_entry_scope(entry), what->scope) &&
	       !((entry->region.access ^ what->access) & cache->exact_rights);
}

static uint32_t merge(struct regcache *cache, struct rgc_want *what)
{
	const struct rgc_range asked = what->range;
	uint32_t how = 0;

	RGC_TREE_FOR_EACH (node, &cache->tree, asked) {
		struct rgc_range hull = rgc_range_hull(what->range, rgc_node_range(node));
		const struct rgc_entry *entry = rgc_entry_at_node(node);

		if (!may_replace(cache, what, entry) ||
		    (rgc_range_len(hull) - 1) / MERGE_FACTOR >= rgc_range_len(asked) ||
		    rgc_range_len(hull) > rgc_min(cache->backend.max_len, cache->config.max_bytes))
			continue;
		what->range = hull;
		what->access |= entry->region.access;
		/* The same range with more rights is only an upgrade. */
		if (node->start != asked.start || node->end != asked.end)
			how = RGC_WIDENED_BY_MERGE;
	}
	return how;
}

uint32_t rgc_widen(const struct rgc_lookup *lookup, struct rgc_want *what)
{
	struct regcache *cache = lookup->cache;
	uint32_t how = 0;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (lookup->wrong_rights) {
		what->access |= lookup->their_rights & ~cache->exact_rights;
		how = RGC_WIDENED_BY_UPGRADE;
	}
	/* Neighbours in device memory are separate allocations, freed one by one. */
	if (cache->config.flags & REGCACHE_MERGE && !REGCACHE_MEMORY_KIND(what->scope.memory))
		how |= merge(cache, what);
	return how;
}

void rgc_supersede(struct regcache *cache, const struct rgc_want *what, struct rgc_batch *batch)
{
	RGC_ASSERT_LOCKED(&cache->events.lock);
	RGC_TREE_FOR_EACH (node, &cache->tree, what->range) {
		struct rgc_entry *entry = rgc_entry_at_node(node);

		if (may_replace(cache, what, entry) && !(entry->region.access & ~what->access) &&
		    rgc_range_covers(what->range, rgc_node_range(node)))
			rgc_entry_uncache(cache, entry, batch);
	}
}
