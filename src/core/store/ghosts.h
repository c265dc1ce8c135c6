/* SPDX-License-Identifier: BSD-2-Clause */
/* A bounded, lossy memory of the regions that have gone. It needs the cache's lock. */
#ifndef RGC_GHOSTS_H
#define RGC_GHOSTS_H

#include "core/store/entry.h"

enum rgc_fate {
	RGC_FATE_UNKNOWN,
	RGC_FATE_INVALIDATED,
	RGC_FATE_EVICTED,
	RGC_FATE_EVICTED_UNPROVEN, /* before any hit */
};

struct rgc_ghost {
	enum rgc_fate fate;
	uint32_t age; /* evictions of unproven regions since */
};

struct rgc_ghosts {
	uint64_t *table;
	size_t size;
	uint32_t clock;
};

/* Doubles the table, if it can. */
void rgc_ghosts_grow(struct rgc_ghosts *ghosts);
void rgc_ghosts_destroy(struct rgc_ghosts *ghosts);

/* A cell has 30 bits of the hash, the fate, and the clock. */
#define RGC_GHOST_PRINT_SHIFT 34
#define RGC_GHOST_FATE_SHIFT 32

static inline uint64_t rgc_ghost_hash(struct rgc_key key, uintptr_t start)
{
	uint64_t hash = (start ^ rgc_key_hash(key)) * UINT64_C(0x9e3779b97f4a7c15);

	return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static inline uint64_t *rgc_ghost_cell(const struct rgc_ghosts *ghosts, uint64_t hash)
{
	return &ghosts->table[hash >> 32 & (ghosts->size - 1)];
}

static inline void rgc_ghosts_prefetch(const struct rgc_ghosts *ghosts, struct rgc_key key,
				       uintptr_t start)
{
	if (ghosts->table)
		__builtin_prefetch(rgc_ghost_cell(ghosts, rgc_ghost_hash(key, start)));
}

/* Safe inside a hook. */
static inline void rgc_ghosts_note(struct rgc_ghosts *ghosts, struct rgc_key key, uintptr_t start,
				   enum rgc_fate fate)
{
	uint64_t hash = rgc_ghost_hash(key, start);

	ghosts->clock += fate == RGC_FATE_EVICTED_UNPROVEN;
	if (ghosts->table)
		*rgc_ghost_cell(ghosts, hash) = hash << RGC_GHOST_PRINT_SHIFT |
						(uint64_t)fate << RGC_GHOST_FATE_SHIFT |
						ghosts->clock;
}

static inline struct rgc_ghost rgc_ghosts_recall(const struct rgc_ghosts *ghosts,
						 struct rgc_key key, uintptr_t start)
{
	uint64_t hash = rgc_ghost_hash(key, start),
		 cell = ghosts->table ? *rgc_ghost_cell(ghosts, hash) : 0;

	if ((cell ^ hash << RGC_GHOST_PRINT_SHIFT) >> RGC_GHOST_PRINT_SHIFT)
		return (struct rgc_ghost){ RGC_FATE_UNKNOWN, 0 };
	return (struct rgc_ghost){ (enum rgc_fate)(cell >> RGC_GHOST_FATE_SHIFT & 3),
				   ghosts->clock - (uint32_t)cell };
}

#endif
