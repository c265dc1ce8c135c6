/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Page changes that the monitor has reported and libfabric has yet to hear of. Nothing here takes
 * a lock or allocates. All zeroes is the empty state.
 */
#ifndef RGC_FABRIC_CHANGES_H
#define RGC_FABRIC_CHANGES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RGC_CHANGES_SLOTS 256
#define RGC_CHANGES_FILTER_WORDS 4096

struct rgc_changes_slot {
	atomic_int state;
	_Atomic uintptr_t first, last;
};

struct rgc_changes {
	atomic_uint used; /* never less than the slots that are ready */
	atomic_uint lost; /* changes that found no slot: each stands for every address */
	struct rgc_changes_slot slots[RGC_CHANGES_SLOTS];
	/*
	 * A bit for each granule that was ever of interest, modulo the filter's size. It spares
	 * most of the host's unrelated mmap() and munmap() calls the waking of a thread.
	 */
	_Atomic uint64_t filter[RGC_CHANGES_FILTER_WORDS];
};

/* Ranges are never empty. */
void rgc_changes_follow(struct rgc_changes *changes, uintptr_t addr, size_t len);
/* Returns false for a change that touches nothing followed. Safe in a signal handler. */
bool rgc_changes_add(struct rgc_changes *changes, uintptr_t addr, size_t len);
bool rgc_changes_touch(struct rgc_changes *changes, uintptr_t addr, size_t len);
/* For one thread at a time. A change goes on touching its range until `deliver` has returned. */
void rgc_changes_drain(struct rgc_changes *changes,
		       void (*deliver)(void *arg, uintptr_t addr, size_t len), void *arg);

#endif
