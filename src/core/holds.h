/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * References that do not make threads share a line.
 *
 * Each thread has a lane of slots in each cache, and an entry's address picks its slot. A hit fills
 * the slot and then checks that the entry's state has the bit of its lane's group. Whoever needs
 * the true count clears those bits and then moves the groups' slots into the count. So either the
 * hit sees its bit gone, or the sweep sees the slot. Holds are all alike: a put that finds none in
 * its slot lowers the count.
 */
#ifndef RGC_HOLDS_H
#define RGC_HOLDS_H

#include "core/entry.h"
#include "os/thread.h"

#define RGC_SLOTS 256u
#define RGC_SLOT_MAX UINT64_C(0xff) /* a slot is 0, or an entry's tag plus a number of holds */

struct rgc_lane {
	uint64_t group;		   /* its bit in a state */
	uint64_t group_or_special; /* the bits that a plain hit looks at */
	uint64_t hits;
	alignas(RGC_LINE) _Atomic uint64_t slots[RGC_SLOTS];
};

struct rgc_lanes {
	struct rgc_lane *_Atomic of[RGC_THREAD_NUMBERS]; /* by thread number */
	_Atomic uint32_t last;				 /* no later one exists */
	alignas(RGC_LINE) _Atomic uint64_t hits_without_lane;
};

static inline _Atomic uint64_t *rgc_slot_for(struct rgc_lane *lane, const struct rgc_entry *entry)
{
	return &lane->slots[(uintptr_t)entry / sizeof(*entry) % RGC_SLOTS];
}

static inline uint64_t rgc_slot_tag(const struct rgc_entry *entry)
{
	return (uint64_t)(uintptr_t)entry << 8;
}

static inline void rgc_count_hit(struct rgc_lanes *lanes, struct rgc_lane *lane)
{
	if (RGC_LIKELY(lane))
		RGC_POKE(&lane->hits, lane->hits + 1);
	else
		lanes->hits_without_lane++;
}

/* This thread's lane, which it makes if it can; else NULL. */
struct rgc_lane *rgc_lane_make(struct rgc_lanes *lanes);
void rgc_lanes_destroy(struct rgc_lanes *lanes);
uint64_t rgc_lanes_hits(struct rgc_lanes *lanes);

enum rgc_grip {
	RGC_GRIP_NONE,
	RGC_GRIP_FIRM,	  /* held, and live */
	RGC_GRIP_SLIPPED, /* held, but not usable: it must be put */
};

/* Tries to hold an entry that may be in any state. `lane` may be NULL. */
enum rgc_grip rgc_hold_try(struct rgc_lane *lane, struct rgc_entry *entry);
/* Drops a hold. True if it was the last of an unbiased entry. `lane` may be NULL. */
bool rgc_hold_drop(struct rgc_lane *lane, struct rgc_entry *entry);

/* These need the cache's lock. */

/* Clears the given bits and the references, and makes the count whole. Returns the old state. */
uint64_t rgc_holds_sweep(struct rgc_lanes *lanes, struct rgc_entry *entry, uint64_t bits);
/* Exact if no thread is getting or putting the entry. */
uint32_t rgc_holds_count(struct rgc_lanes *lanes, struct rgc_entry *entry);

#endif
