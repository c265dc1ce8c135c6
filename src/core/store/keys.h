/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Regions by remote key. The table is made by the first call that needs it, so that a cache whose
 * device checks keys pays nothing. Any number of regions may have one key, so each bucket is a tree
 * of ranges on the wire, keyed by rkey and rights.
 */
#pragma once

#include "core/store/set.h"

#define RGC_KEYS_SIZES 19

struct rgc_keys {
	alignas(RGC_LINE) struct rgc_tree *_Atomic buckets; /* NULL until the first get by key */
	_Atomic size_t size;
	/* Each is twice the last. Readers may be in an outgrown one until the cache closes. */
	struct rgc_tree *tables[RGC_KEYS_SIZES];
	size_t count;
};

static inline size_t rgc_keys_hash(uint64_t rkey, size_t size)
{
	return rkey * RGC_HASH_MULTIPLIER >> 32 & (size - 1);
}

/*
 * Guesses which entry allows an access, without the lock. It goes down one path, so it can miss a
 * region whose key others have too, with other rights or overlapping ranges.
 */
RGC_INLINE struct rgc_entry *rgc_keys_guess(const struct rgc_keys *keys, uint64_t rkey,
					    uint64_t iova, size_t len, uint32_t rights)
{
	size_t size = keys->size; /* before the table, which is then at least this large */
	const struct rgc_tree *buckets = atomic_load(&keys->buckets);
	const struct rgc_node *node;

	if (RGC_UNLIKELY(!size))
		return NULL;
	node = RGC_READ_ONCE(&buckets[rgc_keys_hash(rkey, size)].root);
	for (int steps = RGC_TREE_MAX_HEIGHT; node && steps--;) {
		uint64_t theirs = rgc_node_major(node);
		bool after = theirs < rkey;

		if (RGC_LIKELY(theirs == rkey)) {
			after = RGC_READ_ONCE(&node->start) <= iova;
			if (RGC_LIKELY(after && iova + len <= RGC_READ_ONCE(&node->end) &&
				       !(rights & ~RGC_READ_ONCE(&node->minor))))
				return rgc_entry_at_node(node, RGC_BY_RKEY);
		}
		node = RGC_READ_ONCE(&node->child[after]);
	}
	return NULL;
}

/* The rest need the cache's lock. */

static inline struct rgc_tree *rgc_keys_bucket(const struct rgc_keys *keys, uint64_t rkey)
{
	return &keys->buckets[rgc_keys_hash(rkey, keys->size)];
}

/* Makes a table of all that the two sets hold, which is at most `entries`. */
bool rgc_keys_rebuild(struct rgc_keys *keys, const struct rgc_set *live,
		      const struct rgc_set *uncached, size_t entries);
void rgc_keys_add(struct rgc_keys *keys, struct rgc_entry *entry);
void rgc_keys_remove(struct rgc_keys *keys, struct rgc_entry *entry);
void rgc_keys_destroy(struct rgc_keys *keys);
