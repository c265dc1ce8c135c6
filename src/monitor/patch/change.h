/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What one hooked call does to the address space. Before the call it is a precaution, which stops
 * hits; only the call's result makes it a fact, which ends keys.
 *
 * A signal handler may jump out of the call. So signals are blocked from the first step that would
 * leave anything half done, which a call on memory that nobody watches or listens to never takes.
 */
#pragma once

#include "monitor/track/marks.h"

struct rgc_hooked_change {
	bool blocked, interruptible, took_turn, holds_off_gaps;
	uint64_t signals;
	size_t count;
	uint32_t marks[2];
	struct rgc_interruptible_mark mark;
};

static inline void rgc_change_init(struct rgc_hooked_change *change)
{
	change->blocked = change->interruptible = change->took_turn = change->holds_off_gaps =
		false;
	change->count = 0;
}

void rgc_change_block_signals(struct rgc_hooked_change *change);
/* Before it registers anything, or relies on a VMA being whole. It blocks signals too. */
void rgc_change_hold_off_gaps(struct rgc_hooked_change *change);

/*
 * Marks the range until rgc_change_finish(), and stops hits on it. `expected` is the event that the
 * kernel will send: RGC_CHANGE_DISCARD or _UNMAP, or _MAYBE for none.
 */
void rgc_change_announce(struct rgc_hooked_change *change, struct rgc_range range,
			 enum rgc_change expected);
/* Marks and unregisters a registered range, so that the kernel sends no event. */
void rgc_change_unwatch(struct rgc_hooked_change *change, struct rgc_range range);
/* After the call, for each range that was announced, whether or not anything became of it. */
void rgc_change_report(struct rgc_hooked_change *change, struct rgc_range range,
		       enum rgc_change what);
void rgc_change_tell_listeners(struct rgc_hooked_change *change, uint32_t event,
			       struct rgc_range range);
void rgc_change_finish(struct rgc_hooked_change *change);
