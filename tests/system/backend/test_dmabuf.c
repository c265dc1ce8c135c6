/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Dmabufs in the verbs and libfabric backends: exported on a miss, or given and kept. The NIC and
 * the GPUs are stand-ins. The NIC maps what it registers, so the bytes behind a key can be read.
 *
 * usage: test_dmabuf [--real]    --real: CUDA's and the host's dmabufs are udmabufs
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <regcache/device.h>
#include <regcache/pair.h>
#include <regcache/shm.h>
#include <regcache/verbs.h>

#include "dmabufs.h"
#include "fixture.h"
#include "gpus.h"
#include "observe.h"
#include "standin.h"
#include "standin_cuda.h"

#ifdef HAVE_FABRIC
#include "standin_domain.h"
#endif

#define ALLOCATION (2 * MIB)
#define SLICE (16 * KIB)
#define SLICES (ALLOCATION / SLICE)
#define RIGHTS (REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ)
#define KEPT (REGCACHE_GET_DMABUF | REGCACHE_GET_KEEP)

static bool real;

/* What the tests run on */
static const struct gpu *gpu;
static const struct transport {
	const char *name;
	void (*make)(struct standin *nic, bool exporting, struct regcache_backend *made);
} * transport;

static struct standin device;
static struct regcache_monitor *monitor;
static uintptr_t base;
static uint64_t seed;
static size_t descriptors;

static void make_verbs(struct standin *nic, bool exporting, struct regcache_backend *made)
{
	assert_int_equal(regcache_verbs_backend(&nic->pd,
						exporting ? REGCACHE_VERBS_EXPORT_DMABUF : 0, made),
			 0);
}

#ifdef HAVE_FABRIC
static void make_fabric(struct standin *nic, bool exporting, struct regcache_backend *made)
{
	standin_domain_backend(nic, "verbs;ofi_rxm", FI_VERSION(1, 20),
			       exporting ? REGCACHE_FABRIC_EXPORT_DMABUF : 0, made);
}
#endif

static const struct transport transports[] = {
	{ "verbs", make_verbs },
#ifdef HAVE_FABRIC
	{ "libfabric", make_fabric },
#endif
};

static void make_nic(struct standin *nic)
{
	*nic = (struct standin){
		.pd.context = &nic->context,
		.attr = { .max_mr = 10000, .max_mr_size = GIB },
		.maps_dmabufs = true,
	};
}

static void open_backend(uint32_t flags)
{
	const struct regcache_config config = { .size = sizeof(config), .flags = flags };

	/* So that no thread of the library's enters the stand-in, or holds a descriptor. */
	backend.flags &= ~(uint32_t)REGCACHE_BACKEND_ANY_THREAD;
	assert_int_equal(regcache_open(&backend, &config, &cache), 0);
	assert_int_equal(regcache_monitor_attach(cache, gpu->kind, monitor), 0);
}

static void open_with(bool exporting, uint32_t flags)
{
	close_cache();
	transport->make(&device, exporting, &backend);
	open_backend(flags);
}

static int setup(void **state)
{
	fixture_setup(state);
	make_nic(&device);
	descriptors = count_descriptors();
	base = gpu->alloc(ALLOCATION);
	seed = gpu_fill(gpu, base, ALLOCATION);
	return regcache_device_monitor_open(gpu->kind, &monitor);
}

static int teardown(void **state)
{
	fixture_teardown(state);
	standin_cuda_set(STANDIN_CUDA_NO_DMABUF, 0);
	assert_int_equal(regcache_monitor_close(monitor), 0);
	gpu->free(base);
	assert_int_equal(device.live, 0);
	assert_int_equal(count_descriptors(), descriptors);
	assert_int_equal(dmabufs_alive(), 0);
	return 0;
}

static struct regcache_request request(uintptr_t addr, size_t len)
{
	return (struct regcache_request){
		.size = sizeof(struct regcache_request),
		.addr = addr,
		.len = len,
		.access = RIGHTS,
		.memory = REGCACHE_MEMORY(gpu->kind, 0),
	};
}

static int try_request(struct regcache_request req)
{
	const struct regcache_region *region;
	int err = regcache_get_ex(cache, &req, &region);

	if (!err)
		regcache_put(cache, region);
	return err;
}

static int try_slice(size_t index)
{
	return try_request(request(base + index * SLICE, SLICE));
}

static void assert_region_reaches(const struct regcache_region *region, uintptr_t addr, size_t len)
{
	const void *bytes = standin_reach(region->desc, region->iova + (addr - region->addr), len);

	assert_non_null(bytes);
	assert_true(gpu_was_filled_with(seed, addr, bytes, len));
}

/* The NIC finds the latest bytes, through a dmabuf. */
static void assert_reaches(struct regcache_request req)
{
	const struct regcache_region *region;

	assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
	assert_region_reaches(region, req.addr, req.len);
	regcache_put(cache, region);
}

/* As a caller that exports the whole allocation itself. */
static struct regcache_request exported(size_t offset, size_t len, uint32_t flags)
{
	struct regcache_request req = request(base + offset, len);

	assert_int_equal(
		regcache_export_dmabuf(req.memory, base, ALLOCATION, &req.fd, &req.fd_offset), 0);
	req.fd_offset += offset;
	req.flags = flags;
	return req;
}

static void reallocate(void)
{
	gpu->free(base);
	assert_int_equal(gpu->alloc(ALLOCATION), base);
	seed = gpu_fill(gpu, base, ALLOCATION);
}

CASE(slices_are_exported_at_their_offsets_and_then_hit)
{
	static const size_t slices[][2] = {
		{ 0, 8 }, { 12296, 5000 }, { MIB - 8, 64 * KIB }, { ALLOCATION - 8, 8 }
	};
	size_t open_now;

	open_with(true, 0);
	assert_int_equal(try_slice(100), 0);
	open_now = count_descriptors();
	for (int round = 0; round < 3; round++)
		for (size_t i = 0; i < COUNT(slices); i++)
			assert_reaches(request(base + slices[i][0], slices[i][1]));
	assert_int_equal(device.dmabuf_calls, 1 + COUNT(slices));
	assert_int_equal(device.pointer_calls, 0);
	assert_int_equal(count_descriptors(), open_now);
	if (real)
		assert_int_equal(dmabufs_alive(), device.live);
}

CASE(widened_regions_are_exported_whole)
{
	open_with(true, REGCACHE_WHOLE_ALLOCATIONS);
	for (size_t i = SLICES; i--;)
		assert_reaches(request(base + i * SLICE + 8, 1000));
	assert_int_equal(device.regs, 1);
}

CASE(reused_address_is_exported_again)
{
	open_with(true, 0);
	for (unsigned round = 1; round <= 3; round++) {
		assert_reaches(request(base + SLICE, SLICE));
		assert_reaches(request(base + SLICE, SLICE));
		assert_int_equal(device.regs, round);
		reallocate();
	}
}

CASE(given_dmabuf_is_kept_by_its_address_and_not_its_number)
{
	int number = -1;

	open_with(false, REGCACHE_WHOLE_ALLOCATIONS);
	for (unsigned round = 1; round <= 3; round++) {
		struct regcache_request req = exported(MIB + 24, 5000, KEPT);

		if (number < 0)
			number = fcntl(req.fd, F_DUPFD, 500);
		assert_int_equal(dup2(req.fd, number), number);
		close(req.fd);
		req.fd = number;
		assert_reaches(req);
		assert_reaches(req);
		assert_reaches(request(base + 8, 8));
		assert_int_equal(device.regs, round);
		reallocate();
	}
	close(number);
}

CASE(region_is_not_widened_past_its_dmabuf)
{
	struct regcache_request req = request(base + MIB + 4104, 800);

	open_with(false, REGCACHE_WHOLE_ALLOCATIONS);
	assert_int_equal(
		regcache_export_dmabuf(req.memory, base + MIB, SLICE, &req.fd, &req.fd_offset), 0);
	req.fd_offset += 4104;
	req.flags = KEPT;
	assert_reaches(req);
	assert_int_equal(device.dmabuf_calls, 1);
	assert_int_equal(device.last.iova, base + MIB);
	assert_int_equal(device.last.len, SLICE);
	close(req.fd);
}

CASE(given_dmabuf_is_used_as_it_is_by_a_backend_that_exports)
{
	struct regcache_request req = exported(SLICE, SLICE, REGCACHE_GET_DMABUF);

	open_with(true, 0);
	assert_reaches(req);
	assert_int_equal(device.last.fd, req.fd);
	assert_int_equal(device.live, 0);
	device.dmabuf_error = EOPNOTSUPP;
	assert_int_equal(try_request(req), -EOPNOTSUPP);
	assert_int_equal(device.pointer_calls, 0);
	assert_int_equal(close(req.fd), 0);
}

CASE(host_memory_and_kinds_with_no_export_go_by_pointer)
{
	struct regcache_request neuron = request(0x70000000, SLICE);

	neuron.memory = REGCACHE_MEMORY(REGCACHE_MEMORY_NEURON, 0);
	open_with(true, 0);
	assert_int_equal(try_get(page(0), 1, RIGHTS), 0);
	assert_int_equal(try_request(neuron), 0);
	assert_int_equal(device.dmabuf_calls, 0);
	open_with(false, 0);
	assert_int_equal(try_slice(0), 0);
	assert_int_equal(device.dmabuf_calls, 0);
}

CASE(nic_without_dmabufs_is_asked_once)
{
	static const int refusals[] = { EOPNOTSUPP, EPROTONOSUPPORT, ENOSYS };

	for (size_t i = 0; i < COUNT(refusals); i++) {
		open_with(true, 0);
		device.dmabuf_calls = 0;
		device.dmabuf_error = refusals[i];
		device.bar = 8 * SLICE;
		for (size_t slice = 0; slice < 40; slice++)
			assert_int_equal(try_slice(slice), 0);
		assert_int_equal(device.dmabuf_calls, 1);
	}
}

CASE(nic_that_gives_no_reason_is_asked_ever_less_often)
{
	static const int errors[] = { ENOMEM, EFAULT, EINVAL };

	for (size_t i = 0; i < COUNT(errors); i++) {
		open_with(true, 0);
		device.dmabuf_calls = 0;
		device.dmabuf_error = errors[i];
		for (size_t slice = 0; slice < 64; slice++)
			assert_int_equal(try_slice(slice), 0);
		assert_int_equal(device.dmabuf_calls, 7);
	}

	/* The pointer's EFAULT reaches the cache, and not the dmabuf's EINVAL. */
	device.bar = device.bar_used;
	for (size_t slice = 64; slice < SLICES; slice++)
		assert_int_equal(try_slice(slice), 0);
}

CASE(memory_with_no_export_goes_by_pointer_and_leaves_the_rest_alone)
{
	unsigned long before, calls[64], cheapest = ULONG_MAX, dear = 0;

	open_with(true, 0);
	standin_cuda_set(STANDIN_CUDA_NO_DMABUF, 1);
	assert_int_equal(try_slice(100), 0);
	standin_cuda_set(STANDIN_CUDA_NO_DMABUF, 0);
	assert_reaches(request(base + 101 * SLICE, SLICE));

	standin_cuda_set(STANDIN_CUDA_NO_DMABUF, 1);
	for (size_t i = 0; i < COUNT(calls); i++) {
		struct regcache_request req = request(base, SLICE);

		req.flags = REGCACHE_GET_PRIVATE; /* which asks nothing of the monitor */
		before = standin_cuda_calls();
		assert_int_equal(try_request(req), 0);
		calls[i] = standin_cuda_calls() - before;
		cheapest = calls[i] < cheapest ? calls[i] : cheapest;
	}
	for (size_t i = 0; i < COUNT(calls); i++)
		dear += calls[i] > cheapest;
	assert_int_equal(dear, 7);

	/* It is not the turn of an export, but this buffer has no other way. */
	assert_int_equal(try_slice(102), 0);
	standin_cuda_set(STANDIN_CUDA_NO_DMABUF, 0);
	device.pointer_error = EFAULT;
	assert_reaches(request(base + 103 * SLICE, SLICE));
	device.pointer_calls = 0;
	assert_reaches(request(base + 104 * SLICE, SLICE));
	assert_int_equal(device.pointer_calls, 0);
}

CASE(neither_way_is_an_error_that_evicts_little_and_is_not_remembered)
{
	open_with(true, 0);
	for (size_t slice = 0; slice < 100; slice++)
		assert_int_equal(try_slice(slice), 0);
	device.dmabuf_error = EOPNOTSUPP;
	device.pointer_error = EFAULT;
	assert_int_equal(try_slice(100), -EFAULT);
	assert_in_range(device.live, 80, 100);
	device.dmabuf_error = 0;
	assert_reaches(request(base + 100 * SLICE, SLICE));
}

/* No peer-memory module is loaded, so every pointer gives EFAULT. */
CASE(full_bar_or_nic_is_relieved)
{
	static const int errors[] = { EFAULT, ENOMEM, EINVAL };

	for (size_t i = 0; i < COUNT(errors); i++) {
		open_with(true, 0);
		device.pointer_error = EFAULT;
		device.bar = errors[i] == EINVAL ? 0 : 32 * SLICE;
		device.when_bar_full = errors[i];
		device.attr.max_mr = errors[i] == EINVAL ? 32 : 10000;
		device.when_full = EINVAL;
		device.pointer_calls = 0;
		for (size_t slice = 0; slice < 64; slice++)
			assert_reaches(request(base + slice * SLICE, SLICE));
		assert_in_range(device.live, 16, 32);
		if (errors[i] != EINVAL)
			assert_int_equal(device.pointer_calls, 0);
	}
}

CASE(no_descriptor_means_the_pointer_and_costs_no_hit)
{
	struct rlimit usual, none;
	int hit, by_pointer;

	open_with(true, 0);
	assert_int_equal(try_slice(0), 0);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	none = (struct rlimit){ 0, usual.rlim_max };
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &none), 0);
	hit = try_slice(0);
	by_pointer = try_slice(2);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(hit, 0);
	assert_int_equal(by_pointer, 0);
	assert_int_equal(device.pointer_calls, 1);
	assert_int_equal(device.regs, 2);
	assert_reaches(request(base + SLICE, SLICE));
}

CASE(pair_gives_each_member_the_right_offset)
{
	struct regcache_backend made[3];
	const struct regcache_backend *members[] = { &made[0], &made[1], &made[2] };
	struct regcache_request given = exported(MIB + 8, 800, KEPT);
	const struct regcache_region *region;
	struct standin second;

	for (int exporting = 0; exporting < 2; exporting++) {
		const struct regcache_request req = exporting ? request(given.addr, 800) : given;

		make_nic(&second);
		for (size_t i = 0; i < COUNT(made); i++)
			made[i] = (struct regcache_backend){ .size = sizeof(made[i]) };
		transport->make(&device, exporting, &made[0]);
		make_verbs(&second, exporting, &made[1]);
		assert_int_equal(regcache_shm_backend(0, 0, &made[2]), 0);
		assert_int_equal(regcache_pair_backend(members, 3, NULL, &backend), 0);
		open_backend(REGCACHE_WHOLE_ALLOCATIONS);
		assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
		for (unsigned i = 0; i < 2; i++)
			assert_region_reaches(regcache_pair_member(region, i), base, ALLOCATION);
		assert_int_equal(regcache_pair_member(region, 2)->iova, base);
		regcache_put(cache, region);
		assert_int_equal(try_request(req), 0);
		assert_int_equal(second.regs, 1);
		close_cache();
		assert_int_equal(second.live, 0);
	}
	close(given.fd);
}

CASE(software_key_of_a_kept_dmabuf_ends_with_its_memory)
{
	struct regcache_request req = exported(SLICE, SLICE, KEPT);
	const struct regcache_region *region;
	uint64_t key;

	assert_int_equal(regcache_shm_backend(0, 0, &backend), 0);
	open_backend(0);
	assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
	key = region->rkey;
	regcache_put(cache, region);
	close(req.fd);
	assert_int_equal(try_key(key, (void *)req.addr, SLICE, REGCACHE_REMOTE_READ), 0);
	reallocate();
	assert_int_equal(try_key(key, (void *)req.addr, SLICE, REGCACHE_REMOTE_READ), -ENOENT);
}

/* Each round maps a new buffer at one address, and gives its dmabuf the same number. */
static void get_host_dmabufs(bool maps_dmabuf)
{
	const size_t len = 4 * page_size();
	struct regcache_request req = request((uintptr_t)page(2) + 8, 800);

	req.memory = REGCACHE_MEMORY_HOST;
	req.flags = KEPT;
	req.fd_offset = 2 * page_size() + 8;
	open_with(false, 0);
	for (int round = 0; round < 3; round++) {
		int memfd = dmabuf_backing(len);

		req.fd = dmabuf_of(memfd, len);
		assert_ptr_equal(mmap(page(0), len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
				      maps_dmabuf ? req.fd : memfd, 0),
				 page(0));
		seed = gpu_fill(&(struct gpu){ .write = gpu_write_mapped }, (uintptr_t)page(0),
				len);
		assert_reaches(req);
		assert_reaches(req);
		close(req.fd);
		close(memfd);
	}
}

CASE(host_dmabuf_is_kept_by_a_mapping_of_its_memfd)
{
	get_host_dmabufs(false);
	assert_int_equal(device.regs, 3);
}

/* The kernel refuses to watch a real one, and the monitor may or may not do without. */
CASE(host_dmabuf_is_never_stale_by_its_own_mapping)
{
	get_host_dmabufs(true);
	assert_int_equal(device.regs, stats_of(cache).unwatched ? 6 : 3);
	printf("%u registrations\n", device.regs);
}

#ifdef HAVE_FABRIC
CASE(other_providers_and_older_versions_get_pointers)
{
	static const struct {
		const char *provider;
		uint32_t version;
		unsigned dmabufs;
	} cases[] = {
		{ "efa", FI_VERSION(2, 0), 1 },
		{ "efa", FI_VERSION(1, 19), 0 },
		{ "psm3", FI_VERSION(2, 0), 0 },
		{ "opx", FI_VERSION(2, 0), 0 },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		device.dmabuf_calls = 0;
		standin_domain_backend(&device, cases[i].provider, cases[i].version,
				       REGCACHE_FABRIC_EXPORT_DMABUF, &backend);
		open_backend(0);
		assert_int_equal(try_slice(0), 0);
		assert_int_equal(device.dmabuf_calls, cases[i].dmabufs);
		close_cache();
	}
}
#endif

#define DMABUF_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(int argc, char **argv)
{
	const struct CMUnitTest for_every_gpu[] = {
		DMABUF_TEST(slices_are_exported_at_their_offsets_and_then_hit),
		DMABUF_TEST(widened_regions_are_exported_whole),
		DMABUF_TEST(reused_address_is_exported_again),
		DMABUF_TEST(given_dmabuf_is_kept_by_its_address_and_not_its_number),
		DMABUF_TEST(no_descriptor_means_the_pointer_and_costs_no_hit),
	};
	const struct CMUnitTest for_every_transport[] = {
		DMABUF_TEST(region_is_not_widened_past_its_dmabuf),
		DMABUF_TEST(given_dmabuf_is_used_as_it_is_by_a_backend_that_exports),
		DMABUF_TEST(host_memory_and_kinds_with_no_export_go_by_pointer),
		DMABUF_TEST(nic_without_dmabufs_is_asked_once),
		DMABUF_TEST(nic_that_gives_no_reason_is_asked_ever_less_often),
		DMABUF_TEST(memory_with_no_export_goes_by_pointer_and_leaves_the_rest_alone),
		DMABUF_TEST(neither_way_is_an_error_that_evicts_little_and_is_not_remembered),
		DMABUF_TEST(full_bar_or_nic_is_relieved),
		DMABUF_TEST(pair_gives_each_member_the_right_offset),
		DMABUF_TEST(host_dmabuf_is_kept_by_a_mapping_of_its_memfd),
	};
	const struct CMUnitTest once[] = {
		DMABUF_TEST(software_key_of_a_kept_dmabuf_ends_with_its_memory),
		DMABUF_TEST(host_dmabuf_is_never_stale_by_its_own_mapping),
#ifdef HAVE_FABRIC
		DMABUF_TEST(other_providers_and_older_versions_get_pointers),
#endif
	};
	struct counter counter = { 0 };
	struct regcache_backend counting = counting_backend(&counter);
	struct regcache *keeper;
	int failed = 0;

	real = argc > 1 && !strcmp(argv[1], "--real");
	if (real && !dmabufs_turn_on()) {
		fprintf(stderr, "--real needs /dev/udmabuf and debugfs\n");
		return 1;
	}
	gpus_start();
	/* It keeps the host's monitor running, whose descriptors then stay out of the counts. */
	assert_int_equal(regcache_open(&counting, NULL, &keeper), 0);
	cycle(keeper, &counter, 1, 0);

	for (transport = transports; transport < transports + COUNT(transports); transport++) {
		for (gpu = gpus; gpu < gpus + (real ? 1 : gpu_count); gpu++) {
			printf("%s, %s\n", transport->name, gpu->name);
			failed |= cmocka_run_group_tests(for_every_gpu, NULL, NULL);
		}
		gpu = CUDA_GPU;
		failed |= cmocka_run_group_tests(for_every_transport, NULL, NULL);
	}
	transport = transports;
	failed |= cmocka_run_group_tests(once, NULL, NULL);
	return regcache_close(keeper) || failed;
}
