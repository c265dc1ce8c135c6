/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls dereg() for a batch: side by side, if the backend allows that and the calls are slow. */
#pragma once

#include "core/cache.h"

/* Drops the lock, and then deregisters the batch. Returns the first error. */
int rgc_unlock_and_dereg(struct regcache *cache, struct rgc_batch batch);
/* The same, for a thread that has turned cancellation off. */
int rgc_unlock_and_dereg_uncancellable(struct regcache *cache, struct rgc_batch batch);
/* The same, for one that nobody can cancel and whose cache stays open. Each adds 1 to `*done`. */
void rgc_unlock_and_dereg_counting(struct regcache *cache, struct rgc_batch batch,
				   _Atomic uint64_t *done);
/* Ends the entry's watch, if it has one. */
void rgc_unwatch(struct rgc_entry *entry, struct rgc_range range);
