/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/holds.h"

/* A put looks at no more threads' slots than this, since each is a line that its owner writes. */
#define MOST_SLOTS_READ 8

struct rgc_thread_holds *rgc_thread_holds_make(struct rgc_holds *holds, struct regcache *cache,
					       uint64_t plain_mask)
{
	uint32_t number = rgc_thread_number(), last = holds->last;
	struct rgc_thread_holds *own = holds->of[number];

	if (own || !number)
		return own;
	own = rgc_map(sizeof(*own));
	if (!own)
		return NULL;
	own->group = UINT64_C(1) << (RGC_GROUP_SHIFT + number % RGC_GROUPS);
	own->exclusive_at = RGC_EXCLUSIVE_HITS;
	own->cache = cache;
	own->plain_mask = plain_mask;
	while (last < number && !atomic_compare_exchange_weak(&holds->last, &last, number))
		;
	holds->of[number] = own;
	return own;
}

void rgc_holds_destroy(struct rgc_holds *holds)
{
	for (uint32_t number = 1; number <= holds->last; number++)
		rgc_unmap(holds->of[number], sizeof(struct rgc_thread_holds));
}

uint64_t rgc_holds_hits(struct rgc_holds *holds)
{
	uint64_t hits = holds->hits_without_slots;

	for (uint32_t number = 1; number <= holds->last; number++) {
		const struct rgc_thread_holds *theirs = holds->of[number];

		hits += theirs ? RGC_READ_ONCE(&theirs->hits) : 0;
	}
	return hits;
}

/* Afterwards no thread is exclusive but the caller. */
static void end_exclusive(struct rgc_holds *holds)
{
	for (uint32_t number = 1; number <= holds->last; number++) {
		struct rgc_thread_holds *theirs = holds->of[number];

		if (!theirs || !theirs->exclusive || number == rgc_thread.number)
			continue;
		RGC_WRITE_ONCE(&theirs->exclusive, 0); /* the barrier orders these */
		RGC_WRITE_ONCE(&theirs->permit, 0);
	}
	if (!rgc_rseq_barrier())
		holds->may_be_exclusive = false;
}

/* Adds up the entry's holds in the slots of the state's groups, and takes them if asked to. */
static uint64_t gather(struct rgc_holds *holds, const struct rgc_entry *entry, uint64_t state,
		       bool take)
{
	uint64_t total = 0;

	for (state = (state & RGC_GROUP_MASK) >> RGC_GROUP_SHIFT; state; state &= state - 1)
		for (uint32_t number = (uint32_t)__builtin_ctzll(state); number <= holds->last;
		     number += RGC_GROUPS) {
			struct rgc_thread_holds *theirs = holds->of[number];
			_Atomic uint64_t *slot;
			uint64_t value;

			if (!theirs)
				continue;
			if (take && theirs->exclusive && number != rgc_thread.number)
				end_exclusive(holds);
			slot = rgc_slot_for(theirs, entry);
			value = *slot;
			while (take && rgc_slot_holds(value, entry) &&
			       !atomic_compare_exchange_weak(slot, &value, 0))
				;
			total += rgc_slot_holds(value, entry);
		}
	return total;
}

/* With no group's bit set after a sweep, the count is whole, and cannot rightly be negative. */
static void undo_extra_puts(struct rgc_holds *holds, struct rgc_entry *entry)
{
	uint64_t state = entry->state;

	while (RGC_UNLIKELY(rgc_counted_holds(state) < 0) && !(state & RGC_GROUP_MASK)) {
		uint64_t extra = (uint64_t)-rgc_counted_holds(state);

		if (atomic_compare_exchange_weak(&entry->state, &state, state + extra)) {
			holds->overdrawn += extra;
			return;
		}
	}
}

uint64_t rgc_holds_sweep(struct rgc_holds *holds, struct rgc_entry *entry, uint64_t bits)
{
	uint64_t state = atomic_fetch_and(&entry->state, ~(bits | RGC_REFERENCED));
	uint64_t moved = gather(holds, entry, state, true);

	if (moved)
		entry->state += moved;
	*rgc_traits_of(entry) &= (uint8_t)~RGC_AGING;
	undo_extra_puts(holds, entry);
	return state;
}

uint32_t rgc_holds_count(struct rgc_holds *holds, struct rgc_entry *entry)
{
	uint64_t state = entry->state;
	int64_t count = rgc_counted_holds(state) + (int64_t)gather(holds, entry, state, false);

	return count > 0 ? (uint32_t)count : 0;
}

bool rgc_slots_seem_to_hold(struct rgc_holds *holds, const struct rgc_entry *entry, uint64_t state)
{
	struct rgc_thread_holds *own = rgc_own_holds(holds);
	int64_t count = rgc_counted_holds(state);
	uint32_t slots = 0;

	if (!(state & RGC_GROUP_MASK))
		return false;
	if (own && count + (int64_t)rgc_slot_holds(*rgc_slot_for(own, entry), entry) > 0)
		return true;
	for (uint64_t groups = state & RGC_GROUP_MASK; groups; groups &= groups - 1)
		slots += holds->last / RGC_GROUPS + 1;
	if (slots > MOST_SLOTS_READ && !RGC_WITH_ASSERTIONS)
		return true;
	return count + (int64_t)gather(holds, entry, state, false) > 0;
}

bool rgc_is_held(struct rgc_holds *holds, struct rgc_entry *entry)
{
	uint64_t state = entry->state;

	/* At 0 it may be a miss's, which has yet to publish it. */
	if (state & RGC_UNBIASED || !(state & RGC_COUNT_MASK))
		return state & RGC_COUNT_MASK;
	/* A hit since the sweep, put by another thread, hides a hold in a slot again. */
	do {
		rgc_holds_sweep(holds, entry, 0);
		state = entry->state;
	} while (rgc_counted_holds(state) <= 0 && state & RGC_GROUP_MASK);
	return rgc_counted_holds(state) > 0;
}
