/* SPDX-License-Identifier: BSD-2-Clause */
/* A bounded, lossy memory of the regions that have gone. It needs the cache's lock. */
#pragma once

#include "core/store/entry.h"

enum rgc_removal_reason {
	RGC_REMOVAL_UNKNOWN,
	RGC_REMOVAL_INVALIDATED,
	RGC_REMOVAL_EVICTED,
	RGC_REMOVAL_EVICTED_UNPROVEN, /* before any hit */
};

struct rgc_removal {
	enum rgc_removal_reason reason;
	uint32_t age; /* evictions of unproven regions since */
};

struct rgc_history {
	uint64_t *table;
	size_t size;
	uint32_t clock;
};

/* Doubles the table, if it can. */
void rgc_history_grow(struct rgc_history *history);
void rgc_history_destroy(struct rgc_history *history);

/* A cell has 30 bits of the hash, the reason, and the clock. */
#define RGC_HISTORY_HASH_SHIFT 34
#define RGC_HISTORY_REASON_SHIFT 32

static inline uint64_t rgc_history_hash(struct rgc_scope scope, uintptr_t start)
{
	uint64_t hash = (start ^ rgc_scope_hash(scope)) * RGC_HASH_MULTIPLIER;

	return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static inline uint64_t *rgc_history_cell(const struct rgc_history *history, uint64_t hash)
{
	return &history->table[hash >> 32 & (history->size - 1)];
}

static inline void rgc_history_prefetch(const struct rgc_history *history, struct rgc_scope scope,
					uintptr_t start)
{
	if (history->table)
		__builtin_prefetch(rgc_history_cell(history, rgc_history_hash(scope, start)));
}

/* Safe inside a hook. */
static inline void rgc_history_note(struct rgc_history *history, struct rgc_scope scope,
				    uintptr_t start, enum rgc_removal_reason reason)
{
	uint64_t hash = rgc_history_hash(scope, start);

	history->clock += reason == RGC_REMOVAL_EVICTED_UNPROVEN;
	if (history->table)
		*rgc_history_cell(history, hash) = hash << RGC_HISTORY_HASH_SHIFT |
						   (uint64_t)reason << RGC_HISTORY_REASON_SHIFT |
						   history->clock;
}

static inline struct rgc_removal rgc_history_recall(const struct rgc_history *history,
						    struct rgc_scope scope, uintptr_t start)
{
	uint64_t hash = rgc_history_hash(scope, start),
		 cell = history->table ? *rgc_history_cell(history, hash) : 0;

	if ((cell ^ hash << RGC_HISTORY_HASH_SHIFT) >> RGC_HISTORY_HASH_SHIFT)
		return (struct rgc_removal){ RGC_REMOVAL_UNKNOWN, 0 };
	return (struct rgc_removal){ (enum rgc_removal_reason)(cell >> RGC_HISTORY_REASON_SHIFT &
							       3),
				     history->clock - (uint32_t)cell };
}
