/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What is known of the address space: a sorted array of spans that is read without a lock.
 *
 * Every region that a cache keeps on a system monitor's word lies in spans of this set. So a change
 * that touches none concerns no cache, and a span is erased only after the caches have been told.
 */
#pragma once

#include "monitor/track/marks.h"

/* rgc_span.flags */
enum {
	RGC_SPAN_ANONYMOUS = 0,
	RGC_SPAN_HEAP = 1,
	RGC_SPAN_PROGRAM = 2,
	RGC_SPAN_LIBRARY = 3,
	RGC_SPAN_SHARED = 4,
	RGC_SPAN_KIND = 7,
	RGC_SPAN_KNOWN = 1 << 3,       /* the kind and the page size have been verified */
	RGC_SPAN_UFFD = 1 << 4,	       /* registered with our userfaultfd, when last known */
	RGC_SPAN_UNCACHEABLE = 1 << 5, /* see RGC_CHANGE_UNCACHEABLE; lasts until it is unmapped */
	RGC_SPAN_PAGE_SHIFT = 6,       /* the log of the page size is in the bits from here to 11 */
};

struct rgc_span {
	struct rgc_range range;
	uint32_t flags;
};

enum rgc_find_result {
	RGC_FIND_FOUND,
	RGC_FIND_NONE,
	RGC_FIND_BUSY
};

int rgc_watchset_init(void);

/* Finds the span that holds `addr`, or else the next one. Never busy for the lock's holder. */
enum rgc_find_result rgc_watchset_find(uintptr_t addr, struct rgc_span *span);
/* False only if no span overlaps the range. */
bool rgc_watchset_may_touch(struct rgc_range range);
/* Changes whenever the spans do. */
uint64_t rgc_watchset_version(void);
/* True only if every change that was posted has been applied. */
bool rgc_watchset_is_current(void);
/* True only if it is current, and all of the range has `flags` among those in `mask`. */
bool rgc_watchset_has(struct rgc_range range, uint32_t mask, uint32_t flags);

/* Never false if a region that rests on userfaultfd covers the range. May wait for the lock. */
bool rgc_watchset_was_registered(struct rgc_range range);

/* Never waits. */
void rgc_watchset_post(struct rgc_range range, enum rgc_change change);

void rgc_watchset_lock(void);
void rgc_watchset_unlock(void);
bool rgc_watchset_is_locked(void); /* for assertions */

/* These need the lock. */

/* Covers the range's gaps with spans of which nothing is known. False if the set is full. */
bool rgc_watchset_reserve(struct rgc_range range);
/* Gives the spans in the range these flags. Uncacheable ones stay so. */
void rgc_watchset_record(struct rgc_range range, uint32_t flags);
/* Forgets all that is known, even what is uncacheable; the spans stay. */
void rgc_watchset_reset(void);
/* Grows whenever a span is unmapped. */
uint64_t rgc_watchset_erasures(void);
