/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * References that do not make threads share a line.
 *
 * Each thread has a lane of slots in each cache, and an entry's address picks its slot. A hit fills
 * the slot and then checks that the entry's state has the bit of its lane's group. Whoever needs
 * the true count clears those bits and then moves the groups' slots into the count. So either the
 * hit sees its bit gone, or the sweep sees the slot. Holds are all alike: a put that finds none in
 * its slot lowers the count.
 *
 * While a lane is solo, its thread writes the slots with no locked instruction. A sweep on another
 * thread first ends that, with a barrier that does the owner's fencing for it.
 */
#ifndef RGC_HOLDS_H
#define RGC_HOLDS_H

#include "core/store/entry.h"
#include "runtime/thread.h"
#include "sync/rseq.h"

#define RGC_SLOTS 256u

/* A slot is 0, or an entry's address plus the number of holds beyond the first. */
#define RGC_SLOT_MORE UINT64_C(63)

/* How many hits first make a lane solo. */
#define RGC_SOLO_HITS UINT64_C(1024)

struct rgc_lane {
	_Atomic uint64_t slots[RGC_SLOTS];
	uint64_t group; /* its bit in a state */
	uint64_t solo;	/* the same while it is solo, else 0; changed under the cache's lock */
	uint64_t hits;
	uint64_t solo_at; /* the count of hits at which to try */
	uint32_t interruptions;
	struct rgc_entry
		*spare; /* the last that it deregistered, kept from the pool for its next miss */
	/* Copies from the cache, so that a hit can do without it and spill no register. */
	struct regcache *cache;
	uint64_t plain_mask;
};

struct rgc_lanes {
	struct rgc_lane *_Atomic of[RGC_THREAD_NUMBERS]; /* by thread number */
	_Atomic uint32_t last;				 /* no later one exists */
	atomic_bool may_go_solo;
	alignas(RGC_LINE) _Atomic uint64_t hits_without_lane;
};

/* NULL until rgc_lane_make(), and again in a forked child. */
static inline struct rgc_lane *rgc_own_lane(struct rgc_lanes *lanes)
{
	return lanes->of[rgc_thread.number];
}

static inline _Atomic uint64_t *rgc_slot_for(struct rgc_lane *lane, const struct rgc_entry *entry)
{
	/* slots[entry / sizeof(*entry) % RGC_SLOTS], in one shift */
	size_t offset = (uintptr_t)entry / (sizeof(*entry) / sizeof(*lane->slots)) &
			(sizeof(lane->slots) - sizeof(*lane->slots));

	return (_Atomic uint64_t *)(void *)((char *)lane->slots + offset);
}

static inline uint64_t rgc_slot_tag(const struct rgc_entry *entry)
{
	return (uintptr_t)entry;
}

RGC_INLINE bool rgc_solo_is_due(const struct rgc_lane *lane)
{
	return RGC_HAVE_RSEQ && RGC_UNLIKELY(lane->hits >= RGC_PEEK(&lane->solo_at));
}

RGC_INLINE bool rgc_is_solo(const struct rgc_lane *lane)
{
	return RGC_HAVE_RSEQ && RGC_LIKELY(RGC_GLANCE(&lane->solo));
}

/* For the lane's own thread. */
RGC_INLINE bool rgc_slot_swap(struct rgc_lane *lane, _Atomic uint64_t *slot, uint64_t from,
			      uint64_t to)
{
	if (rgc_is_solo(lane)) {
		if (RGC_LIKELY(rgc_rseq_swap(&lane->solo, slot, from, to)))
			return true;
		if (*slot != from)
			return false;
	}
	return atomic_compare_exchange_strong(slot, &from, to);
}

/* This thread's lane, which it makes if it can; else NULL. */
struct rgc_lane *rgc_lane_make(struct rgc_lanes *lanes, struct regcache *cache,
			       uint64_t plain_mask);
void rgc_lanes_destroy(struct rgc_lanes *lanes);
uint64_t rgc_lanes_hits(struct rgc_lanes *lanes);
/* Sets the count of hits at which the lane next tries to go solo. */
void rgc_solo_postpone(struct rgc_lane *lane);

enum rgc_grip {
	RGC_GRIP_NONE,
	RGC_GRIP_FIRM,	  /* held, and live */
	RGC_GRIP_SLIPPED, /* held, but not usable: it must be put */
};

/* The quickest hold: in an empty slot, of an entry that the lane's group has hit since its sweep.
 */
RGC_INLINE enum rgc_grip rgc_slot_fill(struct rgc_lane *lane, const struct rgc_entry *entry)
{
	_Atomic uint64_t *slot = rgc_slot_for(lane, entry);
	uint64_t empty = 0, seen;

	if (rgc_is_solo(lane)) {
		/* No sweep writes an empty slot, so this needs no sequence. */
		if (RGC_UNLIKELY(*slot))
			return RGC_GRIP_NONE;
		/* Pairs with the load in gather(), by the barrier, if the lane is solo after it. */
		atomic_store_explicit(slot, rgc_slot_tag(entry), memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst);
		seen = entry->state & RGC_GLANCE(&lane->solo);
	} else {
		if (rgc_solo_is_due(lane) ||
		    !atomic_compare_exchange_strong(slot, &empty, rgc_slot_tag(entry)))
			return RGC_GRIP_NONE;
		seen = entry->state & lane->group;
	}
	return RGC_LIKELY(seen) ? RGC_GRIP_FIRM : RGC_GRIP_SLIPPED;
}

static inline uint64_t rgc_slot_holds(uint64_t slot, const struct rgc_entry *entry)
{
	return (slot & ~RGC_SLOT_MORE) == rgc_slot_tag(entry) ? (slot & RGC_SLOT_MORE) + 1 : 0;
}

static inline bool rgc_is_open_to_slots(uint64_t state)
{
	return (state & (RGC_LIVE | RGC_UNBIASED)) == RGC_LIVE;
}

static inline bool rgc_slot_add(struct rgc_lane *lane, const struct rgc_entry *entry)
{
	_Atomic uint64_t *slot = rgc_slot_for(lane, entry);
	uint64_t value = *slot, holds = rgc_slot_holds(value, entry);

	return (!value || (holds && holds <= RGC_SLOT_MORE)) &&
	       rgc_slot_swap(lane, slot, value, rgc_slot_tag(entry) + holds);
}

/* Tries to hold an entry that may be in any state. `lane` may be NULL. */
RGC_INLINE enum rgc_grip rgc_hold_try(struct rgc_lane *lane, struct rgc_entry *entry)
{
	uint64_t state = entry->state;

	if (lane && rgc_is_open_to_slots(state) && rgc_slot_add(lane, entry)) {
		for (state = entry->state; !(state & lane->group);)
			if (!rgc_is_open_to_slots(state))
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

/* Drops a hold. True if it was the last of an unbiased entry. `lane` may be NULL. */
static inline bool rgc_hold_drop(struct rgc_lane *lane, struct rgc_entry *entry)
{
	if (lane) {
		_Atomic uint64_t *slot = rgc_slot_for(lane, entry);
		uint64_t value = *slot, holds = rgc_slot_holds(value, entry);

		/* Only a sweep competes for the slot, and it moves the hold to the count. */
		if (holds && rgc_slot_swap(lane, slot, value, holds > 1 ? value - 1 : 0))
			return false;
	}
	return (atomic_fetch_sub(&entry->state, 1) & RGC_COUNT_MASK) == 1;
}

/* These need the cache's lock. */

/* Clears the given bits and the references, and makes the count whole. Returns the old state. */
uint64_t rgc_holds_sweep(struct rgc_lanes *lanes, struct rgc_entry *entry, uint64_t bits);
/* Exact if no thread is getting or putting the entry. */
uint32_t rgc_holds_count(struct rgc_lanes *lanes, struct rgc_entry *entry);

#endif
