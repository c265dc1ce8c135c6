/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Ranges that are changing right now. A change is marked before it is reported, and unmarked once
 * it is complete; a miss makes itself known to its cache before it looks at the marks. So either
 * the report finds the miss, or the miss finds the mark.
 */
#pragma once

#include "base/base.h"

#define RGC_MARKS 1024u

enum rgc_change {
	/* Facts */
	RGC_CHANGE_DISCARD = 1 << 0,	 /* the pages go and the mapping stays */
	RGC_CHANGE_UNANNOUNCED = 1 << 1, /* the same, and nothing will say when they have gone */
	RGC_CHANGE_UNMAP = 1 << 2,	 /* the mapping has gone, and another may have come */
	RGC_CHANGE_UNMAP_EVENT = 1 << 3, /* the same, and no discard of that other has been told */
	RGC_CHANGE_MAP = 1 << 4,	 /* a mapping has come, which nobody has used yet */
	RGC_CHANGE_ANNOUNCED_UNMAP = 1 << 5, /* its hook may have put the next mapping in the set */
	/* Precautions */
	RGC_CHANGE_MAYBE_DISCARD = 1 << 6,
	RGC_CHANGE_MAYBE = 1 << 7,   /* a discard or an unmap */
	RGC_CHANGE_UNWATCH = 1 << 8, /* the same, and we are taking it from the userfaultfd */
	RGC_CHANGE_EXCLUDE = 1 << 9, /* its pages may go unseen for as long as it is mapped */
};

#define RGC_DISCARDS (RGC_CHANGE_DISCARD | RGC_CHANGE_UNANNOUNCED | RGC_CHANGE_MAYBE_DISCARD)

struct rgc_mark {
	struct rgc_range range;
	uint32_t change;     /* what is expected of it */
	uint32_t slot;	     /* RGC_MARKS for the marks that found none */
	uint32_t generation; /* tells the slot's users apart */
};

int rgc_marks_init(void);

/* For a caller that no signal handler can jump out of. Returns what rgc_mark_clear() needs. */
uint32_t rgc_mark_set(struct rgc_range range, enum rgc_change change);
void rgc_mark_clear(uint32_t slot);

struct rgc_interruptible_mark {
	uint32_t slot;
	bool borrowed; /* from a call of this thread's that was interrupted, and may yet go on */
};

/*
 * For a caller that may never come back. The mark may be lifted while its thread is not in the
 * system call, so the caller must look for watched memory again afterwards. False: none was set.
 */
bool rgc_mark_set_interruptible(struct rgc_interruptible_mark *mark, struct rgc_range range,
				enum rgc_change change);
void rgc_mark_clear_interruptible(const struct rgc_interruptible_mark *mark);

/* Finds the first mark at or after slot `from`. */
bool rgc_marks_next(uint32_t from, struct rgc_mark *mark);
bool rgc_marks_overlap(struct rgc_range range);

/* These two are not for a hook: they lift the marks that have been left behind, which reads /proc.
 */
bool rgc_marks_still_overlap(struct rgc_range range);
bool rgc_marks_any_interruptible(void);
