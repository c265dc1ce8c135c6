/* SPDX-License-Identifier: BSD-2-Clause */
/* The stand-in as an old release, which lacks some calls and attributes. */
#include <dlfcn.h>

#include <regcache/device.h>

#include "rig.h"

static void missing_calls_leave_no_error_for_the_host(void **state)
{
	(void)state;
	assert_null(cu.cuCtxSetFlags);
	assert_null(dlerror());
}

static void allocations_and_mappings_are_kept_until_they_change(void **state)
{
	const rgc_cu_ptr ptr = allocate(CHUNK), base = map_chunks(3);
	const uint64_t plain = cached_key_of(ptr, CHUNK), mapped = cached_key_of(base, 3 * CHUNK);

	(void)state;
	reallocate_in_place(ptr, CHUNK);
	replace_chunk(base + CHUNK);
	assert_int_not_equal(cached_key_of(ptr, CHUNK), plain);
	assert_int_not_equal(cached_key_of(base, 3 * CHUNK), mapped);
	assert_int_equal(context_flags(), 0);
	release(ptr);
	unmap_chunks(base, 3);
}

static void thread_without_a_context_never_takes_a_reservation_for_a_chunk(void **state)
{
	const rgc_cu_ptr ptr = allocate(CHUNK), base = map_chunks(3);
	void *current;

	(void)state;
	reopen(0, REGCACHE_WHOLE_ALLOCATIONS, 0);
	assert_int_equal(cu.cuCtxSetCurrent(NULL), 0);
	assert_int_equal(registered_len(ptr + 10, 10), CHUNK);
	/* The oldest cannot give a primary context back, so it cannot be borrowed. */
	if (cu.cuDevicePrimaryCtxRelease_v2)
		assert_int_equal(registered_len(base + CHUNK, 10), CHUNK);
	else
		assert_unkept(base + CHUNK, 10);
	assert_int_equal(cu.cuCtxGetCurrent(&current), 0);
	assert_null(current);
	assert_int_equal(cu.cuCtxSetCurrent(context), 0);
	release(ptr);
	unmap_chunks(base, 3);
}

static void nothing_is_exported(void **state)
{
	const rgc_cu_ptr ptr = allocate(CHUNK);
	uint64_t offset;
	int fd;

	(void)state;
	assert_int_equal(regcache_export_dmabuf(GPU0, ptr, CHUNK, &fd, &offset), -ENOTSUP);
	release(ptr);
}

static void pool_memory_that_the_driver_does_not_mark_is_not_kept(void **state)
{
	const rgc_cu_ptr ptr = allocate_async(CHUNK);

	(void)state;
	assert_unkept(ptr, CHUNK);
	release_async(ptr);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(missing_calls_leave_no_error_for_the_host),
		TEST(allocations_and_mappings_are_kept_until_they_change),
		TEST(thread_without_a_context_never_takes_a_reservation_for_a_chunk),
		TEST(nothing_is_exported),
	};
	const struct CMUnitTest with_pools[] = {
		TEST(pool_memory_that_the_driver_does_not_mark_is_not_kept),
	};
	int failed;

	if (!start_driver())
		return 1;
	dlerror();
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	if (cu.cuMemAllocAsync)
		failed += cmocka_run_group_tests(with_pools, NULL, NULL);
	return failed;
}
