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
	rgc_watchset_reserve(range);
	rgc_watchset_record(range, flags);
	rgc_watchset_unlock();
}

static struct rgc_range forgotten;

static void note_forgotten(struct rgc_range range)
{
	forgotten = forgotten.end ? rgc_range_hull(forgotten, range) : range;
}

static int set_up(void **state)
{
	(void)state;
	if (rgc_watchset_init(note_forgotten))
		return -1;
	rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_MAP);
	rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_UNMAP);
	forgotten.end = 0;
	return 0;
}

static uint32_t after_change(uint32_t flags, enum rgc_change change)
{
	uint32_t old = flags == ABSENT ? 0 : flags;

	if (change == RGC_CHANGE_UNANNOUNCED)
		return old | RGC_SPAN_DISCARDED;
	if (change == RGC_CHANGE_EXCLUDE)
		return old | RGC_SPAN_EXCLUDED;
	if (flags == ABSENT || change == RGC_CHANGE_MAP)
		return ABSENT;
	if (change == RGC_CHANGE_UNMAP)
		return old & RGC_SPAN_UNCACHEABLE ? old & RGC_SPAN_UNCACHEABLE : ABSENT;
	if (change == RGC_CHANGE_UNMAP_EVENT)
		return old & RGC_SPAN_EXCLUDED ? RGC_SPAN_EXCLUDED : ABSENT;
	if (change == RGC_CHANGE_MAYBE || change == RGC_CHANGE_ANNOUNCED_UNMAP)
		return old & (RGC_SPAN_UNCACHEABLE | RGC_SPAN_UFFD);
	return change == RGC_CHANGE_UNWATCH ? old & RGC_SPAN_UNCACHEABLE : old;
}

static void step_grace(uint32_t *model, bool begin)
{
	bool any = false;

	(begin ? rgc_watchset_begin_grace : rgc_watchset_end_grace)();
	for (uint32_t *flags = model; flags < model + PAGES; flags++) {
		if (*flags == ABSENT)
			continue;
		if (begin && *flags & RGC_SPAN_DISCARDED)
			*flags = (*flags & ~RGC_SPAN_DISCARDED) | RGC_SPAN_DISCARDED_BEFORE;
		if (!begin && *flags & RGC_SPAN_DISCARDED_BEFORE)
			*flags &= RGC_SPAN_DISCARDED | RGC_SPAN_EXCLUDED | RGC_SPAN_UFFD;
		any |= *flags & RGC_SPAN_DISCARDED;
	}
	if (!begin)
		assert_int_equal(rgc_watchset_has_discards(), any);
}

static void set_agrees_with_an_array_of_pages(void **state)
{
	uint32_t model[PAGES];
	uint64_t random = 3;

	(void)state;
	for (size_t i = 0; i < PAGES; i++)
		model[i] = ABSENT;
	for (int step = 0; step < 40000; step++) {
		size_t first = next_random(&random) % PAGES;
		size_t count = rgc_min(1 + next_random(&random) % 24, PAGES - first);
		uint32_t flags = RGC_SPAN_KNOWN | (next_random(&random) & (RGC_SPAN_UFFD | 1)) |
				 21 << RGC_SPAN_PAGE_SHIFT;
		unsigned what = next_random(&random) % 14;
		bool touches = false;

		for (size_t i = first; i < first + count; i++)
			touches |= model[i] != ABSENT;
		assert_int_equal(rgc_watchset_may_touch(pages(first, count)), touches);

		if (what < 10)
			rgc_watchset_post(pages(first, count), 1u << what);
		else if (what < 12)
			record(pages(first, count), flags);
		else
			step_grace(model, what == 12);
		for (size_t i = first; i < first + count && what < 12; i++)
			if (what < 10)
				model[i] = after_change(model[i], 1u << what);
			else
				model[i] =
					flags |
					(model[i] == ABSENT ? 0 : model[i] & RGC_SPAN_UNCACHEABLE);
		for (size_t i = 0; i < PAGES; i++)
			assert_int_equal(flags_at(i), model[i]);
	}
}

static void fill_queue(size_t events)
{
	while (events--)
		rgc_watchset_post(pages(9, 1), RGC_CHANGE_UNMAP);
}

/* In the first ring, across the two, and in the second. */
static void events_posted_under_the_lock_are_applied_in_order(void **state)
{
	(void)state;
	for (size_t before = RGC_EVENT_QUEUE_SLOTS - 3; before <= RGC_EVENT_QUEUE_SLOTS; before++) {
		record(pages(0, 2), RGC_SPAN_KNOWN);
		rgc_watchset_lock();
		fill_queue(before);
		rgc_watchset_post(pages(0, 1), RGC_CHANGE_EXCLUDE);
		rgc_watchset_post(pages(0, 2), RGC_CHANGE_MAP);
		rgc_watchset_post(pages(1, 1), RGC_CHANGE_EXCLUDE);
		assert_false(rgc_watchset_is_current());
		assert_int_equal(flags_at(0), RGC_SPAN_KNOWN);
		rgc_watchset_unlock();
		assert_true(rgc_watchset_is_current());
		assert_int_equal(flags_at(0), ABSENT);
		assert_int_equal(flags_at(1), RGC_SPAN_EXCLUDED);
	}
}

static void overflow_with(enum rgc_change change)
{
	record(pages(0, 2), RGC_SPAN_KNOWN | RGC_SPAN_UFFD);
	rgc_watchset_lock();
	fill_queue(RGC_EVENT_QUEUE_SLOTS + RGC_EVENT_QUEUE_SPARE_SLOTS);
	rgc_watchset_post(pages(0, 1), change);
	rgc_watchset_unlock();
	assert_true(rgc_watchset_is_current());
	assert_int_equal(flags_at(1), RGC_SPAN_KNOWN | RGC_SPAN_UFFD);
	assert_true(rgc_range_covers(forgotten, pages(0, 1)));
}

static void a_lost_unmap_leaves_its_range_unknown(void **state)
{
	(void)state;
	overflow_with(RGC_CHANGE_UNMAP);
	assert_int_equal(flags_at(0), 0);
}

static void a_lost_event_still_makes_its_range_uncacheable(void **state)
{
	(void)state;
	overflow_with(RGC_CHANGE_UNANNOUNCED);
	assert_int_equal(flags_at(0), RGC_SPAN_DISCARDED);
	overflow_with(RGC_CHANGE_EXCLUDE);
	assert_int_equal(flags_at(0), RGC_SPAN_DISCARDED | RGC_SPAN_EXCLUDED);
}

#define TOO_MANY 140000
#define FAR 1000000

/* More than there is room for, between two spans that have no part in it. */
static void scatter(void (*add)(struct rgc_range range))
{
	record(pages(0, 1), RGC_SPAN_KNOWN);
	for (size_t i = 0; i < TOO_MANY; i++) {
		add(pages(FAR + 2 * i, 1));
		if (i == TOO_MANY - 20000)
			record(pages(3 * FAR, 1), RGC_SPAN_KNOWN);
	}
	assert_int_equal(flags_at(0), RGC_SPAN_KNOWN);
	assert_int_equal(flags_at(3 * FAR), RGC_SPAN_KNOWN);
	assert_true(forgotten.end && rgc_range_covers(pages(FAR, 2 * TOO_MANY), forgotten));
}

static void add_discard(struct rgc_range range)
{
	rgc_watchset_post(range, RGC_CHANGE_UNANNOUNCED);
}

static void a_full_set_forgets_no_discard_and_frees_them_all_in_time(void **state)
{
	(void)state;
	scatter(add_discard);
	for (size_t i = 0; i < TOO_MANY; i++)
		assert_int_equal(flags_at(FAR + 2 * i), RGC_SPAN_DISCARDED);
	rgc_watchset_begin_grace();
	rgc_watchset_end_grace();
	assert_false(rgc_watchset_has_discards());
	for (size_t i = 0; i < TOO_MANY; i++)
		assert_int_equal(flags_at(FAR + 2 * i), 0);
}

static void add_known(struct rgc_range range)
{
	record(range, RGC_SPAN_KNOWN | RGC_SPAN_UFFD);
}

static void a_full_set_goes_on_learning_and_says_what_it_forgot(void **state)
{
	(void)state;
	scatter(add_known);
	for (size_t i = 0; i < TOO_MANY; i++)
		if (flags_at(FAR + 2 * i) != (RGC_SPAN_KNOWN | RGC_SPAN_UFFD)) {
			assert_int_equal(flags_at(FAR + 2 * i), 0);
			assert_true(rgc_range_covers(forgotten, pages(FAR + 2 * i, 1)));
		}
	assert_int_equal(flags_at(FAR + 2 * (TOO_MANY - 1)), RGC_SPAN_KNOWN | RGC_SPAN_UFFD);
}

static void pieces_of_one_registered_range_never_fill_the_set(void **state)
{
	(void)state;
	record(pages(0, 2 * TOO_MANY), RGC_SPAN_KNOWN | RGC_SPAN_UFFD);
	for (size_t i = 0; i < TOO_MANY; i++)
		rgc_watchset_post(pages(2 * i, 1), RGC_CHANGE_MAYBE);
	assert_int_equal(forgotten.end, 0);
	assert_true(rgc_watchset_was_registered(pages(0, 2 * TOO_MANY)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(set_agrees_with_an_array_of_pages, set_up),
		cmocka_unit_test_setup(events_posted_under_the_lock_are_applied_in_order, set_up),
		cmocka_unit_test_setup(a_lost_unmap_leaves_its_range_unknown, set_up),
		cmocka_unit_test_setup(a_lost_event_still_makes_its_range_uncacheable, set_up),
		cmocka_unit_test_setup(a_full_set_forgets_no_discard_and_frees_them_all_in_time,
				       set_up),
		cmocka_unit_test_setup(a_full_set_goes_on_learning_and_says_what_it_forgot, set_up),
		cmocka_unit_test_setup(pieces_of_one_registered_range_never_fill_the_set, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
