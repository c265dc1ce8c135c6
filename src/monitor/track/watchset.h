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
	RGC_SPAN_KNOWN = 1 << 3, /* the kind and the page size have been verified */
	RGC_SPAN_UFFD = 1 << 4,	 /* we have registered it, and have not unregistered it */
	RGC_SPAN_GROWS = 1 << 5, /* the host has been adding mappings beside it */
	/* RGC_CHANGE_UNANNOUNCED: since the last grace period began, and before that */
	RGC_SPAN_DISCARDED = 1 << 6,
	RGC_SPAN_DISCARDED_BEFORE = 1 << 7,
	RGC_SPAN_EXCLUDED = 1 << 8, /* RGC_CHANGE_EXCLUDE */
	RGC_SPAN_UNCACHEABLE = RGC_SPAN_DISCARDED | RGC_SPAN_DISCARDED_BEFORE | RGC_SPAN_EXCLUDED,
	RGC_SPAN_TRUSTED = 0x1ff << 9, /* a bit for each cache whose host vouches for the mapping */
	RGC_SPAN_PAGE_SHIFT = 18,      /* the log of the page size is in the bits from here on */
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

/* `forgotten` is told where the set, for want of room, no longer knows what is registered. */
int rgc_watchset_init(void (*forgotten)(struct rgc_range range));

/* Finds the span that holds `addr`, or else the next one. Never busy for the lock's holder. */
enum rgc_find_result rgc_watchset_find(uintptr_t addr, struct rgc_span *span);
/* False only if no span overlaps the range. */
bool rgc_watchset_may_touch(struct rgc_range range);
/* The same, but false too if the first span there is not registered and covers the rest. */
bool rgc_watchset_may_be_registered(struct rgc_range range);
/* Changes whenever the spans do. */
uint64_t rgc_watchset_version(void);
/* True only if every change that was posted has been applied. */
bool rgc_watchset_is_current(void);
/* True only if it is current, and all of the range has `flags` among those in `mask`. */
bool rgc_watchset_has(struct rgc_range range, uint32_t mask, uint32_t flags);

/* Never false if a region that rests on userfaultfd covers the range. May wait for the lock. */
bool rgc_watchset_was_registered(struct rgc_range range);

/*
 * Finds the first run of registered spans in the range, cut to it, with the flags that any of them
 * has. Only a hint: it waits briefly for an edit, and then may miss some.
 */
bool rgc_watchset_next_registered(struct rgc_range range, struct rgc_span *run);
/* For a hook that needs a good hint of the range and its borders. Waits for the lock, but not long.
 */
void rgc_watchset_await(struct rgc_range range);

/* These never wait. */
void rgc_watchset_post(struct rgc_range range, enum rgc_change change);
/* The range has been registered, but not verified. `flags` may hold RGC_SPAN_GROWS. */
void rgc_watchset_post_registered(struct rgc_range range, uint32_t flags);
/* The end of a grace period frees what was discarded before its beginning. */
void rgc_watchset_begin_grace(void);
void rgc_watchset_end_grace(void);
/* False once a grace period has left nothing discarded. */
bool rgc_watchset_has_discards(void);

void rgc_watchset_lock(void);
bool rgc_watchset_trylock(void);
void rgc_watchset_unlock(void);
bool rgc_watchset_is_locked(void); /* for assertions */

/* These need the lock. */

/* Covers the range's gaps with spans of which nothing is known. */
void rgc_watchset_reserve(struct rgc_range range);
/* Gives the spans in the range these flags. Uncacheable and trusted ones stay so. */
void rgc_watchset_record(struct rgc_range range, uint32_t flags);
/* Sets or clears a bit of RGC_SPAN_TRUSTED. Whatever may be an unmap clears them all. */
void rgc_watchset_trust(struct rgc_range range, uint32_t bit, bool trusted);
size_t rgc_watchset_size(void);
/* Grows whenever a span is unmapped. */
uint64_t rgc_watchset_erasures(void);
