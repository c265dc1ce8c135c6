/* SPDX-License-Identifier: BSD-2-Clause */
/* regcache_export_dmabuf() on CUDA memory. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <regcache/device.h>

#include "rig.h"

static void need_dmabufs(void)
{
	int supported = 0;

	if (cu.cuDeviceGetAttribute(&supported, RGC_CU_DMABUF_SUPPORTED, 0) || !supported)
		skip_because("this device exports no dmabufs");
}

/* Only the stand-in's exports can be read. */
static void check_export(rgc_cu_ptr ptr, size_t len, bool with_context)
{
	const size_t page = page_size();
	char bytes[600], found[sizeof(bytes)];
	uint64_t offset = UINT64_MAX, random = ptr;
	void *current;
	int fd = -1;

	assert_in_range(len, 1, sizeof(bytes));
	for (size_t i = 0; i < len; i++)
		bytes[i] = (char)next_random(&random);
	assert_int_equal(cu.cuMemcpyHtoD_v2(ptr, bytes, len), 0);

	assert_int_equal(cu.cuCtxSetCurrent(with_context ? context : NULL), 0);
	assert_int_equal(regcache_export_dmabuf(GPU0, ptr, len, &fd, &offset), 0);
	assert_int_equal(cu.cuCtxGetCurrent(&current), 0);
	assert_ptr_equal(current, with_context ? context : NULL);
	assert_int_equal(cu.cuCtxSetCurrent(context), 0);

	assert_int_equal(offset, ptr % page);
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(lseek(fd, 0, SEEK_END), (offset + len + page - 1) / page * page);
	if (cu.standin_cuda_set) {
		assert_int_equal(pread(fd, found, len, (off_t)offset), len);
		assert_memory_equal(found, bytes, len);
	}
	assert_int_equal(close(fd), 0);
}

static void slice_is_at_its_offset(void **state)
{
	rgc_cu_ptr large, first, second, base;

	(void)state;
	need_dmabufs();
	large = allocate(4 * MIB);
	first = allocate(600);
	second = allocate(600);
	base = map_chunks(3);
	for (int with_context = 0; with_context < 2; with_context++) {
		check_export(large, 600, with_context);
		check_export(large + 3 * MIB + 123, 600, with_context);
		check_export(large + MIB - 1, 2, with_context);
		check_export(large + 4 * MIB - 1, 1, with_context);
		check_export(second, 600, with_context);
		check_export(base + CHUNK + 5000, 600, with_context);
		check_export(base + 2 * CHUNK - 300, 600, with_context);
	}
	release(large);
	release(first);
	release(second);
	unmap_chunks(base, 3);
}

static void assert_refused(rgc_cu_ptr ptr, size_t len, int error)
{
	const size_t before = count_descriptors();
	uint64_t offset;
	int fd;

	assert_int_equal(regcache_export_dmabuf(GPU0, ptr, len, &fd, &offset), error);
	assert_int_equal(count_descriptors(), before);
}

static void bad_range_is_a_fault(void **state)
{
	rgc_cu_ptr ptr, base;

	(void)state;
	need_standin();
	ptr = allocate(600);
	assert_refused(ptr, 601, -EFAULT);
	release(ptr);
	assert_refused(ptr, 600, -EFAULT);
	assert_refused((uintptr_t)&ptr, sizeof(ptr), -EFAULT);

	base = map_chunks(3);
	assert_int_equal(cu.cuMemUnmap(base + CHUNK, CHUNK), 0);
	assert_refused(base, 3 * CHUNK, -EFAULT);
	map_chunk(base + CHUNK);
	unmap_chunks(base, 3);
}

static void memory_or_device_without_dmabufs_is_not_supported(void **state)
{
	rgc_cu_ptr ptr = 0;
	void *pinned = NULL;

	(void)state;
	need_standin();
	assert_int_equal(cu.cuMemAllocManaged(&ptr, CHUNK, TEST_CU_ATTACH_GLOBAL), 0);
	assert_refused(ptr, CHUNK, -ENOTSUP);
	release(ptr);

	assert_int_equal(cu.cuMemHostAlloc(&pinned, CHUNK, 0), 0);
	assert_refused((uintptr_t)pinned, CHUNK, -ENOTSUP);
	assert_int_equal(cu.cuMemFreeHost(pinned), 0);

	ptr = allocate_async(CHUNK);
	assert_refused(ptr, CHUNK, -ENOTSUP);
	release_async(ptr);

	ptr = allocate(CHUNK);
	cu.standin_cuda_set(STANDIN_CUDA_NO_DMABUF, 1);
	assert_refused(ptr, CHUNK, -ENOTSUP);
	release(ptr);
}

int test_exports(void)
{
	const struct CMUnitTest tests[] = {
		TEST(slice_is_at_its_offset),
		TEST(bad_range_is_a_fault),
		TEST(memory_or_device_without_dmabufs_is_not_supported),
	};

	return cmocka_run_group_tests_name("exports", tests, NULL, NULL);
}
