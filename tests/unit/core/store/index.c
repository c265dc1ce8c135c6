/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/index.h"

#include "support.h"

#define BASE ((uintptr_t)0x7f1200000000)

struct fixture {
	struct rgc_entry_pool pool;
	struct rgc_index index;
};

static int set_up(void **state)
{
	struct fixture *f = *state = rgc_map(sizeof(*f));

	return !f || rgc_entry_pool_init(&f->pool, 0, 1) || rgc_index_init(&f->index);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	rgc_index_destroy(&f->index);
	rgc_entry_pool_destroy(&f->pool);
	rgc_unmap(f, sizeof(*f));
	return 0;
}

static struct rgc_entry *add(struct fixture *f, uintptr_t addr, size_t len)
{
	struct rgc_entry *entry = rgc_entry_pool_take(&f->pool);

	entry->region.addr = addr;
	entry->region.len = len;
	rgc_index_add(&f->index, &f->pool, entry);
	return entry;
}

static void assert_guesses(struct fixture *f, uintptr_t addr, const struct rgc_entry *entry)
{
	assert_int_equal(rgc_index_guess(&f->index, addr), rgc_id_of(entry));
}

static void disjoint_regions_of_any_size_are_guessed_and_leave_nothing_behind(void **state)
{
	static struct rgc_entry *entries[40000];
	struct fixture *f = *state;
	uint64_t random = 7;
	uintptr_t at = BASE / 2;

	for (size_t i = 0; i < COUNT(entries); i++) {
		size_t len = (1 + next_random(&random) % 8) << (4 + next_random(&random) % 24);

		entries[i] = add(f, at, len);
		at += len + next_random(&random) % 2 * 4096;
	}
	for (size_t round = 0; round < 2; round++) {
		for (size_t i = round; i < COUNT(entries); i += round + 1) {
			assert_guesses(f, entries[i]->region.addr, entries[i]);
			assert_guesses(f, rgc_entry_range(entries[i]).end - 1, entries[i]);
		}
		for (size_t i = round; i < COUNT(entries); i += 2)
			rgc_index_remove(&f->index, entries[i]);
	}
	assert_int_equal(f->index.in_use, 0);
	assert_int_equal(rgc_index_guess(&f->index, BASE / 2), 0);
}

static void shortcuts_follow_regions_into_a_shared_megabyte(void **state)
{
	struct fixture *f = *state;
	struct rgc_entry *entries[] = { add(f, BASE + 512 * KIB, 2 * MIB), add(f, BASE, 4096),
					add(f, BASE + 4096, 16), add(f, BASE + 4096 + 16, 16),
					add(f, BASE + GIB, 64 * MIB) };

	for (size_t i = 0; i < COUNT(entries); i++) {
		struct rgc_range range = rgc_entry_range(entries[i]);

		assert_int_equal(rgc_index_guess_quickly(&f->index, range.start),
				 rgc_id_of(entries[i]));
		assert_int_equal(rgc_index_guess_quickly(&f->index, range.end - 1),
				 rgc_id_of(entries[i]));
	}
}

static void a_terabyte_region_takes_no_nodes(void **state)
{
	struct fixture *f = *state;
	struct rgc_entry *entry = add(f, BASE / 2 + 4096, 1024 * GIB);

	assert_guesses(f, BASE / 2 + 700 * GIB, entry);
	assert_int_equal(f->index.in_use, 0);
}

static void a_shared_page_goes_to_the_region_that_reaches_further(void **state)
{
	struct fixture *f = *state;
	struct rgc_entry *middle = add(f, BASE + 16 * KIB, 20 * KIB);
	struct rgc_entry *low = add(f, BASE, 20 * KIB), *high = add(f, BASE + 32 * KIB, 20 * KIB);

	assert_guesses(f, BASE + 100, low);
	assert_guesses(f, BASE + 16 * KIB + 100, middle);
	assert_guesses(f, BASE + 32 * KIB + 100, high);

	rgc_index_remove(&f->index, high);
	assert_int_equal(rgc_index_guess(&f->index, BASE + 32 * KIB), 0);
	rgc_index_add(&f->index, &f->pool, middle);
	assert_guesses(f, BASE + 32 * KIB, middle);
}

static void overlapping_regions_never_leave_a_stale_id(void **state)
{
	struct rgc_entry *entries[64] = { 0 };
	struct fixture *f = *state;
	uint64_t random = 9;

	for (int step = 0; step < 20000; step++) {
		struct rgc_entry **entry = &entries[next_random(&random) % COUNT(entries)];
		unsigned shift = (unsigned)(next_random(&random) % 30);

		if (*entry) {
			rgc_index_remove(&f->index, *entry);
			rgc_entry_pool_return(&f->pool, *entry);
		}
		*entry = add(f, BASE + (next_random(&random) % 16 << shift),
			     (1 + next_random(&random) % 16) << shift);
		(*entry)->region.access = next_random(&random) % 4;
	}
	for (size_t i = 0; i < COUNT(entries); i++)
		rgc_index_remove(&f->index, entries[i]);
	assert_int_equal(f->index.in_use, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(disjoint_regions_of_any_size_are_guessed_and_leave_nothing_behind),
		TEST(shortcuts_follow_regions_into_a_shared_megabyte),
		TEST(a_terabyte_region_takes_no_nodes),
		TEST(a_shared_page_goes_to_the_region_that_reaches_further),
		TEST(overlapping_regions_never_leave_a_stale_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
