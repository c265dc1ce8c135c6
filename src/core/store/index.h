/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Guesses which region holds an address, without a lock and in a few loads.
 *
 * It is a radix tree whose cells name a region at the highest level where that region has the cell
 * to itself, so the cost of a region does not depend on its size. It is only a hint: the guess is
 * checked against the entry, and the interval tree answers when it is wrong. Readers may therefore
 * see any mixture of old and new cells.
 */
#pragma once

#include "core/store/pool.h"

#define RGC_INDEX_ROOT_SHIFT 36
#define RGC_INDEX_ROOT_CELLS 4096u
#define RGC_INDEX_NODE_BITS 8
#define RGC_INDEX_NODE_CELLS (1u << RGC_INDEX_NODE_BITS)
#define RGC_INDEX_LAST_SHIFT 4
#define RGC_INDEX_SIZES 9
#define RGC_INDEX_SHORTCUT_SHIFT 20
#define RGC_INDEX_SHORTCUTS 65536u

/* A cell is 0, a region's id, or minus the place in `cells` of the node below it. */
struct rgc_index {
	int32_t *_Atomic cells;
	/* Each is four times the last. Readers may be in an outgrown one until the cache closes. */
	int32_t *arrays[RGC_INDEX_SIZES];
	alignas(RGC_LINE) uint32_t size; /* which of those is in use */
	uint32_t made;			 /* nodes */
	uint32_t in_use;		 /* nodes */
	uint32_t regions;		 /* offered to it */
	int32_t free_node;		 /* a list, through each node's first cell */
	/*
	 * By megabyte, modulo their number: a copy of the cell that the walk had reached there when
	 * a region was last added. They are never cleared, and very large regions have none.
	 */
	alignas(RGC_LINE) int32_t shortcuts[RGC_INDEX_SHORTCUTS];
};

/* Regions with different scopes stand at different places, unless their hashes collide. */
static inline uintptr_t rgc_index_offset(struct rgc_scope scope)
{
	return rgc_scope_hash(scope) >> 28 << 12;
}

/* Pairs with the release stores in index.c, which follow the creation of the entry's chunk. */
RGC_INLINE ptrdiff_t rgc_index_cell(const int32_t *cells, ptrdiff_t node, uintptr_t which)
{
	return __atomic_load_n(&cells[(ptrdiff_t)which - node], __ATOMIC_ACQUIRE);
}

/* The cell for the place's megabyte, or a region that has a larger one to itself. */
RGC_INLINE ptrdiff_t rgc_index_walk(const int32_t *cells, uintptr_t place)
{
	ptrdiff_t cell = rgc_index_cell(cells, 0, place << 16 >> (16 + RGC_INDEX_ROOT_SHIFT));

#ifdef __OPTIMIZE__
#pragma GCC unroll 2
#endif
	for (int shift = RGC_INDEX_ROOT_SHIFT - RGC_INDEX_NODE_BITS;
	     cell < 0 && shift >= RGC_INDEX_SHORTCUT_SHIFT; shift -= RGC_INDEX_NODE_BITS)
		cell = rgc_index_cell(cells, cell, (uint8_t)(place >> shift));
	return cell;
}

/* For a cell that names a node. The array is read after it, so that it is large enough for it. */
RGC_INLINE size_t rgc_index_finish(const struct rgc_index *index, ptrdiff_t cell, uintptr_t place)
{
	const int32_t *cells = index->cells;

	cell = rgc_index_cell(cells, cell,
			      (uint8_t)(place >> (RGC_INDEX_LAST_SHIFT + RGC_INDEX_NODE_BITS)));
	/* Only regions that are not whole pages need the last level. */
	if (RGC_UNLIKELY(cell < 0)) {
		cell = rgc_index_cell(cells, cell, (uint8_t)(place >> RGC_INDEX_LAST_SHIFT));
		cell &= ~(cell >> 63); /* a node that was reused may lead further down */
	}
	return (size_t)cell;
}

RGC_INLINE size_t rgc_index_guess(const struct rgc_index *index, uintptr_t place)
{
	ptrdiff_t cell = rgc_index_walk(index->cells, place);

	return cell < 0 ? rgc_index_finish(index, cell, place) : (size_t)cell;
}

/* Two loads sooner, and wrong a little more often. */
RGC_INLINE size_t rgc_index_guess_quickly(const struct rgc_index *index, uintptr_t place)
{
	size_t which = (place >> RGC_INDEX_SHORTCUT_SHIFT) % RGC_INDEX_SHORTCUTS;
	ptrdiff_t cell = rgc_index_cell(index->shortcuts, 0, which);

	if (RGC_LIKELY(cell < 0))
		return rgc_index_finish(index, cell, place);
	return cell ? (size_t)cell : rgc_index_guess(index, place);
}

int rgc_index_init(struct rgc_index *index);
void rgc_index_destroy(struct rgc_index *index);

/* These need the cache's lock. */

/*
 * Adding a region again gives it back the cells that it lost to one that has since gone. One that
 * spans very many others is declined, since it would cost a step for each.
 */
void rgc_index_add(struct rgc_index *index, const struct rgc_entry_pool *pool,
		   const struct rgc_entry *entry);
/* Safe inside a hook. */
void rgc_index_remove(struct rgc_index *index, const struct rgc_entry *entry);
