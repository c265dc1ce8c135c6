/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Guesses which region holds an address, without a lock and in a few loads.
 *
 * It is a radix tree whose cells name a region at the highest level where that region has the cell
 * to itself, so the cost of a region does not depend on its size. It is only a hint: the guess is
 * checked against the entry, and the interval tree answers when it is wrong. Readers may therefore
 * see any mixture of old and new cells.
 */
#ifndef RGC_INDEX_H
#define RGC_INDEX_H

#include "core/pool.h"

#define RGC_INDEX_ROOT_SHIFT 36
#define RGC_INDEX_ROOT_CELLS 4096u
#define RGC_INDEX_NODE_BITS 8
#define RGC_INDEX_NODE_CELLS (1u << RGC_INDEX_NODE_BITS)
#define RGC_INDEX_LAST_SHIFT 4
#define RGC_INDEX_SIZES 9

/* A cell is 0, a region's id, or minus the place in `cells` of the node below it. */
struct rgc_index {
	int32_t *_Atomic cells;
	/* Each is four times the last. Readers may be in an outgrown one until the cache closes. */
	int32_t *arrays[RGC_INDEX_SIZES];
	uint32_t size;	   /* which of those is in use */
	uint32_t made;	   /* nodes */
	uint32_t in_use;   /* nodes */
	uint32_t regions;  /* offered to it */
	int32_t free_node; /* a list, through each node's first cell */
};

/* Regions with different keys stand at different places, unless their hashes collide. */
static inline uintptr_t rgc_index_offset(struct rgc_key key)
{
	return rgc_key_hash(key) >> 28 << 12;
}

/* The acquire loads pair with the release stores in index.c, which follow the chunk's creation. */
RGC_INLINE uint32_t rgc_index_guess(const struct rgc_index *index, uintptr_t place)
{
	const int32_t *cells = index->cells;
	ptrdiff_t cell = __atomic_load_n(
		&cells[(place >> RGC_INDEX_ROOT_SHIFT) % RGC_INDEX_ROOT_CELLS], __ATOMIC_ACQUIRE);

#pragma GCC unroll 4
	for (int shift = RGC_INDEX_ROOT_SHIFT - RGC_INDEX_NODE_BITS; shift >= RGC_INDEX_LAST_SHIFT;
	     shift -= RGC_INDEX_NODE_BITS) {
		if (cell >= 0)
			return (uint32_t)cell;
		cell = __atomic_load_n(&cells[(ptrdiff_t)(uint8_t)(place >> shift) - cell],
				       __ATOMIC_ACQUIRE);
	}
	return cell >= 0 ? (uint32_t)cell : 0;
}

int rgc_index_init(struct rgc_index *index);
void rgc_index_destroy(struct rgc_index *index);

/* These need the cache's lock. */

void rgc_index_add(struct rgc_index *index, const struct rgc_pool *pool,
		   const struct rgc_entry *entry);
/* Gives an added region back the cells that it lost to one that has since gone. */
void rgc_index_restore(struct rgc_index *index, const struct rgc_pool *pool,
		       const struct rgc_entry *entry);
/* Safe inside a hook. */
void rgc_index_remove(struct rgc_index *index, const struct rgc_entry *entry);

#endif
