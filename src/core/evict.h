/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which idle region goes next. A new region waits in a short probation queue, and moves to the main
 * one if it is hit there, or comes back soon after its eviction. So a scan passes through probation
 * and leaves the rest alone. The main queue is a clock: a hit since its last turn earns another.
 *
 * Regions that come back from probation suggest that the working set has moved, so they earn credit
 * with which the main queue is evicted first. Signs that it is still in use take the credit away.
 * Without any credit, its clock still goes round slowly.
 */
#pragma once

#include "core/cache.h"

#define RGC_BAR_PAGE ((size_t)64 << 10)

/* These need the lock. */

/* Evicts what it must to keep a new region. Returns its stage: uncached if it cannot be kept. */
enum rgc_stage rgc_make_room(struct regcache *cache, struct rgc_partition *part,
			     const struct rgc_want *what, struct rgc_removal removal,
			     struct rgc_batch *batch);
/* Evicts idle regions while the kept ones are over a limit. */
void rgc_evict_to_limits(struct regcache *cache, struct rgc_batch *batch);
/* Evicts a queued entry if it is idle and has not been hit since its sweep. */
bool rgc_evict_entry(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
/* Evicts up to that many idle regions of that memory. False if it has none. */
bool rgc_evict_from(struct regcache *cache, uint32_t memory, size_t count, struct rgc_batch *batch);
/* Evicts one idle region of a device, and the idle ones that share its pages of the BAR. */
void rgc_evict_from_bar(struct regcache *cache, uint32_t device, struct rgc_batch *batch);
/* Evicts up to that many idle regions, of any memory. */
void rgc_evict(struct regcache *cache, size_t count, struct rgc_batch *batch);
