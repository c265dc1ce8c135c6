/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Soft-RoCE registers no dmabuf, so this is the real refusal and the fallback, with checked data.
 * The GPU is a stand-in. Mapping its memory at its addresses does a peer-memory module's work.
 *
 * usage: test_refused_dmabuf    it uses udmabufs where the kernel has them
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regcache/device.h>
#include <regcache/verbs.h>

#include "dmabufs.h"
#include "gpus.h"
#include "observe.h"
#include "standin_cuda.h"
#include "wire.h"

#define ALLOCATION (2 * MIB)
#define SLICE (8 * KIB)

static struct wire wire;
static struct regcache_monitor *monitor;
static uintptr_t base;
static size_t descriptors;

static void map_for_peers(void)
{
	struct standin_cuda_piece piece;

	assert_true(standin_cuda_piece_at(base, &piece));
	assert_ptr_equal(mmap((void *)base, ALLOCATION, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_FIXED, piece.memfd, (off_t)piece.offset),
			 base);
	close(piece.memfd);
}

static void unmap_and_free(void)
{
	assert_ptr_equal(mmap((void *)base, ALLOCATION, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 base);
	CUDA_GPU->free(base);
}

static int setup(void **state)
{
	(void)state;
	wire_connect(&wire);
	wire_open_cache(&wire, REGCACHE_VERBS_EXPORT_DMABUF, NULL);
	assert_int_equal(regcache_device_monitor_open(REGCACHE_MEMORY_CUDA, &monitor), 0);
	assert_int_equal(regcache_monitor_attach(wire.cache, REGCACHE_MEMORY_CUDA, monitor), 0);
	descriptors = count_descriptors();
	base = CUDA_GPU->alloc(ALLOCATION);
	return 0;
}

static int teardown(void **state)
{
	(void)state;
	unmap_and_free();
	assert_int_equal(count_descriptors(), descriptors);
	assert_int_equal(dmabufs_alive(), 0);
	wire_close(&wire);
	return regcache_monitor_close(monitor);
}

static struct regcache_request request(uintptr_t addr)
{
	return (struct regcache_request){
		.size = sizeof(struct regcache_request),
		.addr = addr,
		.len = SLICE,
		.access = READ_WRITE,
		.memory = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0),
	};
}

/* The peer reads what the GPU wrote, and the GPU what the peer wrote. */
static void assert_round_trip(struct regcache_request req)
{
	const uint64_t seed = gpu_fill(CUDA_GPU, req.addr, SLICE);
	const void *addr = (const void *)req.addr;
	const struct regcache_region *region;
	char arrived[SLICE];

	assert_int_equal(regcache_get_ex(wire.cache, &req, &region), 0);
	assert_int_equal(wire_far_access(&wire, IBV_WR_RDMA_READ, addr, SLICE, region->rkey), 0);
	assert_true(gpu_was_filled_with(seed, req.addr, wire.far_bytes, SLICE));
	wire_fill(&wire, wire.far_bytes, SLICE);
	assert_int_equal(wire_far_access(&wire, IBV_WR_RDMA_WRITE, addr, SLICE, region->rkey), 0);
	regcache_put(wire.cache, region);
	assert_int_equal(cuMemcpyDtoH_v2(arrived, req.addr, SLICE), 0);
	assert_memory_equal(arrived, wire.far_bytes, SLICE);
}

static void refused_export_falls_back_on_the_pointer_and_is_not_repeated(void **state)
{
	const unsigned long exports = standin_cuda_exports();

	(void)state;
	for (unsigned life = 1; life <= 2; life++) {
		map_for_peers();
		for (size_t i = 0; i < 16; i++)
			assert_round_trip(request(base + 24 + i % 8 * 3 * SLICE));
		assert_int_equal(wire.regs, 8 * life);
		unmap_and_free();
		assert_int_equal(CUDA_GPU->alloc(ALLOCATION), base);
	}
	assert_int_equal(standin_cuda_exports() - exports, 1);
}

static void with_no_module_either_the_get_fails(void **state)
{
	const struct regcache_request req = request(base);
	const struct regcache_region *region;

	(void)state;
	assert_int_equal(regcache_get_ex(wire.cache, &req, &region), -EFAULT);
}

static void given_dmabuf_is_refused_unless_a_pointer_has_served(void **state)
{
	struct regcache_request req = request(base + SLICE);
	const struct regcache_region *region;
	int err;

	(void)state;
	map_for_peers();
	assert_round_trip(request(base));
	req.flags = REGCACHE_GET_DMABUF | REGCACHE_GET_KEEP;
	assert_int_equal(
		regcache_export_dmabuf(req.memory, req.addr, req.len, &req.fd, &req.fd_offset), 0);
	err = regcache_get_ex(wire.cache, &req, &region);
	printf("ibv_reg_dmabuf_mr: %s\n", strerror(-err));
	assert_true(err == -EOPNOTSUPP || err == -EPROTONOSUPPORT);
	assert_int_equal(stats_of(wire.cache).regions, 1);

	assert_round_trip(request(req.addr));
	assert_round_trip(req);
	assert_int_equal(wire.regs, 2);
	close(req.fd);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(refused_export_falls_back_on_the_pointer_and_is_not_repeated),
		TEST(with_no_module_either_the_get_fails),
		TEST(given_dmabuf_is_refused_unless_a_pointer_has_served),
	};
	struct link link;
	bool is_soft_roce;

	assert_int_equal(link_open(&link), 0);
	is_soft_roce = !strncmp(ibv_get_device_name(link.context->device), "rxe", 3);
	link_close(&link);
	if (!is_soft_roce) {
		printf("skipped: only Soft-RoCE is known to refuse every dmabuf\n");
		return 0;
	}
	printf("exports are %s\n", dmabufs_turn_on() ? "udmabufs" : "memfds: there is no udmabuf");
	gpus_start();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
