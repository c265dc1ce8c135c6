/* SPDX-License-Identifier: BSD-2-Clause */
/* Whole allocations, kept dmabufs, and the part of a region that a hit checks. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"

#define KEPT_DMABUF (REGCACHE_GET_DMABUF | REGCACHE_GET_KEEP)

static void open_whole(struct rig *rig)
{
	rig->config.flags |= REGCACHE_WHOLE_ALLOCATIONS;
	gpu_open(rig);
}

/* Gets the request, and checks the region's place from the start of the allocations. */
static void assert_region(struct rig *rig, struct regcache_request req, size_t offset, size_t len)
{
	const struct regcache_region *region = get_request(rig, req);
	const struct regcache_region copy = *region;

	regcache_put(rig->cache, region);
	assert_int_equal(copy.addr - (uintptr_t)buffer(0), offset);
	assert_int_equal(copy.len, len);
}

static size_t count_slice_misses(struct rig *rig, size_t number)
{
	size_t misses = 0;

	for (size_t page = 0; page < 64; page++)
		misses += !request_hits(rig, gpu_request(GPU(0), number, page * PAGE + 8, 100));
	return misses;
}

static void slices_share_their_allocation_only_on_request(void **state)
{
	struct rig *rig = *state;

	gpu_open(rig);
	assert_int_equal(count_slice_misses(rig, 1), 64);
	assert_int_equal(setenv("REGCACHE_WHOLE_ALLOCATIONS", "1", 1), 0);
	gpu_open(rig);
	unsetenv("REGCACHE_WHOLE_ALLOCATIONS");
	assert_int_equal(count_slice_misses(rig, 1), 1);
	open_whole(rig);
	assert_int_equal(count_slice_misses(rig, 1), 1);
	gpu_reuse(1);
	assert_int_equal(count_slice_misses(rig, 1), 1);
	assert_region(rig, gpu_request(GPU(0), 1, 5, 1), ALLOCATION, ALLOCATION);
	assert_region(rig, gpu_request(GPU(0), 3, PAGE, ALLOCATION), 3 * ALLOCATION,
		      2 * ALLOCATION);
}

static void private_gets_and_the_hosts_memory_are_not_widened(void **state)
{
	struct regcache_request req = gpu_request(GPU(0), 0, PAGE, 100);
	struct rig *rig = *state;

	regcache_monitor_close(rig->config.monitor);
	assert_int_equal(regcache_monitor_create(&gpu.ops, &rig->config.monitor), 0);
	open_whole(rig);
	req.flags = REGCACHE_GET_PRIVATE;
	assert_region(rig, req, PAGE, 100);
	assert_region(rig, gpu_request(0, 0, PAGE, PAGE), PAGE, PAGE);
}

static void an_allocation_past_max_len_is_cut_at_fixed_places(void **state)
{
	struct rig *rig = *state;

	rig->backend.max_len = 20 * PAGE;
	open_whole(rig);
	assert_region(rig, gpu_request(GPU(0), 0, 45 * PAGE, 1), 40 * PAGE, 20 * PAGE);
	assert_int_equal(count_slice_misses(rig, 0), 3);
	assert_region(rig, gpu_request(GPU(0), 0, 63 * PAGE, 1), 60 * PAGE, 4 * PAGE);
	assert_region(rig, gpu_request(GPU(0), 0, 19 * PAGE, 2 * PAGE), 19 * PAGE, 2 * PAGE);
}

static void an_allocation_past_the_limit_is_kept_in_slices(void **state)
{
	struct rig *rig = *state;

	rig->config.max_device_bytes = ALLOCATION - 1;
	open_whole(rig);
	assert_region(rig, gpu_request(GPU(0), 0, PAGE, PAGE), PAGE, PAGE);
	assert_true(request_hits(rig, gpu_request(GPU(0), 0, PAGE, PAGE)));
}

static void allocations_that_do_not_fit_together_do_not_thrash(void **state)
{
	const int errors[] = { 0, -ENOMEM, -EFAULT }; /* 0: the cache's own limit is met */
	const size_t room = 8 * ALLOCATION + ALLOCATION / 2, count = 100;
	struct rig *rig = *state;

	for (size_t i = 0; i < COUNT(errors); i++) {
		size_t found = 0;

		gpu.when_full = errors[i];
		gpu.bar = errors[i] ? room : SIZE_MAX;
		rig->config.max_device_bytes = errors[i] ? SIZE_MAX : room;
		open_whole(rig);
		for (size_t round = 0; round < 100 && found < count; round++)
			found = count_gpu_hits(rig, GPU(0), 0, count);
		assert_int_equal(found, count);
	}
}

static void a_refused_allocation_is_tried_again_only_later(void **state)
{
	struct rig *rig = *state;

	gpu.bar = ALLOCATION - 1;
	open_whole(rig);
	count_gpu_hits(rig, GPU(0), 0, 50);
	assert_in_range(gpu.reg_calls, 51, 75);
	gpu.bar = SIZE_MAX;
	sleep(1);
	assert_int_equal(count_slice_misses(rig, 50), 1);
}

static void a_cache_that_keeps_nothing_idle_does_not_widen(void **state)
{
	struct rig *rig = *state;

	rig->config.flags = REGCACHE_NO_IDLE;
	open_whole(rig);
	assert_region(rig, gpu_request(GPU(0), 0, PAGE, PAGE), PAGE, PAGE);
}

static void a_refused_allocation_falls_back_and_evicts_nothing(void **state)
{
	struct rig *rig = *state;

	gpu.bar = ALLOCATION + 10 * PAGE;
	open_whole(rig);
	count_gpu_hits(rig, GPU(0), 0, 1);
	assert_region(rig, gpu_request(GPU(0), 1, PAGE, PAGE), ALLOCATION + PAGE, PAGE);
	assert_true(request_hits(rig, gpu_request(GPU(0), 1, PAGE, PAGE)));
	assert_int_equal(count_slice_misses(rig, 0), 0);
}

static int wrong_extent(void *ctx, uintptr_t addr, uintptr_t *start, size_t *len)
{
	const size_t number = (addr - (uintptr_t)buffer(0)) / ALLOCATION;

	(void)ctx;
	*start = number == 0 ? addr + 1 : addr - PAGE;
	*len = number == 1 ? PAGE : number == 2 ? 0 : ALLOCATION;
	return number == 3 ? -EIO : 0;
}

static void an_extent_that_does_not_hold_the_address_is_ignored(void **state)
{
	struct rig *rig = *state;

	gpu.ops.extent = wrong_extent;
	open_whole(rig);
	for (size_t i = 0; i < 4; i++)
		assert_region(rig, gpu_request(GPU(0), i, 0, PAGE), i * ALLOCATION, PAGE);
}

static void a_hit_checks_its_own_part_and_a_check_all_of_it(void **state)
{
	const struct regcache_request slice = gpu_request(GPU(0), 2, 100, 200);
	const struct regcache_region *arena, *found;
	struct rig *rig = *state;

	gpu.ops.freed = NULL;
	gpu_open(rig);
	arena = get_request(rig, gpu_request(GPU(0), 0, 0, 4 * ALLOCATION));
	gpu_reuse(1);
	assert_true(request_hits(rig, slice));
	assert_true(gpu.checked_addr == slice.addr && gpu.checked_len == slice.len);
	assert_int_equal(regcache_get_key(rig->cache, arena->rkey, slice.addr + 1, 5, 0, &found),
			 0);
	regcache_put(rig->cache, found);
	assert_true(gpu.checked_addr == slice.addr + 1 && gpu.checked_len == 5);

	assert_int_equal(regcache_check(rig->cache, arena), -ESTALE);
	assert_false(request_hits(rig, slice));
	regcache_put(rig->cache, arena);
}

static int new_dmabuf(size_t size)
{
	const int fd = memfd_create("dmabuf", MFD_CLOEXEC);

	assert_int_equal(ftruncate(fd, (off_t)size), 0);
	return fd;
}

static struct regcache_request dmabuf_request(int fd, size_t number, size_t offset,
					      size_t fd_offset)
{
	struct regcache_request req = gpu_request(GPU(0), number, offset, 100);

	req.flags = KEPT_DMABUF;
	req.fd = fd;
	req.fd_offset = fd_offset;
	return req;
}

static void a_dmabuf_is_kept_by_its_address_and_not_its_descriptor(void **state)
{
	const int one = new_dmabuf(ALLOCATION), other = new_dmabuf(ALLOCATION);
	struct regcache_request find = dmabuf_request(-1, 0, 0, 0);
	struct rig *rig = *state;

	gpu_open(rig);
	assert_false(request_hits(rig, dmabuf_request(one, 0, 0, 0)));
	assert_true(request_hits(rig, dmabuf_request(other, 0, 0, 0)));
	assert_false(request_hits(rig, dmabuf_request(one, 1, 0, 0)));
	assert_true(request_hits(rig, gpu_request(GPU(0), 0, 0, 100)));
	find.flags |= REGCACHE_GET_FIND;
	assert_true(request_hits(rig, find));
	gpu_reuse(0);
	assert_false(request_hits(rig, dmabuf_request(one, 0, 0, 0)));
	close(one);
	close(other);
}

static void a_plain_dmabuf_stays_private(void **state)
{
	struct regcache_request req = dmabuf_request(new_dmabuf(ALLOCATION), 0, 8, 8);
	struct rig *rig = *state;

	open_whole(rig);
	count_gpu_hits(rig, GPU(0), 0, 1);
	req.flags = REGCACHE_GET_DMABUF;
	assert_region(rig, req, 8, 100);
	assert_int_equal(registered(rig), 1);
	close(req.fd);
}

static void widening_stays_inside_the_dmabuf(void **state)
{
	const int fd = new_dmabuf(10 * PAGE);
	struct rig *rig = *state;

	open_whole(rig);
	assert_region(rig, dmabuf_request(fd, 0, 23 * PAGE + 8, 3 * PAGE + 8), 20 * PAGE,
		      10 * PAGE);

	/* A neighbour that would be merged lies outside it. */
	rig->config.flags = REGCACHE_MERGE;
	rig->config.align = 16 * PAGE;
	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 1);
	assert_region(rig, dmabuf_request(fd, 0, 23 * PAGE, 3 * PAGE), 20 * PAGE, 10 * PAGE);
	close(fd);
}

static void a_kept_dmabuf_needs_an_address_and_a_descriptor(void **state)
{
	struct regcache_request req = dmabuf_request(-1, 0, 0, 0);
	const struct regcache_region *region;
	struct rig *rig = *state;

	gpu_open(rig);
	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), -EINVAL);
	rig_assert_logged(rig, "no descriptor");
	req.fd = STDERR_FILENO;
	req.addr = 0;
	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), -EINVAL);
	rig_assert_logged(rig, "needs the address");
	req.addr = PAGE;
	req.flags |= REGCACHE_GET_PRIVATE;
	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), -EINVAL);
	assert_int_equal(gpu.reg_calls, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GPU_TEST(slices_share_their_allocation_only_on_request),
		GPU_TEST(private_gets_and_the_hosts_memory_are_not_widened),
		GPU_TEST(an_allocation_past_max_len_is_cut_at_fixed_places),
		GPU_TEST(an_allocation_past_the_limit_is_kept_in_slices),
		GPU_TEST(allocations_that_do_not_fit_together_do_not_thrash),
		GPU_TEST(a_refused_allocation_is_tried_again_only_later),
		GPU_TEST(a_cache_that_keeps_nothing_idle_does_not_widen),
		GPU_TEST(a_refused_allocation_falls_back_and_evicts_nothing),
		GPU_TEST(an_extent_that_does_not_hold_the_address_is_ignored),
		GPU_TEST(a_hit_checks_its_own_part_and_a_check_all_of_it),
		GPU_TEST(a_dmabuf_is_kept_by_its_address_and_not_its_descriptor),
		GPU_TEST(a_plain_dmabuf_stays_private),
		GPU_TEST(widening_stays_inside_the_dmabuf),
		GPU_TEST(a_kept_dmabuf_needs_an_address_and_a_descriptor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
