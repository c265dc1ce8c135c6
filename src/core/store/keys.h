/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Regions by remote key. The table is made by the first call that needs it, so that a cache whose
 * device checks keys pays nothing. Any number of regions may have one key, so each bucket is a tree
 * of ranges on the wire, keyed by rkey and rights. All of this needs the cache's lock.
 */
#pragma once

#include "core/store/set.h"

struct rgc_keys {
	struct rgc_tree *buckets; /* NULL until the first regcache_get_key() */
	size_t size, count;
};

static inline struct rgc_tree *rgc_keys_bucket(const struct rgc_keys *keys, uint64_t rkey)
{
	return &keys->buckets[rkey * RGC_HASH_MULTIPLIER >> 32 & (keys->size - 1)];
}

/* Makes a table of all that the two sets hold, which is at most `entries`. */
bool rgc_keys_rebuild(struct rgc_keys *keys, const struct rgc_set *live,
		      const struct rgc_set *uncached, size_t entries);
void rgc_keys_add(struct rgc_keys *keys, struct rgc_entry *entry);
void rgc_keys_remove(struct rgc_keys *keys, struct rgc_entry *entry);
void rgc_keys_destroy(struct rgc_keys *keys);
