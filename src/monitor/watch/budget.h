/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A registered VMA no longer merges with its neighbours, and a process that reaches
 * vm.max_map_count cannot mmap() or mprotect(). So the VMAs that we cause are rationed.
 */
#pragma once

#include "os/vma.h"

/* Asked before each registration. Needs the watch set's lock. */
bool rgc_budget_allows_a_vma(struct rgc_range range);
/* For one that it does not allow: true if nothing could merge with the VMA anyway. */
bool rgc_budget_exempts(const struct rgc_vma *vma);
/* Asked before a VMA is split. Needs that lock too. */
bool rgc_budget_allows_a_gap(void);

/* Takes the lock, and may count all the VMAs. */
bool rgc_budget_is_spent(void);
/* Closes the descriptor of a count that is under way. */
void rgc_budget_release(void);
