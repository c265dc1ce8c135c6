/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/report.h"

#include <regcache/monitor.h>

#include "monitor/track/watchset.h"

/* Guarded as subscribers.c says. A forked child inherits it. */
struct rgc_subscribers rgc_system_subscribers;

/* An uncacheable range matters even outside the set: it may be watched before its pages go. */
static bool matters(struct rgc_range range, enum rgc_change change)
{
	return range.start < range.end &&
	       (change == RGC_CHANGE_UNCACHEABLE || rgc_watchset_may_touch(range));
}

uint32_t rgc_report_begin(struct rgc_range range, enum rgc_change change)
{
	uint32_t mark = rgc_mark_set(range, change);

	if (matters(range, change)) {
		rgc_subscribers_notify(
			&rgc_system_subscribers.caches,
			change == RGC_CHANGE_MAYBE ? RGC_EVENT_MAYBE : RGC_EVENT_CHANGED, range);
		rgc_watchset_post(range, change);
	}
	return mark;
}

void rgc_report(struct rgc_range range, enum rgc_change change)
{
	if (matters(range, change))
		rgc_mark_clear(rgc_report_begin(range, change));
}

void rgc_report_maybe_changed(struct rgc_range range)
{
	rgc_report(range, RGC_CHANGE_MAYBE);
	rgc_report_to_listeners(REGCACHE_EVENT_UNMAP, range);
}

void rgc_report_to_listeners(uint32_t event, struct rgc_range range)
{
	rgc_subscribers_notify(&rgc_system_subscribers.listeners, event, range);
}
