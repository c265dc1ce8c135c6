/* SPDX-License-Identifier: BSD-2-Clause */
/* Lets a new region take the place of others: by the union of their rights, and of their ranges. */
#pragma once

#include "core/lookup.h"

enum rgc_widening {
	RGC_WIDENED_BY_MERGE = 1 << 0,
	RGC_WIDENED_BY_UPGRADE = 1 << 1,
};

/* These need the lock. */

/* Adds the ranges and rights of the regions that `what` may replace. Returns how. */
uint32_t rgc_widen(const struct rgc_lookup *lookup, struct rgc_want *what, size_t widest);
/* Stops keeping the regions that an entry, just inserted, makes redundant. */
void rgc_supersede(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
