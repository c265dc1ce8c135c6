/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Regions by remote key. The table is made by the first call that needs it, so that a cache whose
 * device checks keys pays nothing. Several regions may have one key.
 */
#pragma once

#include "core/store/pool.h"

struct rgc_keys {
	uint32_t *buckets; /* NULL until the first regcache_get_key() */
	size_t size, count;
};

/* The id of the first entry that may have this key. Its side record has the next. */
static inline uint32_t *rgc_keys_bucket(const struct rgc_keys *keys, uint64_t rkey)
{
	return &keys->buckets[rkey * RGC_HASH_MULTIPLIER >> 32 & (keys->size - 1)];
}

/* These need the cache's lock. The tree has at most `entries` nodes. */

/* Makes a table of all that the tree holds. */
bool rgc_keys_rebuild(struct rgc_keys *keys, const struct rgc_tree *tree, size_t entries);
/* The entry is already in the tree. If the table cannot grow, its chains do. */
void rgc_keys_add(struct rgc_keys *keys, const struct rgc_tree *tree, size_t entries,
		  struct rgc_entry *entry);
void rgc_keys_remove(struct rgc_keys *keys, const struct rgc_entry_pool *pool,
		     struct rgc_entry *entry);
void rgc_keys_destroy(struct rgc_keys *keys);
