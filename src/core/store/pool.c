/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/pool.h"

#include <errno.h>

#define DATA_ALIGN 16

static size_t chunk_size(const struct rgc_entry_pool *pool)
{
	return sizeof(struct rgc_chunk) + RGC_CHUNK_ENTRIES * pool->data_stride;
}

static RGC_NOINLINE bool add_chunk(struct rgc_entry_pool *pool)
{
	uint32_t number = pool->next_id >> RGC_CHUNK_SHIFT;
	struct rgc_chunk *chunk;

	chunk = number < RGC_MAX_CHUNKS ? rgc_map_aligned(chunk_size(pool), RGC_HUGE_PAGE) : NULL;
	if (!chunk)
		return false;
	chunk->first_id = pool->next_id++;
	chunk->generation = pool->generation;
	chunk->data_stride = pool->data_stride;
	RGC_WRITE_ONCE(&pool->origins[number], (uintptr_t)chunk - number * sizeof(chunk->entries));
	/* With this many regions, a hit's time goes on missing the TLB. */
	if (number)
		rgc_collapse(rgc_entry_at(pool, chunk->first_id - RGC_CHUNK_ENTRIES),
			     offsetof(struct rgc_chunk, sides));
	return true;
}

int rgc_entry_pool_init(struct rgc_entry_pool *pool, size_t data_size, uint32_t generation)
{
	if (pool->next_id)
		return 0;
	pool->data_stride = rgc_round_up(data_size, DATA_ALIGN);
	pool->generation = generation;
	return add_chunk(pool) ? 0 : -ENOMEM;
}

void rgc_entry_pool_destroy(struct rgc_entry_pool *pool)
{
	for (uint32_t id = 0; id < pool->next_id; id += RGC_CHUNK_ENTRIES)
		rgc_unmap(rgc_entry_at(pool, id), chunk_size(pool));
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
	if (pool->next_id % RGC_CHUNK_ENTRIES == 0 && !add_chunk(pool))
		return NULL;
	return rgc_entry_at(pool, pool->next_id++);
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

void regcache_region_part_init(struct regcache_region_part *part, void *data)
{
	if (part)
		part->reserved = (uintptr_t)data >> 1;
}
