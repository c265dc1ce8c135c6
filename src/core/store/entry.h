/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A region as the core keeps it: several records with one id, at fixed distances within a chunk.
 * Chunks are never freed while their cache is open, so a reader with a stale id or pointer finds
 * an entry of some kind, and can take hold first and check afterwards.
 */
#pragma once

#include <regcache.h>
#include <stdalign.h>

#include "base/tree.h"
#include "os/assert.h"
#include "os/memory.h"

/*
 * rgc_entry.state. The holds on an entry are its count plus what the threads' slots say (holds.h).
 * While slots may be in use the count is biased, since a put on another thread can come first.
 */
#define RGC_COUNT_MASK UINT64_C(0xffffffff)
#define RGC_BIAS (UINT64_C(1) << 31)
#define RGC_LIVE (UINT64_C(1) << 32)	 /* gets may hit it */
#define RGC_UNBIASED (UINT64_C(1) << 33) /* no slots: the put that leaves 0 is the last */
#define RGC_SPECIAL (UINT64_C(1) << 34)	 /* its side record has a scope or a watch */
#define RGC_USED (UINT64_C(1) << 35)	 /* hit, without a slot, since the last sweep */
#define RGC_GROUP_SHIFT 36		 /* a bit for each group that hit it since that sweep */
#define RGC_GROUPS 27
#define RGC_GROUP_MASK (((UINT64_C(1) << RGC_GROUPS) - 1) << RGC_GROUP_SHIFT)
#define RGC_REFERENCED (RGC_USED | RGC_GROUP_MASK)
#define RGC_IS_ENTRY (UINT64_C(1) << 63) /* and not a regcache_region_part */

/* All that a plain hit touches. */
struct rgc_entry {
	union {
		struct regcache_region region;
		struct {
			char before_access[offsetof(struct regcache_region, access)];
			uint64_t access_seq;
		};
	};
	_Atomic uint64_t state;
} __attribute__((aligned(RGC_LINE)));

/*
 * The region's rights, and in its padding a sequence number that changes each time the entry is
 * published. A hit that reads the same value before and after taking hold has checked the right
 * region. The number's lowest bit is set if the plain path must leave the entry alone.
 */
static inline uint64_t rgc_access_seq(uint32_t access, uint32_t seq)
{
	union {
		uint32_t halves[2];
		uint64_t whole;
	} access_seq = { { access, seq } };

	return access_seq.whole;
}

#define RGC_SEQ_NOT_PLAIN 1u

enum rgc_stage {
	RGC_STAGE_PROBATION, /* kept, and queued for eviction */
	RGC_STAGE_MAIN,
	RGC_STAGE_PARKED_PROBATION, /* kept, but found held by eviction: its last put requeues it */
	RGC_STAGE_PARKED_MAIN,
	RGC_STAGE_WHILE_HELD, /* shared until its last put */
	RGC_STAGE_UNCACHED,   /* only its key finds it */
	RGC_STAGE_REVOKED,    /* in no tree */
};

/* Guarded by the cache's lock. */
struct rgc_links {
	struct rgc_node node;
	uint32_t prev, next; /* in a queue, or in a list of dead or free entries */
};

/* Untouched, and so without cost, for a plain region. */
struct rgc_side {
	uint64_t space;
	uint32_t memory;
	struct regcache_monitor *watcher; /* if it has a watch to validate or to end */
	uint64_t token;
	uint32_t prev_polled, next_polled; /* under the cache's lock */
};

#define RGC_CHUNK_SHIFT 15
#define RGC_CHUNK_ENTRIES (1u << RGC_CHUNK_SHIFT)
#define RGC_MAX_CHUNKS 4096u

struct rgc_entry_pool;

struct rgc_chunk {
	struct rgc_entry entries[RGC_CHUNK_ENTRIES]; /* the first stays empty, and covers nothing */
	union {
		struct rgc_links links[RGC_CHUNK_ENTRIES];
		struct {
			uint32_t first_id;
			uint32_t generation; /* of the cache: a fork starts another */
			size_t data_stride;
			const struct rgc_entry_pool *pool;
		};
	};
	struct rgc_keyed_node by_scope[RGC_CHUNK_ENTRIES]; /* untouched for a plain region */
	struct rgc_keyed_node by_rkey[RGC_CHUNK_ENTRIES];  /* untouched until a get by key */
	struct rgc_side sides[RGC_CHUNK_ENTRIES];
	alignas(RGC_LINE) char data[];
};

_Static_assert(sizeof(struct rgc_entry) == RGC_LINE && sizeof(struct rgc_links) == RGC_LINE &&
		       sizeof(struct rgc_keyed_node) == RGC_LINE,
	       "an entry and its nodes each fill a line");
_Static_assert(offsetof(struct rgc_chunk, links) == RGC_HUGE_PAGE, "chunks are found by rounding");

static inline struct rgc_entry *rgc_entry_of(const struct regcache_region *region)
{
	return (struct rgc_entry *)(uintptr_t)region;
}

static inline struct rgc_chunk *rgc_chunk_of(const struct rgc_entry *entry)
{
	return (struct rgc_chunk *)((uintptr_t)entry & ~(RGC_HUGE_PAGE - 1));
}

static inline uint32_t rgc_index_in_chunk(const struct rgc_entry *entry)
{
	return (uint32_t)((uintptr_t)entry / sizeof(*entry) % RGC_CHUNK_ENTRIES);
}

static inline uint32_t rgc_id_of(const struct rgc_entry *entry)
{
	return rgc_chunk_of(entry)->first_id + rgc_index_in_chunk(entry);
}

static inline struct rgc_links *rgc_links_of(const struct rgc_entry *entry)
{
	return (struct rgc_links *)((uintptr_t)entry + offsetof(struct rgc_chunk, links));
}

/* Which of an entry's nodes a tree uses: its distance from the entry. */
#define RGC_BY_ADDRESS offsetof(struct rgc_chunk, links)
#define RGC_BY_SCOPE offsetof(struct rgc_chunk, by_scope)
#define RGC_BY_RKEY offsetof(struct rgc_chunk, by_rkey)

static inline struct rgc_node *rgc_node_of(const struct rgc_entry *entry, size_t which)
{
	return (struct rgc_node *)((uintptr_t)entry + which);
}

static inline struct rgc_entry *rgc_entry_at_node(const struct rgc_node *node, size_t which)
{
	return (struct rgc_entry *)((uintptr_t)node - which);
}

static inline struct rgc_side *rgc_side_of(const struct rgc_entry *entry)
{
	return &rgc_chunk_of(entry)->sides[rgc_index_in_chunk(entry)];
}

static inline enum rgc_stage rgc_stage_of(const struct rgc_entry *entry)
{
	return (enum rgc_stage)rgc_links_of(entry)->node.spare[0];
}

static inline void rgc_set_stage(struct rgc_entry *entry, enum rgc_stage stage)
{
	rgc_links_of(entry)->node.spare[0] = (uint8_t)stage;
}

static inline bool rgc_is_kept(const struct rgc_entry *entry)
{
	return rgc_stage_of(entry) <= RGC_STAGE_PARKED_MAIN;
}

enum rgc_indexing {
	RGC_UNINDEXED,
	RGC_INDEXED,
	RGC_INDEX_DECLINED, /* it spans too many others, so its hits search the tree */
};

/* A holder may read this without the lock. */
static inline enum rgc_indexing rgc_indexing_of(const struct rgc_entry *entry)
{
	return (enum rgc_indexing)RGC_READ_ONCE(&rgc_links_of(entry)->node.spare[1]);
}

static inline void rgc_set_indexing(const struct rgc_entry *entry, enum rgc_indexing indexing)
{
	RGC_WRITE_ONCE(&rgc_links_of(entry)->node.spare[1], (uint8_t)indexing);
}

enum rgc_trait {
	/* It was registered while a change was being reported, so its pages may be from after it.
	 */
	RGC_RACING = 1 << 0,
	/* It has been idle since core/age.c last looked, unless it is referenced. */
	RGC_AGING = 1 << 1,
};

static inline uint8_t *rgc_traits_of(const struct rgc_entry *entry)
{
	return &rgc_links_of(entry)->node.spare[2];
}

static inline struct rgc_range rgc_entry_range(const struct rgc_entry *entry)
{
	return (struct rgc_range){ entry->region.addr, entry->region.addr + entry->region.len };
}

/* What keeps regions at one address apart. All zero for plain host memory. */
struct rgc_scope {
	uint64_t space;
	uint32_t memory;
};

static inline bool rgc_scope_is_plain(struct rgc_scope scope)
{
	return RGC_LIKELY(!(scope.space | scope.memory));
}

static inline bool rgc_scope_equal(struct rgc_scope a, struct rgc_scope b)
{
	return a.space == b.space && a.memory == b.memory;
}

static inline struct rgc_scope rgc_entry_scope(const struct rgc_entry *entry)
{
	const struct rgc_side *side;

	if (RGC_LIKELY(!(entry->state & RGC_SPECIAL)))
		return (struct rgc_scope){ 0, 0 };
	side = rgc_side_of(entry);
	return (struct rgc_scope){ RGC_READ_ONCE(&side->space), RGC_READ_ONCE(&side->memory) };
}

static inline bool rgc_has_plain_scope(const struct rgc_entry *entry)
{
	return RGC_LIKELY(!(entry->state & RGC_SPECIAL)) ||
	       rgc_scope_is_plain(rgc_entry_scope(entry));
}

static inline struct regcache_monitor *rgc_entry_watcher(const struct rgc_entry *entry)
{
	return RGC_UNLIKELY(entry->state & RGC_SPECIAL) ? rgc_side_of(entry)->watcher : NULL;
}

static inline uint64_t rgc_scope_hash(struct rgc_scope scope)
{
	if (rgc_scope_is_plain(scope))
		return 0;
	return scope.space * RGC_HASH_MULTIPLIER + scope.memory * UINT64_C(0xc2b2ae3d27d4eb4f);
}
