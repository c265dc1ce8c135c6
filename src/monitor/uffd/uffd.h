/* SPDX-License-Identifier: BSD-2-Clause */
/* The process's one userfaultfd: write-protect mode with nothing protected, so it never faults. */
#pragma once

#include "base/base.h"

/* Closes the descriptor. A forked child must: its copy acts on the parent. */
void rgc_uffd_disown(void);

/* These need it started. */
bool rgc_uffd_watches_files(void);
/* True once the host is known to have closed the descriptor. */
bool rgc_uffd_is_lost(void);
int rgc_uffd_register(struct rgc_range range, bool anonymous);
/* 0, or -EAGAIN while some change has yet to be read by the handler. */
int rgc_uffd_probe(void);
/* The same, but -ENOENT if a page of the range, which was registered, no longer is. */
int rgc_uffd_probe_range(struct rgc_range range);
/* True if the range lies in one registered VMA that is not shared memory. */
bool rgc_uffd_is_one_vma(struct rgc_range range);
/* Returns once every event that has been read has been reported. */
void rgc_uffd_wait(void);

/* These are safe inside a hook, started or not. */

/* True if the range is all registered, and small enough that rgc_uffd_unregister() is a saving. */
bool rgc_uffd_worth_unregistering(struct rgc_range range);
/* For a range that has been reported and is still marked: its unmap will not wait for us. */
void rgc_uffd_unregister(struct rgc_range range);
/* Unregisters the heap's last page, which ends at `top`, so that brk() can extend its VMA. */
void rgc_uffd_release_heap_top(uintptr_t top);

/*
 * The host has put an anonymous mapping where it chose. If that is beside a registered VMA, this
 * registers it too, so that the two merge as they would have: the host may mremap() them as one.
 */
void rgc_uffd_extend_over(struct rgc_range range);
