// SPDX-License-Identifier: BSD-2-Clause
/*
 * The hook on GPU memory, by pointer and by dmabuf. The provider and the runtimes are stand-ins.
 *
 * usage: test_hook_devices HOOK [--real]    --real: CUDA alone, whose dmabufs are udmabufs
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <regcache/device.h>

#include "dmabufs.h"
#include "fake_provider.h"
#include "gpus.h"
#include "observe.h"
#include "standin_cuda.h"

#define ALLOCATION (2 * MIB)
#define SLICE (16 * KIB)
#define API FI_VERSION(2, 0)
#define CASE(name) static void name(void **state __attribute__((unused)))

static const struct gpu *gpu;
static uintptr_t base;
static uint64_t seed;
static size_t descriptors;

struct call {
	union attr2 all;
	uint64_t flags;
	struct iovec iov;
	struct fi_mr_dmabuf dmabuf;
};

static enum fi_hmem_iface iface_of(const struct gpu *of)
{
	return of->kind == REGCACHE_MEMORY_CUDA	  ? FI_HMEM_CUDA
	       : of->kind == REGCACHE_MEMORY_ROCM ? FI_HMEM_ROCR
						  : FI_HMEM_ZE;
}

static struct call by_pointer(uintptr_t addr, size_t len)
{
	struct call call;

	memset(&call, 0, sizeof(call));
	call.all.attr.iov_count = 1;
	call.all.attr.access = FI_SEND | FI_REMOTE_READ;
	call.all.attr.iface = iface_of(gpu);
	call.iov = (struct iovec){ (void *)addr, len };
	return call;
}

static struct call by_dmabuf(int fd, uintptr_t base_addr, uint64_t offset, size_t len)
{
	struct call call = by_pointer(0, 0);

	call.flags = FI_MR_DMABUF;
	call.dmabuf = (struct fi_mr_dmabuf){ fd, offset, len, (void *)base_addr };
	return call;
}

/* A slice, in a new dmabuf of the allocation at `addr`. */
static struct call exported(uintptr_t addr, size_t offset, size_t len)
{
	uint64_t start;
	int fd;

	assert_int_equal(regcache_export_dmabuf(gpu->kind, addr, ALLOCATION, &fd, &start), 0);
	return by_dmabuf(fd, addr - start, start + offset, len);
}

static int try_call(struct call call, struct fid_mr **mr)
{
	call.all.attr.mr_iov = call.flags & FI_MR_DMABUF ? (void *)&call.dmabuf : &call.iov;
	return fi_mr_regattr(&fake.domain, &call.all.attr, call.flags, mr);
}

static struct fid_mr *reg(struct call call)
{
	struct fid_mr *mr = NULL;

	assert_int_equal(try_call(call, &mr), 0);
	return mr;
}

static void release(struct fid_mr *mr)
{
	assert_int_equal(fi_close(&mr->fid), 0);
}

static uint64_t key_of(struct call call)
{
	struct fid_mr *mr = reg(call);
	uint64_t key = fi_mr_key(mr);

	release(mr);
	return key;
}

/* A peer finds, at the address that the call names, what was filled in at `addr`. */
static void assert_reaches(struct call call, uint64_t filled, uintptr_t addr)
{
	struct fid_mr *mr = reg(call);
	const void *bytes = fake_reach(mr, (uintptr_t)call.dmabuf.base_addr + call.dmabuf.offset,
				       call.dmabuf.len);

	assert_true(gpu_was_filled_with(filled, addr, bytes, call.dmabuf.len));
	release(mr);
}

static void assert_reports(const char *expected)
{
	const char *report = fake_close();

	if (!strstr(report, expected))
		fail_msg("expected \"%s\" in: %s", expected, report);
}

static void assert_nothing_passed(void)
{
	const char *report = fake_close();

	if (strstr(report, "passed"))
		fail_msg("%s", report);
}

static void reallocate(void)
{
	gpu->free(base);
	assert_int_equal(gpu->alloc(ALLOCATION), base);
	seed = gpu_fill(gpu, base, ALLOCATION);
}

static void open_domain(void)
{
	fake_open(API, CACHEABLE | FI_MR_HMEM, FI_HMEM | FI_RMA);
}

static int setup(void **state)
{
	(void)state;
	descriptors = count_descriptors();
	base = gpu->alloc(ALLOCATION);
	seed = gpu_fill(gpu, base, ALLOCATION);
	fake_name = "fake";
	open_domain();
	return 0;
}

static int teardown(void **state)
{
	(void)state;
	unsetenv("REGCACHE_WHOLE_ALLOCATIONS");
	gpu->free(base);
	assert_int_equal(fake.live, 0);
	assert_int_equal(count_descriptors(), descriptors);
	assert_int_equal(dmabufs_alive(), 0);
	return 0;
}

CASE(pointer_hits_until_its_memory_is_freed)
{
	for (int round = 1; round <= 3; round++) {
		uint64_t key = key_of(by_pointer(base + SLICE, SLICE));

		assert_int_equal(fake.asked.attr.iface, iface_of(gpu));
		assert_int_equal(key_of(by_pointer(base + SLICE, SLICE)), key);
		assert_int_equal(key_of(by_pointer(base + SLICE + 100, 100)), key);
		assert_int_equal(fake.regs, round);
		reallocate();
	}
	assert_nothing_passed();
}

CASE(dmabuf_hits_under_any_descriptor_until_its_memory_is_freed)
{
	for (int round = 1; round <= 3; round++) {
		struct call first = exported(base, MIB + 24, SLICE);
		struct call second = exported(base, MIB + 824, 800);

		assert_reaches(first, seed, base + MIB + 24);
		assert_int_equal(fake.flags, FI_MR_DMABUF);
		assert_int_equal(fake.asked.attr.iface, iface_of(gpu));
		close(first.dmabuf.fd);
		assert_reaches(second, seed, base + MIB + 824);
		close(second.dmabuf.fd);
		assert_int_equal(fake.regs, round);
		reallocate();
	}
	assert_nothing_passed();
}

CASE(one_number_for_two_buffers_gives_two_regions)
{
	const uintptr_t addrs[] = { base, gpu->alloc(ALLOCATION) };
	const uint64_t seeds[] = { seed, gpu_fill(gpu, addrs[1], ALLOCATION) };

	for (int i = 0; i < 4; i++) {
		struct call call = exported(addrs[i % 2], 0, SLICE);

		assert_int_equal(dup2(call.dmabuf.fd, 500), 500);
		close(call.dmabuf.fd);
		call.dmabuf.fd = 500;
		assert_reaches(call, seeds[i % 2], addrs[i % 2]);
		close(500);
	}
	assert_int_equal(fake.regs, 2);
	assert_nothing_passed();
	gpu->free(addrs[1]);
}

CASE(dmabufs_with_no_true_address_pass_through)
{
	const uintptr_t other = gpu->alloc(ALLOCATION), freed = gpu->alloc(ALLOCATION);
	const uint64_t other_seed = gpu_fill(gpu, other, ALLOCATION);
	struct call first = exported(base, 0, SLICE), second = exported(other, 0, SLICE);
	char *host = map_fenced(ALLOCATION);
	const uintptr_t made_up[] = { 0, 0x10000, (uintptr_t)host, freed };

	gpu->free(freed);
	for (size_t i = 0; i < COUNT(made_up); i++) {
		first.dmabuf.base_addr = second.dmabuf.base_addr = (void *)made_up[i];
		assert_reaches(first, seed, base);
		assert_reaches(second, other_seed, other);
		assert_int_equal(fake.live, 0);
	}
	assert_reports(" passed=8 passed_flags=8\n");
	close(first.dmabuf.fd);
	close(second.dmabuf.fd);
	unmap_fenced(host, ALLOCATION);
	gpu->free(other);
}

CASE(memory_of_another_kind_than_was_said_passes_through)
{
	struct call pointer = by_pointer(base, SLICE), dmabuf = exported(base, 0, SLICE);

	release(reg(pointer));
	release(reg(dmabuf));
	pointer.all.attr.iface = gpu == CUDA_GPU ? FI_HMEM_ZE : FI_HMEM_CUDA;
	dmabuf.all.attr.iface = pointer.all.attr.iface;
	release(reg(pointer));
	release(reg(dmabuf));
	dmabuf.all.attr.iface = FI_HMEM_SYSTEM;
	release(reg(dmabuf));
	assert_int_equal(fake.regs, 5);
	assert_int_equal(fake.live, 2);
	assert_reports(" passed=3 passed_device=1 passed_flags=2\n");
	close(dmabuf.dmabuf.fd);
}

CASE(whole_allocations_are_for_the_site_to_choose)
{
	struct call call = exported(base, MIB + 8, 800);

	release(reg(by_pointer(base + MIB + 8, 800)));
	assert_int_equal(fake.iov.iov_len, 800);
	release(reg(call));
	assert_int_equal(fake.dmabuf.len, 800);
	fake_close();

	setenv("REGCACHE_WHOLE_ALLOCATIONS", "1", 1);
	open_domain();
	for (size_t offset = 8; offset < MIB; offset += SLICE) {
		release(reg(by_pointer(base + MIB + 8 - offset, 800)));
		assert_reaches(call, seed, base + MIB + offset);
		call.dmabuf.offset += SLICE;
	}
	assert_int_equal(fake.regs, 2);
	assert_int_equal(fake.dmabuf.len, ALLOCATION);
	assert_nothing_passed();
	close(call.dmabuf.fd);
}

CASE(full_bar_evicts)
{
	struct call call = exported(base, 0, SLICE);

	fake.bar = 16 * SLICE;
	for (size_t offset = 0; offset < MIB; offset += SLICE) {
		release(reg(by_pointer(base + MIB + offset, SLICE)));
		assert_reaches(call, seed, base + offset);
		call.dmabuf.offset += SLICE;
	}
	assert_in_range(fake.live, 4, 16);
	assert_nothing_passed();
	close(call.dmabuf.fd);
}

CASE(what_the_provider_is_told_keeps_regions_apart)
{
	struct call calls[5];

	for (size_t i = 0; i < 3; i++)
		calls[i] = by_pointer(base, SLICE);
	calls[1].flags = FI_HMEM_DEVICE_ONLY;
	calls[2].all.attr.device.cuda = -1;
	calls[3] = calls[4] = exported(base, 0, SLICE);
	calls[4].flags |= FI_HMEM_DEVICE_ONLY;
	calls[4].all.attr.device.ze = 1 << 16 | 1; /* a driver, and a device */

	for (size_t i = 0; i < COUNT(calls); i++) {
		assert_int_equal(key_of(calls[i]), i + 1);
		assert_int_equal(fake.flags, calls[i].flags);
		assert_int_equal(fake.asked.attr.device.reserved,
				 calls[i].all.attr.device.reserved);
		assert_int_equal(fake.asked.attr.access, FI_SEND | FI_WRITE | FI_REMOTE_READ);
	}
	for (size_t i = 0; i < COUNT(calls); i++)
		assert_int_equal(key_of(calls[i]), i + 1);
	assert_nothing_passed();
	close(calls[3].dmabuf.fd);
}

CASE(hit_makes_at_most_two_driver_calls)
{
	struct call calls[] = { by_pointer(base, SLICE), exported(base, 0, SLICE) };

	for (size_t i = 0; i < COUNT(calls); i++) {
		unsigned long before;

		release(reg(calls[i]));
		before = standin_cuda_calls();
		release(reg(calls[i]));
		assert_in_range(standin_cuda_calls() - before, 1, 2);
	}
	fake_close();
	close(calls[1].dmabuf.fd);
}

CASE(bound_region_is_not_reused)
{
	struct fid_mr *mr = reg(by_pointer(base, SLICE));

	fake.grants_binding = true;
	assert_int_equal(fi_mr_bind(mr, NULL, 0), 0);
	assert_int_not_equal(key_of(by_pointer(base, SLICE)), fi_mr_key(mr));
	release(mr);
	fake_close();
}

CASE(pinned_host_memory_passes_through)
{
	struct call call;
	void *pinned;

	assert_int_equal(cuMemAllocHost_v2(&pinned, SLICE), 0);
	call = by_pointer((uintptr_t)pinned, SLICE);
	release(reg(call));
	call.flags = FI_HMEM_HOST_ALLOC;
	release(reg(call));
	assert_int_equal(fake.flags, FI_HMEM_HOST_ALLOC);
	assert_int_equal(fake.live, 0);
	assert_reports(" passed=2 passed_device=2\n");
	assert_int_equal(cuMemFreeHost(pinned), 0);
}

CASE(bad_dmabufs_get_the_providers_error)
{
	const struct call good = exported(base, 0, SLICE);
	struct call bad = good;
	struct fid_mr *mr;

	release(reg(good));
	bad.dmabuf.fd = -1;
	assert_int_equal(try_call(bad, &mr), -FI_EBADF);
	bad = good;
	bad.dmabuf.len = 64 * MIB;
	assert_int_equal(try_call(bad, &mr), -FI_EINVAL);
	bad = good;
	bad.dmabuf.base_addr = (void *)(base + SLICE);
	bad.dmabuf.offset = -(uint64_t)SLICE;
	assert_int_equal(try_call(bad, &mr), -FI_EINVAL);
	assert_int_equal(key_of(good), 1);
	fake_close();
	close(good.dmabuf.fd);
}

CASE(provider_that_keeps_the_descriptor_gets_the_programs_call)
{
	struct call call = exported(base, 0, SLICE);

	fake_close();
	fake_name = "opx";
	open_domain();
	release(reg(call));
	assert_int_equal(fake.live, 0);
	assert_reports(" passed=1 passed_flags=1\n");
	close(call.dmabuf.fd);
}

CASE(idle_regions_leave_the_bar_to_what_passes_through_but_not_to_a_bad_pointer)
{
	struct call calls[] = { by_pointer(base + MIB, SLICE), exported(base, MIB, SLICE) };
	struct call bad = by_pointer(0x10000, SLICE);
	struct fid_mr *mr;

	calls[0].all.attr.auth_key_size = 8;
	calls[1].dmabuf.base_addr = NULL;
	fake.bar = MIB;
	for (size_t i = 0; i < COUNT(calls); i++) {
		for (size_t slice = 0; slice < MIB / SLICE; slice++)
			release(reg(by_pointer(base + slice * SLICE, SLICE)));
		assert_int_equal(try_call(bad, &mr), -EFAULT);
		assert_int_equal(fake.live, MIB / SLICE);
		release(reg(calls[i]));
		assert_in_range(fake.live, MIB / SLICE / 2, MIB / SLICE);
	}
	fake_close();
	close(calls[1].dmabuf.fd);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(int argc, char **argv)
{
	const struct CMUnitTest for_every_gpu[] = {
		TEST(pointer_hits_until_its_memory_is_freed),
		TEST(dmabuf_hits_under_any_descriptor_until_its_memory_is_freed),
		TEST(one_number_for_two_buffers_gives_two_regions),
		TEST(dmabufs_with_no_true_address_pass_through),
		TEST(memory_of_another_kind_than_was_said_passes_through),
		TEST(whole_allocations_are_for_the_site_to_choose),
		TEST(full_bar_evicts),
		TEST(what_the_provider_is_told_keeps_regions_apart),
	};
	const struct CMUnitTest once[] = {
		TEST(hit_makes_at_most_two_driver_calls),
		TEST(bound_region_is_not_reused),
		TEST(pinned_host_memory_passes_through),
		TEST(bad_dmabufs_get_the_providers_error),
		TEST(provider_that_keeps_the_descriptor_gets_the_programs_call),
		TEST(idle_regions_leave_the_bar_to_what_passes_through_but_not_to_a_bad_pointer),
	};
	const bool real = argc == 3 && !strcmp(argv[2], "--real");
	struct counter counter = { 0 };
	struct regcache_backend counting = counting_backend(&counter);
	struct regcache *keeper;
	int failed = 0;

	if (argc != 2 + real)
		return 2;
	if (real && !dmabufs_turn_on()) {
		fprintf(stderr, "--real needs /dev/udmabuf and debugfs\n");
		return 1;
	}
	/* It keeps the host's monitor running, whose descriptors then stay out of the counts. */
	assert_int_equal(regcache_open(&counting, NULL, &keeper), 0);
	cycle(keeper, &counter, 1, 0);
	setenv("REGCACHE_STATS", "1", 1);
	fake_load_hook(argv[1]);
	gpus_start();

	for (gpu = gpus; gpu < gpus + (real ? 1 : gpu_count); gpu++) {
		printf("%s\n", gpu->name);
		failed |= cmocka_run_group_tests(for_every_gpu, NULL, NULL);
	}
	gpu = CUDA_GPU;
	failed |= cmocka_run_group_tests(once, NULL, NULL);
	return regcache_close(keeper) || failed;
}
