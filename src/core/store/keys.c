/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/keys.h"

#define FIRST_SIZE 1024

static void link_entry(struct rgc_keys *keys, struct rgc_entry *entry)
{
	uint32_t *bucket = rgc_keys_bucket(keys, entry->region.rkey);

	rgc_side_of(entry)->next_with_key = *bucket;
	*bucket = rgc_id_of(entry);
	keys->count++;
}

bool rgc_keys_rebuild(struct rgc_keys *keys, const struct rgc_tree *tree, size_t entries)
{
	struct rgc_keys fresh = { .size = FIRST_SIZE };

	while (fresh.size < 2 * entries)
		fresh.size *= 2;
	fresh.buckets = rgc_map(fresh.size * sizeof(*fresh.buckets));
	if (!fresh.buckets)
		return false;
	RGC_TREE_FOR_EACH (node, tree, RGC_EVERYTHING)
		link_entry(&fresh, rgc_entry_at_node(node));
	rgc_keys_destroy(keys);
	*keys = fresh;
	return true;
}

void rgc_keys_add(struct rgc_keys *keys, const struct rgc_tree *tree, size_t entries,
		  struct rgc_entry *entry)
{
	if (keys->count < keys->size || !rgc_keys_rebuild(keys, tree, entries))
		link_entry(keys, entry);
}

void rgc_keys_remove(struct rgc_keys *keys, const struct rgc_entry_pool *pool,
		     struct rgc_entry *entry)
{
	uint32_t *link = rgc_keys_bucket(keys, entry->region.rkey);

	RGC_ASSERT(keys->count > 0);
	while (*link != rgc_id_of(entry))
		link = &rgc_side_of(rgc_entry_at(pool, *link))->next_with_key;
	*link = rgc_side_of(entry)->next_with_key;
	keys->count--;
}

void rgc_keys_destroy(struct rgc_keys *keys)
{
	rgc_unmap(keys->buckets, keys->size * sizeof(*keys->buckets));
}
