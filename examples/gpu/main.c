/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Caches the registrations of GPU memory, whoever made the GPU. This file is the part to copy.
 *
 * usage: gpu-tensors [--no-nic]
 * It exits with 0 if the cache did what it should, 77 if there is no GPU, and 1 otherwise.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <regcache/device.h>

#include "gpu.h"
#include "nic.h"

#define ARENA ((size_t)64 << 20)
#define TENSORS 1000
#define TENSOR ((size_t)64 << 10)
#define KEPT_ARENAS 2

static void check(int err, const char *what)
{
	if (!err)
		return;
	fprintf(stderr, "cannot %s: %s (REGCACHE_LOG=info says more)\n", what, strerror(-err));
	exit(1);
}

static void expect(bool ok, const char *what)
{
	if (ok)
		return;
	fprintf(stderr, "expected %s (REGCACHE_LOG=info says more)\n", what);
	exit(1);
}

static struct regcache_stats stats_of(struct regcache *cache)
{
	struct regcache_stats stats = { .size = sizeof(stats) };

	check(regcache_read_stats(cache, &stats), "read the statistics");
	return stats;
}

/* What a transport does with any pointer that it is given, the host's included. */
static void send_tensor(struct regcache *cache, const char *tensor, size_t len)
{
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)tensor,
		.len = len,
		.access = REGCACHE_REMOTE_READ,
	};
	const struct regcache_region *region;

	/* A caller that knows the kind and the device can skip this. */
	check(regcache_memory_of(tensor, &req.memory), "tell whose memory it is");
	check(regcache_get_ex(cache, &req, &region), "register a tensor");
	expect(region->addr <= req.addr && req.addr + len <= region->addr + region->len,
	       "the region to cover the tensor");
	/* Tell the peer region->rkey and region->iova + (req.addr - region->addr); wait for it. */
	regcache_put(cache, region);
}

/* Returns how many registrations that took. */
static uint64_t send_tensors(struct regcache *cache, const char *arena)
{
	uint64_t before = stats_of(cache).misses;

	for (size_t i = 0; i < TENSORS; i++)
		send_tensor(cache, arena + i * TENSOR, TENSOR);
	return stats_of(cache).misses - before;
}

static char *new_arena(const struct gpu *gpu)
{
	char *arena = gpu->alloc(ARENA);

	expect(arena, "the GPU to have 64 MiB free");
	return arena;
}

static void show_a_free(struct regcache *cache, const struct gpu *gpu, char *arena)
{
	const uintptr_t old = (uintptr_t)arena;
	uint64_t count = send_tensors(cache, arena);

	printf("registrations for %d tensors of one allocation: %" PRIu64 "\n", TENSORS, count);
	expect(count == 1, "one registration for the whole allocation");

	/* The cache is not told. Its old key would reach the old pages. */
	gpu->free(arena);
	arena = new_arena(gpu);
	count = send_tensors(cache, arena);
	printf("and after a free, for a new allocation at %s address: %" PRIu64 "\n",
	       (uintptr_t)arena == old ? "the same" : "another", count);
	expect(count == 1, "one new registration after the free");
	gpu->free(arena);
}

static void show_the_limit(struct regcache *cache, const struct gpu *gpu)
{
	char *arenas[KEPT_ARENAS + 1];
	uint64_t kept;

	for (size_t i = 0; i <= KEPT_ARENAS; i++) {
		arenas[i] = new_arena(gpu);
		send_tensor(cache, arenas[i], TENSOR);
	}
	kept = stats_of(cache).device_bytes;
	printf("%zu MiB in use: %" PRIu64 " MiB stay registered\n", (KEPT_ARENAS + 1) * ARENA >> 20,
	       kept >> 20);
	expect(kept && kept <= KEPT_ARENAS * ARENA, "the device's limit to hold");
	for (size_t i = 0; i <= KEPT_ARENAS; i++)
		gpu->free(arenas[i]);
}

int main(int argc, char **argv)
{
	const struct regcache_config config = {
		.size = sizeof(config),
		/* One key then exposes all the tensors of an allocation. */
		.flags = REGCACHE_WHOLE_ALLOCATIONS,
		/* For each GPU. Stay within its BAR, which can be as small as 256 MiB. */
		.max_device_bytes = KEPT_ARENAS * ARENA,
	};
	struct regcache_backend backend = { .size = sizeof(backend) };
	struct regcache_monitor *monitor;
	struct regcache *cache;
	const struct gpu *gpu;
	uint32_t memory, kind;
	char *arena;

	if (argc > 2 || (argc == 2 && strcmp(argv[1], "--no-nic") != 0)) {
		fprintf(stderr, "usage: %s [--no-nic]\n", argv[0]);
		return 1;
	}
	gpu = gpu_open();
	if (!gpu) {
		puts("this example needs a GPU and its runtime");
		return 77;
	}
	arena = new_arena(gpu);
	check(regcache_memory_of(arena, &memory), "tell whose memory it is");
	kind = REGCACHE_MEMORY_KIND(memory);
	printf("GPU: %s, device %" PRIu32 "\n", gpu->name, REGCACHE_MEMORY_DEVICE(memory));

	check(nic_open(argc == 1, &backend), "use the NIC");
	check(regcache_open(&backend, &config, &cache), "open the cache");
	/* Without its vendor's monitor, device memory is registered afresh at each get. */
	check(regcache_device_monitor_open(kind, &monitor), "open the GPU's monitor");
	check(regcache_monitor_attach(cache, kind, monitor), "attach the monitor");

	show_a_free(cache, gpu, arena);
	show_the_limit(cache, gpu);

	check(regcache_close(cache), "close the cache");
	check(regcache_monitor_close(monitor), "close the monitor");
	nic_close();
	return 0;
}
