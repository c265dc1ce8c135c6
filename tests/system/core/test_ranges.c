/* SPDX-License-Identifier: BSD-2-Clause */
/* Slices, merges, small buffers, page sizes and impossible ranges. */
#include "faults.h"

static struct device device;

static void a_held_slice_survives_an_unmap_elsewhere_in_its_region(void)
{
	struct pinned pins = open_pinned(NULL);

	for (size_t gone = 0; gone < 8; gone += 7) {
		char *buf = map_quiet(8 * PAGE), *slice = buf + 3 * PAGE;
		const struct regcache_region *held, *other;

		assert_true(is_kept(pins, buf, 8 * PAGE));
		held = must_get(pins.cache, slice, PAGE, 0);
		assert_int_equal(held->len, 8 * PAGE);
		assert_int_equal(regcache_check(pins.cache, held), 0);
		replace_stealthily(pins.cache, buf + gone * PAGE, PAGE);

		assert_int_equal(regcache_check(pins.cache, held), -ESTALE);
		other = must_get(pins.cache, slice, PAGE, 0);
		assert_ptr_not_equal(other, held);
		regcache_put(pins.cache, other);
		assert_true(transfer(pins, buf, 8 * PAGE));
		regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE);
		assert_true(holds_current_pages(pins, held, slice, PAGE));
		regcache_put(pins.cache, held);
		assert_false(is_cached(pins.cache, slice, PAGE));
	}
	close_pinned(pins);
}

/* A pinning backend that changes the far page when it is asked for a merged region. */
static struct {
	struct pinned pins;
	char *far;
	bool after_pinning, refill, done;
} merge;

static int reg_racing(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	bool now = region->addr == (uintptr_t)merge.far && req->addr != region->addr && !merge.done;
	int err =
		now && !merge.after_pinning ? 0 : merge.pins.oracle->backend.reg(ctx, req, region);

	if (!now)
		return err;
	merge.done = true;
	if (merge.refill)
		replace_stealthily(merge.pins.cache, merge.far, PAGE);
	else
		assert_int_equal(munmap(merge.far, PAGE), 0);
	return merge.after_pinning ? err : merge.pins.oracle->backend.reg(ctx, req, region);
}

static const struct regcache_region *merge_during_unmap(bool after_pinning, bool refill)
{
	struct regcache_backend backend;
	const struct regcache_region *region;

	merge.far = map_quiet(6 * PAGE);
	merge.after_pinning = after_pinning;
	merge.refill = refill;
	merge.done = false;
	merge.pins.oracle = open_oracle(8);
	backend = merge.pins.oracle->backend;
	backend.reg = reg_racing;
	merge.pins.cache = open_cache(backend, CONFIG(.flags = REGCACHE_MERGE));

	assert_true(is_kept(merge.pins, merge.far, 4 * PAGE));
	region = must_get(merge.pins.cache, merge.far + 3 * PAGE, 3 * PAGE, REGCACHE_LOCAL_WRITE);
	assert_true(merge.done);
	assert_true(holds_current_pages(merge.pins, region, merge.far + 3 * PAGE, 3 * PAGE));
	return region;
}

static void a_merge_whose_far_end_is_unmapped_falls_back_to_the_request(void)
{
	const struct regcache_region *region = merge_during_unmap(false, false);

	assert_int_equal(region->addr, (uintptr_t)merge.far + 3 * PAGE);
	assert_int_equal(region->len, 3 * PAGE);
}

static void a_merge_whose_far_end_is_replaced_is_not_served_there(void)
{
	for (int after_pinning = 0; after_pinning < 2; after_pinning++) {
		const struct regcache_region *region = merge_during_unmap(after_pinning, true);

		assert_true(transfer(merge.pins, merge.far, PAGE));
		regcache_put(merge.pins.cache, region);
		assert_true(transfer(merge.pins, merge.far, 6 * PAGE));
	}
}

/* must_get() checks that the region covers the request. */
static void small_buffers_in_one_page_are_each_covered(void)
{
	char *page = map_quiet(2 * PAGE);
	uint64_t seed = 1;

	for (uint32_t flags = 0; flags <= REGCACHE_MERGE; flags++) {
		struct regcache *cache =
			open_cache(device_backend(&device), CONFIG(.align = 1, .flags = flags));
		const struct regcache_region *first = must_get(cache, page + 8, 8, 0);
		const struct regcache_region *second = must_get(cache, page + 24, 8, 0);

		assert_int_equal(first->len + second->len, 16);
		assert_ptr_equal(must_get(cache, page + 15, 1, 0), first);
		assert_ptr_equal(must_get(cache, page + 24, 1, 0), second);
		for (int i = 0; i < 5000; i++) {
			char *buf = page + next_random(&seed) % PAGE;
			size_t len = 1 + next_random(&seed) % 64;

			regcache_put(cache, must_get(cache, buf, len, 0));
			assert_true(is_cached(cache, buf, len));
		}
		replace_stealthily(cache, page, 2 * PAGE);
		for (size_t at = 0; at < 2 * PAGE; at++)
			assert_false(is_cached(cache, page + at, 1));
	}
}

/* Each request also lies in or around a cached region, where a lookup might take it for a hit. */
static void impossible_ranges_are_errors_and_leave_the_cache_whole(void)
{
	struct regcache_backend backend = device_backend(&device);
	char *buf = map_quiet(8 * PAGE);
	const struct {
		const char *addr;
		size_t len;
	} ranges[] = {
		{ buf, 0 },
		{ NULL, 0 },
		{ NULL, PAGE },
		{ buf, SIZE_MAX },
		{ buf + 1, SIZE_MAX },
		{ buf, -(uintptr_t)buf },
		{ buf + PAGE, -PAGE + 1 },
		{ (char *)UINTPTR_MAX, 2 },
		{ buf, 4 * PAGE + 1 },
	};
	struct regcache *cache;

	backend.max_len = 4 * PAGE;
	cache = open_cache(backend, NULL);
	cycle(cache, buf, 4 * PAGE, 0);
	for (size_t i = 0; i < COUNT(ranges); i++) {
		const struct regcache_region *region = NULL;
		int err = regcache_get(cache, ranges[i].addr, ranges[i].len, 0, &region);

		if (err != -EINVAL && err != -E2BIG && err != -EMSGSIZE && err != -EFAULT)
			fail_msg("range %zu gave %d", i, err);
		assert_null(region);
	}
	assert_int_equal(device.regs, 1);
	assert_true(is_cached(cache, buf, 4 * PAGE));
	assert_int_equal(regcache_close(cache), 0);
}

static void rounding_never_passes_the_longest_registration(void)
{
	struct regcache_backend backend = device_backend(&device);
	char *buf = map_quiet(8 * PAGE);
	struct regcache *cache;

	backend.max_len = 4 * PAGE;
	cache = open_cache(backend, CONFIG(.flags = REGCACHE_MERGE));
	assert_int_equal(must_get(cache, buf + 1, 4 * PAGE, 0)->len, 4 * PAGE);
	assert_int_equal(must_get(cache, buf + 3 * PAGE, 4 * PAGE, 0)->len, 4 * PAGE);
}

static void assert_rounds_to(struct regcache *cache, char *mapping, size_t page)
{
	const struct regcache_region *region =
		must_get(cache, mapping + page + page / 2 + 1, 100, 0);

	assert_int_equal(region->addr, (uintptr_t)mapping + page);
	assert_int_equal(region->len, page);
	assert_ptr_equal(must_get(cache, mapping + page, 1, 0), region);
	assert_ptr_equal(must_get(cache, mapping + 2 * page - 1, 1, 0), region);
	assert_int_equal(must_get(cache, mapping + page - 1, 2, 0)->len, 2 * page);
}

static void a_slice_rounds_to_the_base_page(void)
{
	assert_rounds_to(open_cache(device_backend(&device), NULL), map_quiet(2 * PAGE), PAGE);
}

static void a_slice_rounds_to_64_kib_when_the_device_needs_that(void)
{
	struct regcache_backend backend = device_backend(&device);

	backend.align = 64 * KIB;
	assert_rounds_to(open_cache(backend, NULL), map_quiet(128 * KIB), 64 * KIB);
}

static char *map_hugetlb(size_t len)
{
	char *buf = rgc_quiet_address();

	if (rgc_map_at(RGC_VIA_LIBC, buf, len, RGC_MAP_FIXED_NOREPLACE | RGC_MAP_HUGE_PAGE))
		skip_because("no 2 MiB huge pages are free; the guest has some");
	return buf;
}

static void a_slice_of_hugetlb_rounds_to_the_huge_page(void)
{
	assert_rounds_to(open_cache(device_backend(&device), NULL), map_hugetlb(2 * RGC_HUGE_PAGE),
			 RGC_HUGE_PAGE);
}

/* The kernel rounds this mapping's length up to a huge page, which no argument shows. */
static void a_slice_under_a_short_hugetlb_mapping_is_not_stale(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_hugetlb(RGC_HUGE_PAGE), *slice = buf + RGC_HUGE_PAGE / 2;

	assert_still_watched(pins, buf, RGC_HUGE_PAGE);
	regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE);
	assert_true(is_kept(pins, slice, PAGE));
	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buf, PAGE, MAP_FIXED | RGC_MAP_HUGE_PAGE), 0);
	assert_true(transfer(pins, slice, PAGE));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_held_slice_survives_an_unmap_elsewhere_in_its_region, UNDER_ALL),
		SCENARIO(a_merge_whose_far_end_is_unmapped_falls_back_to_the_request, UNDER_ALL),
		SCENARIO(a_merge_whose_far_end_is_replaced_is_not_served_there, UNDER_ALL),
		SCENARIO(small_buffers_in_one_page_are_each_covered, UNDER_AUTO),
		SCENARIO(impossible_ranges_are_errors_and_leave_the_cache_whole, UNDER_AUTO),
		SCENARIO(rounding_never_passes_the_longest_registration, UNDER_AUTO),
		SCENARIO(a_slice_rounds_to_the_base_page, UNDER_AUTO),
		SCENARIO(a_slice_rounds_to_64_kib_when_the_device_needs_that, UNDER_AUTO),
		SCENARIO(a_slice_of_hugetlb_rounds_to_the_huge_page, UNDER_ALL),
		SCENARIO(a_slice_under_a_short_hugetlb_mapping_is_not_stale, UNDER_ALL),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
