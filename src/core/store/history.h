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

/* History's time passes with evictions. This much is as many as would empty the cache once. */
#define RGC_TURNOVER (UINT32_C(1) << 24)

struct rgc_removal {
	enum rgc_removal_reason reason;
	uint32_t age; /* it wraps after 256 turnovers */
};

struct rgc_history {
	uint64_t *table;
	size_t size;
	uint32_t clock;
	uint32_t evictions; /* since the clock last reached a whole turnover */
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

/* Unless it is inlined early, gcc takes it for a call with no effect, and drops it. */
RGC_INLINE void rgc_history_prefetch(const struct rgc_history *history, uint64_t hash)
{
	if (RGC_LIKELY(history->table))
		__builtin_prefetch(rgc_history_cell(history, hash));
}

/* Counts an eviction of that much of a turnover, and returns the bits of the clock that changed. */
static inline uint32_t rgc_history_advance(struct rgc_history *history, uint32_t share)
{
	uint32_t changed = history->clock ^ (history->clock + share);

	history->clock += share;
	history->evictions = changed >= RGC_TURNOVER ? 0 : history->evictions + 1;
	return changed;
}

static inline bool rgc_history_matches(uint64_t cell, uint64_t hash)
{
	return !((cell ^ hash << RGC_HISTORY_HASH_SHIFT) >> RGC_HISTORY_HASH_SHIFT);
}

static inline struct rgc_removal rgc_history_decode(const struct rgc_history *history,
						    uint64_t cell)
{
	return (struct rgc_removal){ (enum rgc_removal_reason)(cell >> RGC_HISTORY_REASON_SHIFT &
							       3),
				     history->clock - (uint32_t)cell };
}

/* Safe inside a hook. */
static inline void rgc_history_note(struct rgc_history *history, struct rgc_scope scope,
				    uintptr_t start, enum rgc_removal_reason reason)
{
	uint64_t hash = rgc_history_hash(scope, start), *cell;

	if (!history->table)
		return;
	cell = rgc_history_cell(history, hash);
	/* The many small regions that make way for a large one must not erase the next large one.
	 */
	if (reason == RGC_REMOVAL_EVICTED && !rgc_history_matches(*cell, hash)) {
		struct rgc_removal other = rgc_history_decode(history, *cell);

		if (other.reason == RGC_REMOVAL_EVICTED_UNPROVEN && other.age <= RGC_TURNOVER)
			return;
	}
	*cell = hash << RGC_HISTORY_HASH_SHIFT | (uint64_t)reason << RGC_HISTORY_REASON_SHIFT |
		history->clock;
}

static inline struct rgc_removal rgc_history_recall(const struct rgc_history *history,
						    uint64_t hash)
{
	uint64_t cell = history->table ? *rgc_history_cell(history, hash) : 0;

	if (RGC_LIKELY(!rgc_history_matches(cell, hash)))
		return (struct rgc_removal){ RGC_REMOVAL_UNKNOWN, 0 };
	return rgc_history_decode(history, cell);
}
