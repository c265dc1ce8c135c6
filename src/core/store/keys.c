/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/keys.h"

#define FIRST_SIZE ((size_t)1024)

static size_t table_bytes(size_t order)
{
	return (FIRST_SIZE << order) * sizeof(struct rgc_tree);
}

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
	size_t order = 0;

	while (FIRST_SIZE << order <= entries)
		order++;
	RGC_ASSERT(order < RGC_KEYS_SIZES && !keys->tables[order]);
	keys->tables[order] = rgc_map(table_bytes(order));
	if (!keys->tables[order])
		return false;
	if (keys->buckets)
		rgc_discard(keys->buckets, keys->size * sizeof(struct rgc_tree));
	keys->buckets = keys->tables[order];
	keys->size = FIRST_SIZE << order;
	keys->count = 0;
	rgc_set_visit_all(live, add_visited, keys);
	rgc_set_visit_all(uncached, add_visited, keys);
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
	for (size_t order = 0; order < RGC_KEYS_SIZES; order++)
		rgc_unmap(keys->tables[order], table_bytes(order));
}
