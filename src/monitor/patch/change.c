/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/patch/change.h"

#include <regcache/monitor.h>

#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/turns.h"
#include "monitor/uffd/uffd.h"
#include "monitor/watch/gaps.h"
#include "os/assert.h"
#include "os/syscall.h"
#include "runtime/thread.h"

void rgc_change_block_signals(struct rgc_hooked_change *change)
{
	if (!change->blocked)
		change->signals = rgc_signals_block();
	change->blocked = true;
}

void rgc_change_hold_off_gaps(struct rgc_hooked_change *change)
{
	rgc_change_block_signals(change);
	if (change->holds_off_gaps)
		rgc_gaps_await(); /* it may have set marks since */
	else
		rgc_gaps_hold_off();
	change->holds_off_gaps = true;
}

void rgc_change_tell_listeners(struct rgc_hooked_change *change, uint32_t event,
			       struct rgc_range range)
{
	if (!rgc_system_subscribers.listeners.first)
		return;
	rgc_change_block_signals(change);
	rgc_report_to_listeners(event, range);
}

static uint32_t add_mark(struct rgc_hooked_change *change, struct rgc_range range,
			 enum rgc_change expected)
{
	RGC_ASSERT(change->blocked && change->count < RGC_COUNT(change->marks));
	return change->marks[change->count++] = rgc_mark_set(range, expected);
}

/* The set is looked at again after the mark, which a miss that has come in between did not see. */
static bool mark_if_unwatched(struct rgc_hooked_change *change, struct rgc_range range,
			      enum rgc_change expected)
{
	if (change->blocked || change->interruptible || rgc_system_subscribers.listeners.first ||
	    rgc_watchset_may_touch(range) ||
	    !rgc_mark_set_interruptible(&change->mark, range, expected))
		return false;
	change->interruptible = !rgc_watchset_may_touch(range);
	if (!change->interruptible)
		rgc_mark_clear_interruptible(&change->mark);
	return change->interruptible;
}

void rgc_change_announce(struct rgc_hooked_change *change, struct rgc_range range,
			 enum rgc_change expected)
{
	uint32_t mark;
	bool turn;

	if (range.start >= range.end)
		return;
	if (!mark_if_unwatched(change, range, expected)) {
		rgc_change_block_signals(change);
		turn = !rgc_thread.has_turn && expected != RGC_CHANGE_MAYBE &&
		       rgc_watchset_may_be_registered(range) && rgc_turn_take();
		mark = add_mark(change, range, expected);
		if (turn) {
			rgc_thread.has_turn = change->took_turn = true;
			rgc_turn_give(mark);
		}
		rgc_report_marked(range, expected == RGC_CHANGE_DISCARD ? RGC_CHANGE_MAYBE_DISCARD
									: RGC_CHANGE_MAYBE);
	}
	rgc_change_tell_listeners(change, REGCACHE_EVENT_UNMAP, range);
}

void rgc_change_unwatch(struct rgc_hooked_change *change, struct rgc_range range)
{
	rgc_change_block_signals(change);
	add_mark(change, range, RGC_CHANGE_UNMAP);
	rgc_report_to_listeners(REGCACHE_EVENT_UNMAP, range);
	rgc_uffd_unwatch(range);
}

void rgc_change_report(struct rgc_hooked_change *change, struct rgc_range range,
		       enum rgc_change what)
{
	if (range.start >= range.end || !rgc_watchset_may_touch(range))
		return;
	rgc_change_block_signals(change);
	/* The mark may have been lifted, and the next mapping's regions are then not racing. */
	if (what == RGC_CHANGE_UNMAP && change->interruptible)
		what = RGC_CHANGE_MAYBE;
	rgc_report(range, what);
}

void rgc_change_finish(struct rgc_hooked_change *change)
{
	if (change->interruptible)
		rgc_mark_clear_interruptible(&change->mark);
	while (change->count) {
		rgc_turn_end(change->marks[--change->count]);
		rgc_mark_clear(change->marks[change->count]);
	}
	if (change->took_turn)
		rgc_thread.has_turn = false;
	if (change->holds_off_gaps)
		rgc_gaps_allow();
	if (change->blocked)
		rgc_signals_restore(change->signals);
}
