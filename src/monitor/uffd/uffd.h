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
/* The same, but -ENOENT if a page is not registered; the range then starts at the first such. */
int rgc_uffd_probe_range(struct rgc_range *range);
/* True if the range lies in one registered VMA that is not shared memory. */
bool rgc_uffd_is_one_vma(struct rgc_range range);
/* Returns once every event that has been read has been reported. */
void rgc_uffd_wait(void);

/* These are safe inside a hook, started or not. */

bool rgc_uffd_is_running(void);
/* True if the range is all registered, and small enough that rgc_uffd_unwatch() is a saving. */
bool rgc_uffd_worth_unregistering(struct rgc_range range);
/* Stops hits on a range that is registered, and unregisters it. The caller has a mark on it. */
void rgc_uffd_unwatch(struct rgc_range range);
/*
 * Registers a range for the sake of its neighbours, or again after rgc_uffd_unwatch(). A miss there
 * must still verify it. `flags` are for rgc_watchset_post_registered(). False: it was refused.
 */
bool rgc_uffd_rewatch(struct rgc_range range, uint32_t flags);
/* Unregisters the heap's last page, which ends at `top`, so that brk() can extend its VMA. */
void rgc_uffd_release_heap_top(uintptr_t top);
