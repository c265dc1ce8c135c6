/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/holds.h"

struct rgc_lane *rgc_lane_make(struct rgc_lanes *lanes)
{
	uint32_t number = rgc_thread_number(), last = lanes->last;
	struct rgc_lane *lane = lanes->of[number];

	if (lane || !number)
		return lane;
	lane = rgc_map(sizeof(*lane));
	if (!lane)
		return NULL;
	lane->group = UINT64_C(1) << (RGC_GROUP_SHIFT + number % RGC_GROUPS);
	lane->group_or_special = lane->group | RGC_SPECIAL;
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

static uint64_t holds_in(uint64_t slot, const struct rgc_entry *entry)
{
	return (slot & ~RGC_SLOT_MAX) == rgc_slot_tag(entry) ? slot & RGC_SLOT_MAX : 0;
}

static bool is_open_to_slots(uint64_t state)
{
	return (state & (RGC_LIVE | RGC_UNBIASED)) == RGC_LIVE;
}

static bool add_to_slot(struct rgc_lane *lane, const struct rgc_entry *entry)
{
	_Atomic uint64_t *slot = rgc_slot_for(lane, entry);
	uint64_t value = *slot, holds = holds_in(value, entry);

	return (!value || (holds && holds < RGC_SLOT_MAX)) &&
	       atomic_compare_exchange_strong(slot, &value, rgc_slot_tag(entry) + holds + 1);
}

enum rgc_grip rgc_hold_try(struct rgc_lane *lane, struct rgc_entry *entry)
{
	uint64_t state = entry->state;

	if (lane && is_open_to_slots(state) && add_to_slot(lane, entry)) {
		for (state = entry->state; !(state & lane->group);)
			if (!is_open_to_slots(state))
				return RGC_GRIP_SLIPPED;
			else if (atomic_compare_exchange_weak(&entry->state, &state,
							      state | lane->group))
				break;
		return RGC_GRIP_FIRM;
	}
	/* At 0, the last put is on its way to the lock. */
	while (state & RGC_LIVE && state & RGC_COUNT_MASK)
		if (atomic_compare_exchange_weak(&entry->state, &state, (state + 1) | RGC_USED))
			return RGC_GRIP_FIRM;
	return RGC_GRIP_NONE;
}

bool rgc_hold_drop(struct rgc_lane *lane, struct rgc_entry *entry)
{
	if (lane) {
		_Atomic uint64_t *slot = rgc_slot_for(lane, entry);
		uint64_t value = *slot, holds = holds_in(value, entry);

		/* Only a sweep competes for the slot, and it has then moved the hold to the count.
		 */
		if (holds &&
		    atomic_compare_exchange_strong(slot, &value, holds > 1 ? value - 1 : 0))
			return false;
	}
	return (atomic_fetch_sub(&entry->state, 1) & RGC_COUNT_MASK) == 1;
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
			slot = rgc_slot_for(lane, entry);
			value = *slot;
			while (take && holds_in(value, entry) &&
			       !atomic_compare_exchange_weak(slot, &value, 0))
				;
			total += holds_in(value, entry);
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
