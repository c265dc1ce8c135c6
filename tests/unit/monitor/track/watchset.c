/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/watchset.h"

#include "sync/event_queue.h"
#include "support.h"

#define PAGES 128
#define ABSENT UINT32_MAX

static struct rgc_range pages(size_t first, size_t count)
{
	return rgc_range_of((first + 16) * page_size(), count * page_size());
}

static uint32_t flags_at(size_t page)
{
	struct rgc_range range = pages(page, 1);
	struct rgc_span span;

	if (rgc_watchset_find(range.start, &span) != RGC_FIND_FOUND ||
	    span.range.start > range.start)
		return ABSENT;
	return span.flags;
}

static void record(struct rgc_range range, uint32_t flags)
{
	rgc_watchset_lock();
	assert_true(rgc_watchset_reserve(range));
	rgc_watchset_record(range, flags);
	rgc_watchset_unlock();
}

static int set_up(void **state)
{
	(void)state;
	if (rgc_watchset_init())
		return -1;
	rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_UNMAP);
	return 0;
}

static void set_agrees_with_an_array_of_pages(void **state)
{
	uint32_t model[PAGES];
	uint64_t random = 3;

	(void)state;
	for (size_t i = 0; i < PAGES; i++)
		model[i] = ABSENT;
	for (int step = 0; step < 20000; step++) {
		size_t first = next_random(&random) % PAGES;
		size_t count = rgc_min(1 + next_random(&random) % 24, PAGES - first);
		uint32_t flags = RGC_SPAN_KNOWN | (next_random(&random) & (RGC_SPAN_UFFD | 1));
		enum rgc_change change = 1u << next_random(&random) % 4;
		bool touches = false;

		for (size_t i = first; i < first + count; i++)
			touches |= model[i] != ABSENT;
		assert_int_equal(rgc_watchset_may_touch(pages(first, count)), touches);

		if (change == RGC_CHANGE_DISCARD)
			record(pages(first, count), flags);
		else
			rgc_watchset_post(pages(first, count), change);
		for (size_t i = first; i < first + count; i++) {
			uint32_t old = model[i] == ABSENT ? 0 : model[i];

			if (change == RGC_CHANGE_DISCARD)
				model[i] = flags | (old & RGC_SPAN_UNCACHEABLE);
			else if (change == RGC_CHANGE_UNCACHEABLE)
				model[i] = old | RGC_SPAN_UNCACHEABLE;
			else if (change == RGC_CHANGE_UNMAP || model[i] == ABSENT)
				model[i] = ABSENT;
			else
				model[i] = old & (RGC_SPAN_UNCACHEABLE | RGC_SPAN_UFFD);
		}
		for (size_t i = 0; i < PAGES; i++)
			assert_int_equal(flags_at(i), model[i]);
	}
}

static void events_posted_under_the_lock_are_applied_in_order(void **state)
{
	(void)state;
	record(pages(0, 2), RGC_SPAN_KNOWN);
	rgc_watchset_lock();
	rgc_watchset_post(pages(0, 1), RGC_CHANGE_UNCACHEABLE);
	rgc_watchset_post(pages(0, 2), RGC_CHANGE_UNMAP);
	rgc_watchset_post(pages(1, 1), RGC_CHANGE_UNCACHEABLE);
	assert_false(rgc_watchset_is_current());
	assert_int_equal(flags_at(0), RGC_SPAN_KNOWN);
	rgc_watchset_unlock();
	assert_true(rgc_watchset_is_current());
	assert_int_equal(flags_at(0), ABSENT);
	assert_int_equal(flags_at(1), RGC_SPAN_UNCACHEABLE);
}

static void overflow_with(enum rgc_change change)
{
	record(pages(0, 2), RGC_SPAN_KNOWN);
	rgc_watchset_lock();
	for (int i = 0; i < RGC_EVENT_QUEUE_SLOTS; i++)
		rgc_watchset_post(pages(9, 1), RGC_CHANGE_UNMAP);
	rgc_watchset_post(pages(0, 1), change);
	rgc_watchset_unlock();
	assert_true(rgc_watchset_is_current());
}

static void a_lost_unmap_leaves_its_range_maybe_changed(void **state)
{
	(void)state;
	overflow_with(RGC_CHANGE_UNMAP);
	assert_int_equal(flags_at(0), 0);
	assert_int_equal(flags_at(1), RGC_SPAN_KNOWN);
}

static void a_lost_event_still_makes_its_range_uncacheable(void **state)
{
	(void)state;
	overflow_with(RGC_CHANGE_UNCACHEABLE);
	assert_int_equal(flags_at(0), RGC_SPAN_UNCACHEABLE);
	assert_int_equal(flags_at(1), RGC_SPAN_KNOWN);
}

static void scattered_uncacheable_pages_spare_other_mappings(void **state)
{
	(void)state;
	record(pages(0, 1), RGC_SPAN_KNOWN);
	record(pages(2, 260000), RGC_SPAN_KNOWN);
	for (size_t i = 1; i <= 130000; i++)
		rgc_watchset_post(pages(2 * i, 1), RGC_CHANGE_UNCACHEABLE);
	assert_int_equal(flags_at(0), RGC_SPAN_KNOWN);
	for (size_t i = 1; i <= 130000; i++)
		assert_int_equal(flags_at(2 * i), RGC_SPAN_KNOWN | RGC_SPAN_UNCACHEABLE);
}

static void an_uncacheable_span_that_does_not_fit_is_not_forgotten(void **state)
{
	(void)state;
	for (size_t i = 0; i < 130000; i++)
		rgc_watchset_post(pages(2 * i, 1), RGC_CHANGE_UNCACHEABLE);
	assert_true(rgc_watchset_has(pages(0, 1), RGC_SPAN_UNCACHEABLE, RGC_SPAN_UNCACHEABLE));
	assert_true(rgc_watchset_has(pages(259998, 1), RGC_SPAN_UNCACHEABLE, RGC_SPAN_UNCACHEABLE));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(set_agrees_with_an_array_of_pages, set_up),
		cmocka_unit_test_setup(events_posted_under_the_lock_are_applied_in_order, set_up),
		cmocka_unit_test_setup(a_lost_unmap_leaves_its_range_maybe_changed, set_up),
		cmocka_unit_test_setup(a_lost_event_still_makes_its_range_uncacheable, set_up),
		cmocka_unit_test_setup(scattered_uncacheable_pages_spare_other_mappings, set_up),
		cmocka_unit_test_setup(an_uncacheable_span_that_does_not_fit_is_not_forgotten,
				       set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
