/* SPDX-License-Identifier: BSD-2-Clause */
/* A set's plain regions are spread over many trees, which no search or visit may show. */
#include "core/store/set.h"

#include <string.h>

#include "core/store/pool.h"
#include "support.h"

#define REGIONS 100

static const struct rgc_scope plain;
static struct rgc_entry_pool pool;
static struct rgc_set set;
static struct rgc_entry *entries[REGIONS];
static bool present[REGIONS];
static unsigned visits[REGIONS];
static uint64_t dice = 7;

/* At or beside the border of a stripe, and often of one that shares its tree. */
static uintptr_t random_addr(void)
{
	static const uintptr_t bases[] = { 0, RGC_STRIPES * RGC_STRIPE,
					   2 * RGC_STRIPES * RGC_STRIPE };

	return bases[next_random(&dice) % COUNT(bases)] +
	       (next_random(&dice) % 9 - 4) * (RGC_STRIPE / 2) + next_random(&dice) % 3 - 1;
}

static struct rgc_range random_range(void)
{
	static const size_t lens[] = { 2,	   RGC_STRIPE / 2, RGC_STRIPE,
				       RGC_STRIPE, 2 * RGC_STRIPE, RGC_STRIPES * RGC_STRIPE };

	return rgc_range_of(rgc_min(random_addr(), UINTPTR_MAX - 1),
			    lens[next_random(&dice) % COUNT(lens)] + next_random(&dice) % 3 - 1);
}

static bool count_visit(void *arg, struct rgc_entry *entry)
{
	(void)arg;
	visits[entry->region.lkey]++;
	return false;
}

static void assert_visited(bool (*wanted)(struct rgc_range theirs, struct rgc_range ours),
			   struct rgc_range range)
{
	for (size_t i = 0; i < REGIONS; i++) {
		assert_int_equal(visits[i],
				 present[i] && wanted(rgc_entry_range(entries[i]), range));
		visits[i] = 0;
	}
}

static void assert_narrows_as_a_list_does(struct rgc_range range)
{
	const uintptr_t addr = rgc_max(range.start, rgc_min(random_addr(), range.end - 1));
	struct rgc_range expected = range;

	for (size_t i = 0; i < REGIONS; i++)
		if (present[i])
			rgc_range_narrow(&expected, addr, rgc_entry_range(entries[i]));
	rgc_set_narrow(&set, addr, &range);
	assert_int_equal(range.start, expected.start);
	if (range.start <= addr)
		assert_int_equal(range.end, expected.end);
	for (size_t i = 0; i < REGIONS && range.start < range.end; i++)
		assert_false(present[i] && rgc_range_overlaps(range, rgc_entry_range(entries[i])));
}

static void add_and_look_within(size_t number, struct rgc_range range)
{
	struct rgc_entry *entry = entries[number];
	bool worth_a_look = rgc_set_may_have_within(&set, plain, range);

	entry->region.addr = range.start;
	entry->region.len = rgc_range_len(range);
	rgc_set_add(&set, entry, NULL);
	if (worth_a_look)
		rgc_set_visit_within(&set, entry, count_visit, NULL);
	for (size_t i = 0; i < REGIONS; i++) {
		assert_in_range(visits[i],
				present[i] && rgc_range_covers(range, rgc_entry_range(entries[i])),
				present[i]);
		visits[i] = 0;
	}
}

static void use_a_fresh_set(size_t regions, size_t steps)
{
	memset(&set, 0, sizeof(set));
	memset(present, 0, sizeof(present));
	while (steps--) {
		size_t i = next_random(&dice) % regions;
		struct rgc_range range = random_range();
		uint64_t version = set.version;
		struct rgc_trail trail;

		if (present[i])
			rgc_set_remove(&set, entries[i]);
		else
			add_and_look_within(i, random_range());
		present[i] = !present[i];
		assert_true(set.version > version);
		rgc_set_search(&set, plain, range, SIZE_MAX, count_visit, NULL, &trail);
		assert_visited(rgc_range_covers, range);
		rgc_set_visit_kind(&set, REGCACHE_MEMORY_HOST, range, count_visit, NULL);
		assert_visited(rgc_range_overlaps, range);
		assert_narrows_as_a_list_does(range);
	}
	rgc_set_visit_all(&set, count_visit, NULL);
	assert_visited(rgc_range_overlaps, RGC_EVERYTHING);
}

static void a_set_agrees_with_a_list_at_the_borders_of_stripes(void **state)
{
	(void)state;
	assert_int_equal(rgc_entry_pool_init(&pool, 0, 1), 0);
	for (size_t i = 0; i < REGIONS; i++) {
		entries[i] = rgc_entry_pool_take(&pool);
		entries[i]->region.lkey = i;
	}
	use_a_fresh_set(REGIONS, 2000);
	/* These have empty trees, and a hull that is still growing. */
	for (int round = 0; round < 200; round++)
		use_a_fresh_set(REGIONS / 10, 20);
	rgc_entry_pool_destroy(&pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_set_agrees_with_a_list_at_the_borders_of_stripes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
