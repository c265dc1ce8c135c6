/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who has each slot of a ring's buffer table. Forked children share the table, so they share
 * this record of it too. It has no lock, which a process could die holding.
 */
#ifndef RGC_URING_SLOTS_H
#define RGC_URING_SLOTS_H

#include <stdbool.h>

struct rgc_slots;

/* NULL for want of memory. */
struct rgc_slots *rgc_slots_create(unsigned count);
/* Lets go of this process's view. */
void rgc_slots_destroy(struct rgc_slots *slots);

/* A free slot, now this process's. -ENOSPC: there is none. -ESHUTDOWN: the table is gone. */
int rgc_slots_take(struct rgc_slots *slots);
void rgc_slots_release(struct rgc_slots *slots, unsigned slot);

/* Takes over the first slot from `from` on whose process has exited. -ENOENT: there is none. */
int rgc_slots_adopt(struct rgc_slots *slots, unsigned from);

/* True if this process made the table and nobody has a slot. Nobody can take one after that. */
bool rgc_slots_shut(struct rgc_slots *slots);

#endif
