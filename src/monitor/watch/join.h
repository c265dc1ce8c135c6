/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A registered VMA does not merge with an unregistered one, and once both have been written they
 * never will. So what the host adds beside a registered VMA is registered before its first use.
 * These are safe inside a hook.
 */
#pragma once

#include "base/base.h"

/* True if a registered span lies in or beside the range, and has all of these flags. */
bool rgc_join_is_needed(struct rgc_range range, uint32_t flags);

/* For a new, private anonymous mapping. */
void rgc_join_mapping(struct rgc_range range);
/* Before an mprotect(): registers the private anonymous VMAs that touch registered ones there. */
void rgc_join_protected(struct rgc_range range);
/* Where no hook sees mprotect(): registers an inaccessible reserve that starts at `addr`. */
void rgc_join_reserve(uintptr_t addr);
