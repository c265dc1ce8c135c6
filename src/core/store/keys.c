/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/keys.h"

#define FIRST_SIZE 1024

void rgc_keys_add(struct rgc_keys *keys, struct rgc_entry *entry)
{
	const struct regcache_region *region = &entry->region;
	const struct rgc_key key = { region->rkey, region->access };

	rgc_tree_insert(rgc_keys_bucket(keys, region->rkey), &key, rgc_node_of(entry, RGC_BY_RKEY),
			rgc_range_of(region->iova, region->len), NULL);
	keys->count++;
}

static bool add_visited(void *keys, struct rgc_entry *entry)
{
	rgc_keys_add(keys, entry);
	return false;
}

bool rgc_keys_rebuild(struct rgc_keys *keys, const struct rgc_set *live,
		      const struct rgc_set *uncached, size_t entries)
{
	struct rgc_keys fresh = { .size = FIRST_SIZE };

	while (fresh.size <= entries)
		fresh.size *= 2;
	fresh.buckets = rgc_map(fresh.size * sizeof(*fresh.buckets));
	if (!fresh.buckets)
		return false;
	rgc_set_visit_all(live, add_visited, &fresh);
	rgc_set_visit_all(uncached, add_visited, &fresh);
	rgc_keys_destroy(keys);
	*keys = fresh;
	return true;
}

void rgc_keys_remove(struct rgc_keys *keys, struct rgc_entry *entry)
{
	RGC_ASSERT(keys->count > 0);
	rgc_tree_remove(rgc_keys_bucket(keys, entry->region.rkey), rgc_node_of(entry, RGC_BY_RKEY));
	keys->count--;
}

void rgc_keys_destroy(struct rgc_keys *keys)
{
	rgc_unmap(keys->buckets, keys->size * sizeof(*keys->buckets));
}
