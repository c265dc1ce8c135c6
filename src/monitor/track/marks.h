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
	RGC_CHANGE_DISCARD = 1 << 0,	 /* the pages go and the mapping stays */
	RGC_CHANGE_UNMAP = 1 << 1,	 /* the mapping goes */
	RGC_CHANGE_MAYBE = 1 << 2,	 /* either may have happened */
	RGC_CHANGE_UNCACHEABLE = 1 << 3, /* the pages will go, and nothing will say when */
};

struct rgc_mark {
	struct rgc_range range;
	uint32_t change;
	uint32_t slot;	     /* RGC_MARKS for the marks that found none */
	uint32_t generation; /* tells the slot's users apart */
};

int rgc_marks_init(void);

/* Returns what rgc_mark_clear() needs. Never waits. */
uint32_t rgc_mark_set(struct rgc_range range, enum rgc_change change);
void rgc_mark_clear(uint32_t slot);

/* Finds the first mark at or after slot `from`. */
bool rgc_marks_next(uint32_t from, struct rgc_mark *mark);
bool rgc_marks_overlap(struct rgc_range range);
