/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/report.h"

#include "monitor/track/watchset.h"
#include "support.h"

static const struct rgc_range range = { 16 * MIB, 17 * MIB };
static uint32_t told, marked_as;

static void note_event(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	struct rgc_mark mark;

	(void)arg, (void)addr, (void)len;
	told = event;
	assert_true(rgc_marks_next(0, &mark));
	marked_as = mark.change;
}

/* The userfaultfd thread would take another thread's unhooked call for the one under that mark. */
static void a_report_is_a_fact_or_a_precaution_and_announces_no_event(void **state)
{
	static const uint32_t events[] = {
		RGC_EVENT_CHANGED, RGC_EVENT_CHANGED, RGC_EVENT_LATE,  RGC_EVENT_LATE,
		RGC_EVENT_CHANGED, RGC_EVENT_LATE,    RGC_EVENT_MAYBE, RGC_EVENT_MAYBE,
		RGC_EVENT_MAYBE,   RGC_EVENT_MAYBE,
	};
	struct rgc_subscriber cache = { .events = UINT32_MAX, .notify = note_event };

	(void)state;
	assert_int_equal(rgc_subscribers_init() | rgc_report_init(), 0);
	rgc_subscriber_add(&rgc_system_subscribers.caches, &cache);
	for (size_t i = 0; i < COUNT(events); i++) {
		rgc_watchset_post_registered(range, 0);
		rgc_report(range, 1u << i);
		assert_int_equal(told, events[i]);
		assert_false(marked_as & (RGC_CHANGE_DISCARD | RGC_CHANGE_UNMAP));
		assert_false(rgc_marks_overlap(range));
	}
	rgc_subscriber_remove(&rgc_system_subscribers.caches, &cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_report_is_a_fact_or_a_precaution_and_announces_no_event),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
