/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A registered VMA no longer merges with its neighbours, and a process that reaches
 * vm.max_map_count cannot mmap() or mprotect(). So the VMAs that we cause are rationed.
 */
#pragma once

#include "base/base.h"

/* Asked before each registration. Needs the watch set's lock. */
bool rgc_budget_allows_a_vma(struct rgc_range range);
