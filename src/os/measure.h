/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Before Linux 6.11 the kernel describes a VMA only in a list of them all. Where that list is long,
 * a VMA is measured instead, with calls that are bound to fail. Safe inside a hook.
 */
#pragma once

#include "os/vma.h"

/*
 * Finds the VMA that holds `addr`; -ENOENT if there is none. `maps` is as for rgc_vma_find().
 *
 * A measured VMA has no `prot`, and any file makes it RGC_BACKING_SHARED. Measuring takes several
 * calls, so a file that another thread splits or joins meanwhile can pass for anonymous memory.
 */
int rgc_vma_at(struct rgc_fd *maps, uintptr_t addr, struct rgc_vma *vma);
