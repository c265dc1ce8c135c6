/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ghosts.h"

#define FIRST_SIZE 4096

/* A cell has 30 bits of the hash, the fate, and the clock. */
#define PRINT_SHIFT 34
#define FATE_SHIFT 32

static uint64_t hash_of(struct rgc_key key, uintptr_t start)
{
	uint64_t hash = (start ^ rgc_key_hash(key)) * UINT64_C(0x9e3779b97f4a7c15);

	return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static uint64_t *cell_for(const struct rgc_ghosts *ghosts, uint64_t hash)
{
	return &ghosts->table[hash >> 32 & (ghosts->size - 1)];
}

/* Growing forgets everything, which costs a few misses their explanation. */
void rgc_ghosts_fit(struct rgc_ghosts *ghosts, size_t regions)
{
	size_t size = ghosts->size ? 2 * ghosts->size : FIRST_SIZE;
	uint64_t *table;

	if (regions < ghosts->size)
		return;
	table = rgc_map(size * sizeof(*table));
	if (!table)
		return;
	rgc_ghosts_destroy(ghosts);
	ghosts->table = table;
	ghosts->size = size;
}

void rgc_ghosts_destroy(struct rgc_ghosts *ghosts)
{
	rgc_unmap(ghosts->table, ghosts->size * sizeof(*ghosts->table));
}

void rgc_ghosts_note(struct rgc_ghosts *ghosts, struct rgc_key key, uintptr_t start,
		     enum rgc_fate fate)
{
	uint64_t hash = hash_of(key, start);

	ghosts->clock += fate == RGC_FATE_EVICTED_UNPROVEN;
	if (ghosts->table)
		*cell_for(ghosts, hash) =
			hash << PRINT_SHIFT | (uint64_t)fate << FATE_SHIFT | ghosts->clock;
}

struct rgc_ghost rgc_ghosts_recall(const struct rgc_ghosts *ghosts, struct rgc_key key,
				   uintptr_t start)
{
	uint64_t hash = hash_of(key, start), cell = ghosts->table ? *cell_for(ghosts, hash) : 0;

	if ((cell ^ hash << PRINT_SHIFT) >> PRINT_SHIFT)
		return (struct rgc_ghost){ RGC_FATE_UNKNOWN, 0 };
	return (struct rgc_ghost){ (enum rgc_fate)(cell >> FATE_SHIFT & 3),
				   ghosts->clock - (uint32_t)cell };
}
