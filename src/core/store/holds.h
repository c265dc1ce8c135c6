/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * References that do not make threads share a line.
 *
 * Each thread has slots in each cache, much like hazard pointers, and an entry's address picks its
 * slot. A hit fills the slot and then checks that the entry's state has the bit of its thread's
 * group. Whoever needs the true count clears those bits and then moves the groups' slots into the
 * count. So either the hit sees its bit gone, or the sweep sees the slot. Holds are all alike: a
 * put that finds none in its slot lowers the count.
 *
 * While a thread is exclusive, it writes its slots with no locked instruction. A sweep on another
 * thread first ends that, with a barrier that does the owner's fencing for it. Without rseq
 * it can only fill them so.
 */
#pragma once

#include "core/store/entry.h"
#include "runtime/thread.h"
#include "sync/rseq.h"

#define RGC_SLOTS 256u

/* A slot is 0, or an entry's address plus the number of holds beyond the first. */
#define RGC_SLOT_MORE UINT64_C(63)

/* After how many hits a thread first tries to become exclusive, and how many lie between tries. */
#define RGC_EXCLUSIVE_HITS UINT64_C(1024)
#define RGC_EXCLUSIVE_RETRY_HITS UINT64_C(16384)

struct rgc_thread_holds {
	_Atomic uint64_t slots[RGC_SLOTS];
	uint64_t group;	    /* its bit in a state */
	uint64_t exclusive; /* the same while it is exclusive, else 0; written under the lock */
	uint64_t permit;    /* the same again, if it has rseq for its puts */
	uint64_t hits;
	uint64_t exclusive_at;	 /* the count of hits at which to try */
	struct rgc_entry *spare; /* the last that it deregistered, kept for its next miss */
	/* Copies from the cache, so that a hit can do without it and spill no register. */
	struct regcache *cache;
	uint64_t plain_mask;
};

struct rgc_holds {
	struct rgc_thread_holds *_Atomic of[RGC_THREAD_NUMBERS]; /* by thread number */
	_Atomic uint32_t last;					 /* no later one exists */
	atomic_bool may_be_exclusive;
	alignas(RGC_LINE) _Atomic uint64_t hits_without_slots;
	_Atomic uint64_t overdrawn; /* puts too many that a sweep has undone */
};

/* NULL until rgc_thread_holds_make(), and again in a forked child. */
static inline struct rgc_thread_holds *rgc_own_holds(struct rgc_holds *holds)
{
	return holds->of[rgc_thread.number];
}

static inline _Atomic uint64_t *rgc_slot_for(struct rgc_thread_holds *own,
					     const struct rgc_entry *entry)
{
	/* slots[entry / sizeof(*entry) % RGC_SLOTS], in one shift */
	size_t offset = (uintptr_t)entry / (sizeof(*entry) / sizeof(*own->slots)) &
			(sizeof(own->slots) - sizeof(*own->slots));

	return (_Atomic uint64_t *)(void *)((char *)own->slots + offset);
}

static inline uint64_t rgc_slot_tag(const struct rgc_entry *entry)
{
	return (uintptr_t)entry;
}

RGC_INLINE bool rgc_is_exclusive(const struct rgc_thread_holds *own)
{
	return RGC_HAVE_RSEQ && RGC_LIKELY(RGC_READ_RACY(&own->exclusive));
}

RGC_INLINE bool rgc_exclusive_is_due(const struct rgc_thread_holds *own)
{
	return RGC_HAVE_RSEQ && !rgc_is_exclusive(own) &&
	       RGC_UNLIKELY(own->hits >= own->exclusive_at);
}

/* For the slots' own thread. */
RGC_INLINE bool rgc_slot_swap(struct rgc_thread_holds *own, _Atomic uint64_t *slot, uint64_t from,
			      uint64_t to)
{
	if (RGC_HAVE_RSEQ && RGC_LIKELY(RGC_READ_RACY(&own->permit))) {
		if (RGC_LIKELY(rgc_rseq_swap(&own->permit, slot, from, to)))
			return true;
		if (*slot != from)
			return false;
	}
	return atomic_compare_exchange_strong(slot, &from, to);
}

/* This thread's slots, which it makes if it can; else NULL. */
struct rgc_thread_holds *rgc_thread_holds_make(struct rgc_holds *holds, struct regcache *cache,
					       uint64_t plain_mask);
void rgc_holds_destroy(struct rgc_holds *holds);
uint64_t rgc_holds_hits(struct rgc_holds *holds);

enum rgc_hold_result {
	RGC_HOLD_FAILED,
	RGC_HOLD_OK,	/* held, and live */
	RGC_HOLD_STALE, /* held, but not usable: it must be put */
};

/* The quickest hold: in an empty slot, of an entry that our group has hit since its sweep. */
RGC_INLINE enum rgc_hold_result rgc_slot_fill(struct rgc_thread_holds *own,
					      const struct rgc_entry *entry)
{
	_Atomic uint64_t *slot = rgc_slot_for(own, entry);
	uint64_t empty = 0, seen;

	if (rgc_is_exclusive(own)) {
		/* No sweep writes an empty slot, so this needs no sequence. */
		if (RGC_UNLIKELY(*slot))
			return RGC_HOLD_FAILED;
		/* Pairs with the load in gather(), by the barrier, if still exclusive after it. */
		atomic_store_explicit(slot, rgc_slot_tag(entry), memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst);
		seen = entry->state & RGC_READ_RACY(&own->exclusive);
	} else {
		if (rgc_exclusive_is_due(own) ||
		    !atomic_compare_exchange_strong(slot, &empty, rgc_slot_tag(entry)))
			return RGC_HOLD_FAILED;
		seen = entry->state & own->group;
	}
	return RGC_LIKELY(seen) ? RGC_HOLD_OK : RGC_HOLD_STALE;
}

static inline uint64_t rgc_slot_holds(uint64_t slot, const struct rgc_entry *entry)
{
	return (slot & ~RGC_SLOT_MORE) == rgc_slot_tag(entry) ? (slot & RGC_SLOT_MORE) + 1 : 0;
}

static inline bool rgc_is_open_to_slots(uint64_t state)
{
	return (state & (RGC_LIVE | RGC_UNBIASED)) == RGC_LIVE;
}

static inline bool rgc_slot_add(struct rgc_thread_holds *own, const struct rgc_entry *entry)
{
	_Atomic uint64_t *slot = rgc_slot_for(own, entry);
	uint64_t value = *slot, count = rgc_slot_holds(value, entry);

	return (!value || (count && count <= RGC_SLOT_MORE)) &&
	       rgc_slot_swap(own, slot, value, rgc_slot_tag(entry) + count);
}

/* Tries to hold an entry that may be in any state. `own` may be NULL. */
RGC_INLINE enum rgc_hold_result rgc_hold_try(struct rgc_thread_holds *own, struct rgc_entry *entry)
{
	uint64_t state = entry->state;

	if (own && rgc_is_open_to_slots(state) && rgc_slot_add(own, entry)) {
		for (state = entry->state; !(state & own->group);)
			if (!rgc_is_open_to_slots(state))
				return RGC_HOLD_STALE;
			else if (atomic_compare_exchange_weak(&entry->state, &state,
							      state | own->group))
				break;
		return RGC_HOLD_OK;
	}
	/* At 0, the last put is on its way to the lock. */
	while (state & RGC_LIVE && state & RGC_COUNT_MASK)
		if (atomic_compare_exchange_weak(&entry->state, &state, (state + 1) | RGC_USED))
			return RGC_HOLD_OK;
	return RGC_HOLD_FAILED;
}

/* False if the slot has no hold on the entry. `own` may be NULL. */
static inline bool rgc_slot_drop(struct rgc_thread_holds *own, const struct rgc_entry *entry)
{
	_Atomic uint64_t *slot;
	uint64_t value, count;

	if (!own)
		return false;
	slot = rgc_slot_for(own, entry);
	value = *slot;
	count = rgc_slot_holds(value, entry);
	/* Only a sweep competes for the slot, and it moves the hold to the count. */
	return count && rgc_slot_swap(own, slot, value, count > 1 ? value - 1 : 0);
}

/* Drops a hold that the library took. True if it was the last of an unbiased entry. */
static inline bool rgc_hold_drop(struct rgc_thread_holds *own, struct rgc_entry *entry)
{
	uint64_t before;

	if (rgc_slot_drop(own, entry))
		return false;
	before = atomic_fetch_sub(&entry->state, 1) & RGC_COUNT_MASK;
	RGC_ASSERT(before > 0);
	return before == 1;
}

/* The holds outside slots. It is negative after puts on other threads than their gets'. */
static inline int64_t rgc_counted_holds(uint64_t state)
{
	return (int64_t)(state & RGC_COUNT_MASK) - (int64_t)(state & RGC_UNBIASED ? 0 : RGC_BIAS);
}

bool rgc_slots_seem_to_hold(struct rgc_holds *holds, const struct rgc_entry *entry, uint64_t state);

/* Takes no lock. False may be wrong while holds move, and true where many threads hit the entry. */
static inline bool rgc_seems_held(struct rgc_holds *holds, const struct rgc_entry *entry,
				  uint64_t state)
{
	return RGC_LIKELY(rgc_counted_holds(state) > 0) ||
	       rgc_slots_seem_to_hold(holds, entry, state);
}

/* These need the cache's lock. */

bool rgc_is_held(struct rgc_holds *holds, struct rgc_entry *entry);

/* Clears the given bits and the references, and makes the count whole. Returns the old state. */
uint64_t rgc_holds_sweep(struct rgc_holds *holds, struct rgc_entry *entry, uint64_t bits);
/* Exact if no thread is getting or putting the entry. */
uint32_t rgc_holds_count(struct rgc_holds *holds, struct rgc_entry *entry);
