/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a cache's entries come from. */
#pragma once

#include "core/store/entry.h"

struct rgc_entry_pool {
	uintptr_t origins[RGC_MAX_CHUNKS]; /* each chunk's address, less its first id's offset */
	uint32_t chunks;
	uint32_t next_id, end_id;  /* those of the last chunk that have never been used */
	uint32_t free;		   /* a list, for the lock's holder */
	_Atomic uint32_t returned; /* a list that anyone may push on; it is only taken whole */
	uint32_t generation;
	size_t data_stride;
};

/* Id 0 gives an entry that covers nothing. */
static inline struct rgc_entry *rgc_entry_at(const struct rgc_entry_pool *pool, size_t id)
{
	return (struct rgc_entry *)(RGC_READ_RACY(&pool->origins[id >> RGC_CHUNK_SHIFT]) +
				    id * sizeof(struct rgc_entry));
}

/* `entry` may be another pool's, or a regcache_region_part. */
static inline bool rgc_entry_pool_owns(const struct rgc_entry_pool *pool,
				       const struct rgc_entry *entry)
{
	return entry->state & RGC_IS_ENTRY && rgc_chunk_of(entry)->pool == pool;
}

int rgc_entry_pool_init(struct rgc_entry_pool *pool, size_t data_size, uint32_t generation);
void rgc_entry_pool_destroy(struct rgc_entry_pool *pool);

/* Needs the cache's lock. NULL: out of memory. */
struct rgc_entry *rgc_entry_pool_take(struct rgc_entry_pool *pool);
/* Needs the lock. The first id after this one that has ever been taken, or 0. */
uint32_t rgc_entry_pool_next(const struct rgc_entry_pool *pool, uint32_t id);
/* Needs no lock. */
void rgc_entry_pool_return(struct rgc_entry_pool *pool, struct rgc_entry *entry);
