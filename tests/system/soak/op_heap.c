/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The allocator, which maps, grows, trims and discards as it sees fit. Its addresses differ between
 * the processes. All that is known of its pages is that one with live bytes does not change.
 */
#include <malloc.h>
#include <stdlib.h>

#include "operations.h"

#define GROWTH_BLOCKS 64

static size_t pick_size(struct worker *w)
{
	/* The largest are beyond the threshold for a mapping of their own. */
	static const size_t limits[] = { 256, 8 * KIB, 8 * KIB, 8 * KIB, 64 * KIB, 512 * KIB };
	size_t limit = limits[draw(w, COUNT(limits))];

	return sizeof(uint64_t) * (1 + draw(w, limit / sizeof(uint64_t)));
}

/* What a hit has beyond the block may be free, and any thread may trim that. */
static void limit_to_block(struct hold *hold, struct block block)
{
	const struct regcache_region *region = hold->region;

	if (region && (region->addr + soak.page <= (uintptr_t)block.buf ||
		       region->addr + region->len - soak.page >= (uintptr_t)block.buf + block.len))
		hold->fate = MAYBE_CHANGED;
}

static void use_block(struct worker *w, struct block block)
{
	size_t most = (MOST_PAGES - 1) * soak.page, len = block.len < most ? block.len : most;
	char *buf = one_in(w, 2) ? block.buf : block.buf + block.len - len;

	if (one_in(w, 3))
		limit_to_block(hold_buffer(w, buf, len), block);
	else
		send_buffer(w, buf, len);
}

static void give_up_holds(struct worker *w, uintptr_t start, size_t len)
{
	for (struct hold *hold = w->holds; hold < w->holds + HOLDS; hold++)
		if (hold->fate == INTACT && (uintptr_t)hold->buf - start < len)
			hold->fate = MAYBE_CHANGED;
}

static void allocate(struct worker *w, size_t len)
{
	struct block *block = &w->blocks[w->block_count];

	if (w->block_count == BLOCKS)
		return;
	*block = (struct block){ malloc(len), len };
	record(w, !block->buf, "malloc(%zu bytes)", len);
	assert_non_null(block->buf);
	w->block_count++;
	use_block(w, *block);
}

static void free_block(struct worker *w, struct block *block)
{
	give_up_holds(w, (uintptr_t)block->buf, block->len);
	free(block->buf);
	*block = w->blocks[--w->block_count];
}

void free_blocks(struct worker *w, unsigned left)
{
	while (w->block_count > left)
		free_block(w, &w->blocks[w->block_count - 1]);
}

static struct block *pick_block(struct worker *w)
{
	return w->block_count ? &w->blocks[draw(w, w->block_count)] : NULL;
}

void op_malloc(struct worker *w)
{
	allocate(w, pick_size(w));
}

void op_realloc(struct worker *w)
{
	struct block *block = pick_block(w);
	size_t len = pick_size(w);
	uintptr_t old;

	if (!block)
		return;
	use_block(w, *block);
	old = (uintptr_t)block->buf;
	block->buf = realloc(block->buf, len);
	record(w, !block->buf, "realloc(%zu to %zu bytes)", block->len, len);
	assert_non_null(block->buf);
	if ((uintptr_t)block->buf != old || len < block->len)
		give_up_holds(w, old, block->len);
	block->len = len;
	use_block(w, *block);
}

void op_free(struct worker *w)
{
	struct block *block = pick_block(w);

	if (!block)
		return;
	record(w, 0, "free(%zu bytes)", block->len);
	free_block(w, block);
}

void op_reuse(struct worker *w)
{
	struct block *block = pick_block(w);

	if (block)
		use_block(w, *block);
}

/* Each block is used before the heap, or this thread's arena, grows for the next. */
void op_grow(struct worker *w)
{
	for (unsigned i = 0; i < GROWTH_BLOCKS; i++)
		allocate(w, 2 * soak.page);
	check_keys(w);
}

void op_trim(struct worker *w)
{
	free_blocks(w, draw(w, w->block_count + 1));
	record(w, 0, "free all but %u blocks", w->block_count);
	if (one_in(w, 2))
		trim_heap();
	check_keys(w);
}

/* Left alone, glibc raises its thresholds until it hardly ever gives memory back. */
void tune_heap(void)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	mallopt(M_TRIM_THRESHOLD, 32 * KIB);
	mallopt(M_TOP_PAD, 0);
	/* With no hook on mprotect(), each step of an arena's growth is a VMA for good. */
	if (!monitor_has(REGCACHE_MECHANISM_HOOKS))
		mallopt(M_ARENA_MAX, 1);
#endif
}

void trim_heap(void)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
