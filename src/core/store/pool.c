/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/pool.h"

#include <errno.h>

#define DATA_ALIGN 16

/*
 * mlockall() counts every mapped page against its limit, touched or not. So the first chunks keep
 * only the start of each array mapped, and the ids beyond that are never used.
 */
#define FIRST_ENTRIES 512
#define FEWEST_ENTRIES 4
#define FIRST_DATA ((size_t)64 << 10)
#define SMALL_CHUNKS 2

static size_t chunk_size(const struct rgc_entry_pool *pool)
{
	return sizeof(struct rgc_chunk) + RGC_CHUNK_ENTRIES * pool->data_stride;
}

static uint32_t entries_in(const struct rgc_entry_pool *pool, uint32_t number)
{
	size_t count = FIRST_ENTRIES;

	if (number >= SMALL_CHUNKS)
		return RGC_CHUNK_ENTRIES;
	while (count > FEWEST_ENTRIES && count * pool->data_stride > FIRST_DATA)
		count /= 2;
	return (uint32_t)count << number;
}

/* Unmaps the pages that each array has for `to` entries, and would not have for `from`. */
static void unmap_entries(const struct rgc_entry_pool *pool, struct rgc_chunk *chunk, size_t from,
			  size_t to)
{
	const struct {
		void *start;
		size_t stride;
	} arrays[] = {
		{ chunk->entries, sizeof(*chunk->entries) },
		{ chunk->links, sizeof(*chunk->links) },
		{ chunk->by_scope, sizeof(*chunk->by_scope) },
		{ chunk->by_rkey, sizeof(*chunk->by_rkey) },
		{ chunk->sides, sizeof(*chunk->sides) },
		{ chunk->data, pool->data_stride },
	};

	for (size_t i = 0; i < RGC_COUNT(arrays); i++) {
		size_t start = rgc_round_up(from * arrays[i].stride, rgc_page_size());
		size_t end = rgc_round_up(to * arrays[i].stride, rgc_page_size());

		if (start < end)
			rgc_unmap((char *)arrays[i].start + start, end - start);
	}
}

static struct rgc_chunk *chunk_at(const struct rgc_entry_pool *pool, uint32_t number)
{
	return rgc_chunk_of(rgc_entry_at(pool, (size_t)number << RGC_CHUNK_SHIFT));
}

static RGC_NOINLINE bool add_chunk(struct rgc_entry_pool *pool)
{
	uint32_t number = pool->chunks, count = entries_in(pool, number);
	struct rgc_chunk *chunk;

	chunk = number < RGC_MAX_CHUNKS ? rgc_map_aligned(chunk_size(pool), RGC_HUGE_PAGE) : NULL;
	if (!chunk)
		return false;
	unmap_entries(pool, chunk, count, RGC_CHUNK_ENTRIES);
	chunk->first_id = number << RGC_CHUNK_SHIFT;
	chunk->generation = pool->generation;
	chunk->data_stride = pool->data_stride;
	chunk->pool = pool;
	pool->chunks++;
	pool->next_id = chunk->first_id + 1;
	pool->end_id = chunk->first_id + count;
	RGC_WRITE_ONCE(&pool->origins[number], (uintptr_t)chunk - number * sizeof(chunk->entries));
	/* With this many regions, a hit's time goes on missing the TLB. */
	if (number > SMALL_CHUNKS)
		rgc_collapse(chunk_at(pool, number - 1), offsetof(struct rgc_chunk, by_scope));
	return true;
}

int rgc_entry_pool_init(struct rgc_entry_pool *pool, size_t data_size, uint32_t generation)
{
	if (pool->chunks)
		return 0;
	pool->data_stride = rgc_round_up(data_size, DATA_ALIGN);
	pool->generation = generation;
	return add_chunk(pool) ? 0 : -ENOMEM;
}

void rgc_entry_pool_destroy(struct rgc_entry_pool *pool)
{
	/* The host may have mappings between the arrays. */
	for (uint32_t number = 0; number < pool->chunks; number++)
		unmap_entries(pool, chunk_at(pool, number), 0, entries_in(pool, number));
}

struct rgc_entry *rgc_entry_pool_take(struct rgc_entry_pool *pool)
{
	struct rgc_entry *entry;

	if (!pool->free && pool->returned)
		pool->free = atomic_exchange(&pool->returned, 0);
	if (pool->free) {
		entry = rgc_entry_at(pool, pool->free);
		pool->free = rgc_links_of(entry)->next;
		return entry;
	}
	if (pool->next_id == pool->end_id && !add_chunk(pool))
		return NULL;
	return rgc_entry_at(pool, pool->next_id++);
}

uint32_t rgc_entry_pool_next(const struct rgc_entry_pool *pool, uint32_t id)
{
	uint32_t number = id >> RGC_CHUNK_SHIFT;

	if (++id == (number << RGC_CHUNK_SHIFT) + entries_in(pool, number))
		id = ((number + 1) << RGC_CHUNK_SHIFT) + 1;
	return id < pool->next_id ? id : 0;
}

void rgc_entry_pool_return(struct rgc_entry_pool *pool, struct rgc_entry *entry)
{
	uint32_t first = pool->returned;

	do
		rgc_links_of(entry)->next = first;
	while (!atomic_compare_exchange_weak(&pool->returned, &first, rgc_id_of(entry)));
}

void *regcache_region_data(const struct regcache_region *region)
{
	const struct regcache_region_part *part = (const void *)region;
	struct rgc_chunk *chunk;
	uint64_t word;

	if (!region)
		return NULL;
	word = RGC_READ_ONCE(&part->reserved); /* an entry has its state there */
	if (!(word & RGC_IS_ENTRY))
		return (void *)(uintptr_t)(word << 1);
	chunk = rgc_chunk_of(rgc_entry_of(region));
	return chunk->data + rgc_index_in_chunk(rgc_entry_of(region)) * chunk->data_stride;
}

int regcache_region_scope(const struct regcache_region *region, uint64_t *space, uint32_t *memory)
{
	const struct regcache_region_part *part = (const void *)region;
	struct rgc_scope scope;

	if (!region || !(RGC_READ_ONCE(&part->reserved) & RGC_IS_ENTRY))
		return -EINVAL;
	scope = rgc_entry_scope(rgc_entry_of(region));
	if (space)
		*space = scope.space;
	if (memory)
		*memory = scope.memory;
	return 0;
}

void regcache_region_part_init(struct regcache_region_part *part, void *data)
{
	if (part)
		part->reserved = (uintptr_t)data >> 1;
}
