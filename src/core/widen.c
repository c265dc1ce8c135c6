/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/widen.h"

#include "core/stage.h"

/* A merged region is at most this many times the request that made it. */
#define MERGE_FACTOR 16

/* Both jobs are optimisations, so they end once they have met this many regions in vain. */
#define MAX_PASSED 128

struct merging {
	const struct regcache *cache;
	struct rgc_want *what;
	struct rgc_range asked;
	size_t widest;
	uint32_t how, passed;
};

struct superseding {
	struct regcache *cache;
	const struct rgc_entry *by;
	struct rgc_batch *batch;
	uint32_t passed;
};

static bool may_replace(const struct regcache *cache, uint32_t access,
			const struct rgc_entry *entry)
{
	return !((entry->region.access ^ access) & cache->exact_rights);
}

static bool absorb(void *arg, struct rgc_entry *entry)
{
	struct merging *merging = arg;
	const struct regcache *cache = merging->cache;
	const struct rgc_range theirs = rgc_entry_range(entry), asked = merging->asked;
	struct rgc_want *what = merging->what;
	struct rgc_range hull = rgc_range_hull(what->range, theirs);

	if (!may_replace(cache, what->access, entry) ||
	    (rgc_range_len(hull) - 1) / MERGE_FACTOR >= rgc_range_len(asked) ||
	    rgc_range_len(hull) > rgc_min(merging->widest, cache->config.max_bytes))
		return ++merging->passed == MAX_PASSED;
	what->range = hull;
	what->access |= entry->region.access;
	/* The same range with more rights is only an upgrade. */
	if (theirs.start != asked.start || theirs.end != asked.end)
		merging->how = RGC_WIDENED_BY_MERGE;
	return false;
}

static uint32_t merge(const struct regcache *cache, struct rgc_want *what, size_t widest)
{
	struct merging merging = { cache, what, what->range, widest, 0, 0 };

	rgc_set_visit_scope(&cache->live, what->scope, what->range, absorb, &merging);
	return merging.how;
}

RGC_NOINLINE uint32_t rgc_widen(const struct rgc_lookup *lookup, struct rgc_want *what,
				size_t widest)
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
		how |= merge(cache, what, widest);
	return how;
}

static RGC_NOINLINE bool drop_if_redundant(void *arg, struct rgc_entry *entry)
{
	struct superseding *superseding = arg;
	uint32_t access = superseding->by->region.access;

	if (!may_replace(superseding->cache, access, entry) || entry->region.access & ~access ||
	    !rgc_range_covers(rgc_entry_range(superseding->by), rgc_entry_range(entry)))
		return ++superseding->passed == MAX_PASSED;
	rgc_entry_uncache(superseding->cache, entry, superseding->batch);
	return false;
}

void rgc_supersede(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	struct superseding superseding = { cache, entry, batch, 0 };

	RGC_ASSERT_LOCKED(&cache->events.lock);
	rgc_set_visit_within(&cache->live, entry, drop_if_redundant, &superseding);
}
