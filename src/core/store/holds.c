/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/holds.h"

#define MOST_DOUBLINGS 10

struct rgc_lane *rgc_lane_make(struct rgc_lanes *lanes, struct regcache *cache, uint64_t plain_mask)
{
	uint32_t number = rgc_thread_number(), last = lanes->last;
	struct rgc_lane *lane = lanes->of[number];

	if (lane || !number)
		return lane;
	lane = rgc_map(sizeof(*lane));
	if (!lane)
		return NULL;
	lane->group = UINT64_C(1) << (RGC_GROUP_SHIFT + number % RGC_GROUPS);
	lane->solo_at = RGC_SOLO_HITS;
	lane->cache = cache;
	lane->plain_mask = plain_mask;
	while (last < number && !atomic_compare_exchange_weak(&lanes->last, &last, number))
		;
	lanes->of[number] = lane;
	return lane;
}

void rgc_lanes_destroy(struct rgc_lanes *lanes)
{
	for (uint32_t number = 1; number <= lanes->last; number++)
		rgc_unmap(lanes->of[number], sizeof(struct rgc_lane));
}

uint64_t rgc_lanes_hits(struct rgc_lanes *lanes)
{
	uint64_t hits = lanes->hits_without_lane;

	for (uint32_t number = 1; number <= lanes->last; number++) {
		const struct rgc_lane *lane = lanes->of[number];

		hits += lane ? RGC_PEEK(&lane->hits) : 0;
	}
	return hits;
}

void rgc_solo_postpone(struct rgc_lane *lane)
{
	RGC_POKE(&lane->solo_at,
		 RGC_PEEK(&lane->hits) + (RGC_SOLO_HITS << RGC_PEEK(&lane->interruptions)));
}

/* Afterwards no lane is solo but the caller's own. */
static void end_solo(struct rgc_lanes *lanes)
{
	for (uint32_t number = 1; number <= lanes->last; number++) {
		struct rgc_lane *lane = lanes->of[number];

		if (!lane || !lane->solo || number == rgc_thread.number)
			continue;
		RGC_POKE(&lane->solo, 0); /* the barrier orders it */
		if (lane->interruptions < MOST_DOUBLINGS)
			RGC_POKE(&lane->interruptions, lane->interruptions + 1);
		rgc_solo_postpone(lane);
	}
	if (!rgc_rseq_barrier())
		lanes->may_go_solo = false;
}

/* Adds up the entry's holds in the lanes of the state's groups, and takes them if asked to. */
static uint64_t gather(struct rgc_lanes *lanes, const struct rgc_entry *entry, uint64_t state,
		       bool take)
{
	uint64_t total = 0;

	for (state = (state & RGC_GROUP_MASK) >> RGC_GROUP_SHIFT; state; state &= state - 1)
		for (uint32_t number = (uint32_t)__builtin_ctzll(state); number <= lanes->last;
		     number += RGC_GROUPS) {
			struct rgc_lane *lane = lanes->of[number];
			_Atomic uint64_t *slot;
			uint64_t value;

			if (!lane)
				continue;
			if (take && lane->solo && number != rgc_thread.number)
				end_solo(lanes);
			slot = rgc_slot_for(lane, entry);
			value = *slot;
			while (take && rgc_slot_holds(value, entry) &&
			       !atomic_compare_exchange_weak(slot, &value, 0))
				;
			total += rgc_slot_holds(value, entry);
		}
	return total;
}

uint64_t rgc_holds_sweep(struct rgc_lanes *lanes, struct rgc_entry *entry, uint64_t bits)
{
	uint64_t state = atomic_fetch_and(&entry->state, ~(bits | RGC_REFERENCED));
	uint64_t moved = gather(lanes, entry, state, true);

	if (moved)
		entry->state += moved;
	return state;
}

uint32_t rgc_holds_count(struct rgc_lanes *lanes, struct rgc_entry *entry)
{
	uint64_t state = entry->state;
	int64_t holds = (int64_t)((state & RGC_COUNT_MASK) + gather(lanes, entry, state, false)) -
			(int64_t)(state & RGC_UNBIASED ? 0 : RGC_BIAS);

	return holds > 0 ? (uint32_t)holds : 0;
}
