/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A registered VMA does not merge with an unregistered one, and once both have been written they
 * never will. So where a call of the host's may merge VMAs, and one of them is registered, all are
 * registered first; and what it adds there is registered before its first use.
 * These are safe inside a hook.
 */
#pragma once

#include "base/base.h"

/* True if a registered span lies in or beside the range, and has all of these flags. */
bool rgc_join_is_needed(struct rgc_range range, uint32_t flags);

/* True if one lies beside it. */
bool rgc_join_has_neighbour(struct rgc_range range);

/* Registers the private anonymous VMAs on either side of the range. */
void rgc_join_neighbours(struct rgc_range range);
/* The same, and those in it. */
void rgc_join_all(struct rgc_range range);
/* Registers the writable, private anonymous VMAs beside every registered span, if it can. */
bool rgc_join_everywhere(void);
/* Unregisters the range, even where the set has lost track of that. The caller has a mark on it. */
void rgc_join_none(struct rgc_range range);
/* For a new, private anonymous mapping beside a registered span. */
void rgc_join_mapping(struct rgc_range range);
/* Where no hook sees mprotect(): registers an inaccessible reserve that starts at `addr`. */
void rgc_join_reserve(uintptr_t addr);
