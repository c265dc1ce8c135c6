/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/index.h"

#include <errno.h>
#include <string.h>

#define ROOT 0
#define PLACES (UINT64_C(1) << 48)
#define SHORTCUTS_UP_TO ((size_t)256 << 20)
#define FIRST_NODES 48u
#define NODE_BYTES (RGC_INDEX_NODE_CELLS * sizeof(int32_t))
#define ROOT_NODES (RGC_INDEX_ROOT_CELLS / RGC_INDEX_NODE_CELLS)

/* Adding or removing a region visits each node under it. One this short has few of them. */
#define MOST_NODES 24
#define SHORT_REGION ((size_t)64 << 10)

struct item {
	uintptr_t first, last;
	int32_t id;
	uint32_t access;
};

struct walk {
	struct rgc_index *index;
	const struct rgc_entry_pool *pool;
};

/* An array has room for this many nodes, the root's share included, and then a count for each. */
static size_t capacity(uint32_t size)
{
	return (size_t)(FIRST_NODES + ROOT_NODES) << 2 * size;
}

static size_t array_bytes(uint32_t size)
{
	return capacity(size) * (NODE_BYTES + sizeof(uint16_t));
}

static uint16_t *counts_of(const struct rgc_index *index, uint32_t size)
{
	return (uint16_t *)(index->arrays[size] + capacity(size) * RGC_INDEX_NODE_CELLS);
}

/* How many of the node's cells are not 0. */
static uint16_t *count_of(const struct rgc_index *index, int32_t node)
{
	return &counts_of(index, index->size)[node / (int32_t)RGC_INDEX_NODE_CELLS];
}

static int32_t *cell_at(const struct rgc_index *index, int32_t node, uintptr_t place, int shift)
{
	size_t cells = node == ROOT ? RGC_INDEX_ROOT_CELLS : RGC_INDEX_NODE_CELLS;

	return index->arrays[index->size] + node + ((place >> shift) & (cells - 1));
}

/* Pairs with the loads in rgc_index_guess(). */
static void store(int32_t *cell, int32_t value)
{
	__atomic_store_n(cell, value, __ATOMIC_RELEASE);
}

static bool grow(struct rgc_index *index)
{
	uint32_t old = index->size, size = old + 1;
	int32_t *array =
		size < RGC_INDEX_SIZES ? rgc_map_aligned(array_bytes(size), RGC_HUGE_PAGE) : NULL;

	if (!array)
		return false;
	index->arrays[size] = array;
	memcpy(array, index->arrays[old], capacity(old) * NODE_BYTES);
	memcpy(counts_of(index, size), counts_of(index, old), capacity(old) * sizeof(uint16_t));
	/* From half a huge page on, misses of the TLB cost more than the unused half. */
	if (capacity(old) * NODE_BYTES >= RGC_HUGE_PAGE / 2)
		rgc_collapse(array, rgc_round_up(capacity(old) * NODE_BYTES, RGC_HUGE_PAGE));
	index->size = size;
	index->cells = array;
	rgc_discard(index->arrays[old], array_bytes(old));
	return true;
}

/* Returns an empty node, or ROOT if there is none to be had. The arrays may have moved. */
static int32_t take_node(struct rgc_index *index)
{
	int32_t node = index->free_node;
	size_t bytes = index->made * NODE_BYTES;

	if (index->in_use > FIRST_NODES + 2 * (size_t)index->regions)
		return ROOT;
	if (node) {
		int32_t *link = cell_at(index, node, 0, 0);

		index->free_node = -*link;
		store(link, 0);
	} else {
		if (index->made == capacity(index->size) && !grow(index))
			return ROOT;
		if (bytes % RGC_HUGE_PAGE == 0)
			rgc_collapse((char *)index->arrays[index->size] + bytes - RGC_HUGE_PAGE,
				     RGC_HUGE_PAGE);
		node = (int32_t)(index->made++ * RGC_INDEX_NODE_CELLS);
	}
	index->in_use++;
	return node;
}

static void return_node(struct rgc_index *index, int32_t node)
{
	store(cell_at(index, node, 0, 0), -index->free_node);
	index->free_node = node;
	index->in_use--;
}

static struct item item_of(const struct rgc_entry *entry)
{
	uintptr_t first = (entry->region.addr + rgc_index_offset(rgc_entry_scope(entry))) % PLACES;

	return (struct item){
		.first = first,
		.last = rgc_min(rgc_range_of(first, entry->region.len).end, PLACES) - 1,
		.id = (int32_t)rgc_id_of(entry),
		.access = entry->region.access,
	};
}

static uintptr_t last_in_cell(uintptr_t place, int shift)
{
	return place | (((uintptr_t)1 << shift) - 1);
}

/* True if `a` serves every request that starts in the cell and that `b` serves. */
static bool outdoes(const struct item *a, const struct item *b, uintptr_t cell_first)
{
	return a->first <= rgc_max(b->first, cell_first) && a->last >= b->last &&
	       !(b->access & ~a->access);
}

static void place_item(const struct walk *walk, const struct item *item, int32_t node,
		       uintptr_t node_first, uintptr_t node_last, int shift);

/* Decides what a cell that two regions touch should hold. */
static int32_t contest(const struct walk *walk, const struct item *item, int32_t holder,
		       uintptr_t place, int shift)
{
	struct item other = item_of(rgc_entry_at(walk->pool, (uint32_t)holder));
	uintptr_t first = place >> shift << shift, last = last_in_cell(place, shift);
	int32_t node = ROOT;

	if (outdoes(item, &other, first))
		return item->id;
	if (outdoes(&other, item, first))
		return holder;
	if (shift > RGC_INDEX_LAST_SHIFT &&
	    (rgc_max(item->first, first) != rgc_max(other.first, first) ||
	     rgc_min(item->last, last) != rgc_min(other.last, last)))
		node = take_node(walk->index);
	if (node == ROOT)
		return item->last >= other.last || item->access & ~other.access ? item->id : holder;
	place_item(walk, &other, node, first, last, shift - RGC_INDEX_NODE_BITS);
	place_item(walk, item, node, first, last, shift - RGC_INDEX_NODE_BITS);
	return -node;
}

static void place_item(const struct walk *walk, const struct item *item, int32_t node,
		       uintptr_t node_first, uintptr_t node_last, int shift)
{
	uintptr_t at = rgc_max(item->first, node_first), last = rgc_min(item->last, node_last);
	struct rgc_index *index = walk->index;
	int32_t *cell = cell_at(index, node, at, shift);
	uint16_t filled = 0;

	/* Most regions are small: go straight down to where this one has several cells. */
	while (*cell < 0 && shift > RGC_INDEX_LAST_SHIFT && at >> shift == last >> shift) {
		node = -*cell;
		shift -= RGC_INDEX_NODE_BITS;
		cell = cell_at(index, node, at, shift);
	}
	for (; at <= last; at = last_in_cell(at, shift) + 1, cell++) {
		int32_t value = *cell;

		if (!value) {
			store(cell, item->id);
			filled++;
			continue;
		}
		if (value < 0)
			place_item(walk, item, -value, at, last_in_cell(at, shift),
				   shift - RGC_INDEX_NODE_BITS);
		else if (value != item->id)
			value = contest(walk, item, value, at, shift);
		cell = cell_at(index, node, at, shift);
		if (*cell != value)
			store(cell, value);
	}
	*count_of(index, node) = (uint16_t)(*count_of(index, node) + filled);
}

/* Returns true if that leaves the node empty. */
static bool clear_item(struct rgc_index *index, const struct item *item, int32_t node, uintptr_t at,
		       uintptr_t node_last, int shift)
{
	uintptr_t last = rgc_min(item->last, node_last);
	int32_t *cell = cell_at(index, node, at, shift);
	uint16_t *count = count_of(index, node), left = *count;

	for (; at <= last; at = last_in_cell(at, shift) + 1, cell++) {
		int32_t value = *cell;

		if (value < 0 ? !clear_item(index, item, -value, at, last_in_cell(at, shift),
					    shift - RGC_INDEX_NODE_BITS)
			      : value != item->id)
			continue;
		store(cell, 0);
		left--;
		if (value < 0)
			return_node(index, -value);
	}
	*count = left;
	return !left;
}

int rgc_index_init(struct rgc_index *index)
{
	if (!index->arrays[0])
		index->arrays[0] = rgc_map(array_bytes(0));
	index->cells = index->arrays[0];
	index->made = ROOT_NODES;
	return index->arrays[0] ? 0 : -ENOMEM;
}

void rgc_index_destroy(struct rgc_index *index)
{
	for (uint32_t size = 0; size <= index->size; size++)
		rgc_unmap(index->arrays[size], array_bytes(size));
}

static void add_shortcuts(struct rgc_index *index, const struct item *item)
{
	for (uintptr_t megabyte = item->first >> RGC_INDEX_SHORTCUT_SHIFT;
	     megabyte <= item->last >> RGC_INDEX_SHORTCUT_SHIFT; megabyte++) {
		int32_t *shortcut = &index->shortcuts[megabyte % RGC_INDEX_SHORTCUTS];
		int32_t cell =
			(int32_t)rgc_index_walk(index->cells, megabyte << RGC_INDEX_SHORTCUT_SHIFT);

		if (*shortcut != cell)
			store(shortcut, cell);
	}
}

/* Counts the nodes under the item's cells against `left`. False if that runs out. */
static bool spans_few(const struct rgc_index *index, const struct item *item, int32_t node,
		      uintptr_t at, uintptr_t node_last, int shift, int *left)
{
	for (; at <= rgc_min(item->last, node_last); at = last_in_cell(at, shift) + 1) {
		int32_t value = *cell_at(index, node, at, shift);

		if (value < 0 &&
		    (--*left < 0 || !spans_few(index, item, -value, at, last_in_cell(at, shift),
					       shift - RGC_INDEX_NODE_BITS, left)))
			return false;
	}
	return true;
}

void rgc_index_add(struct rgc_index *index, const struct rgc_entry_pool *pool,
		   const struct rgc_entry *entry)
{
	struct walk walk = { index, pool };
	struct item item = item_of(entry);
	bool fresh = rgc_indexing_of(entry) != RGC_INDEXED;
	int left = MOST_NODES;

	if (item.last - item.first >= SHORT_REGION &&
	    !spans_few(index, &item, ROOT, item.first, PLACES - 1, RGC_INDEX_ROOT_SHIFT, &left)) {
		if (!fresh)
			rgc_index_remove(index, entry);
		rgc_set_indexing(entry, RGC_INDEX_DECLINED);
		return;
	}
	index->regions += fresh;
	rgc_set_indexing(entry, RGC_INDEXED);
	place_item(&walk, &item, ROOT, 0, PLACES - 1, RGC_INDEX_ROOT_SHIFT);
	if (item.last - item.first < SHORTCUTS_UP_TO)
		add_shortcuts(index, &item);
}

void rgc_index_remove(struct rgc_index *index, const struct rgc_entry *entry)
{
	struct item item = item_of(entry);
	bool declined = rgc_indexing_of(entry) == RGC_INDEX_DECLINED;

	RGC_ASSERT(declined || (rgc_indexing_of(entry) == RGC_INDEXED && index->regions > 0));
	rgc_set_indexing(entry, RGC_UNINDEXED);
	if (declined)
		return;
	index->regions--;
	clear_item(index, &item, ROOT, item.first, PLACES - 1, RGC_INDEX_ROOT_SHIFT);
}
