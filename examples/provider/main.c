/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An application of the provider in the other files. Two domains, which might be on two machines,
 * read and write each other's memory. It checks every byte, and that the caches hit.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "endpoint.h"

#define LEN ENDPOINT_MAX_LEN
#define ROUNDS 200
#define ROUNDS_PER_BUFFER 20
#define POOL_BLOCKS 16
#define POOL_LEN (POOL_BLOCKS * LEN)
#define EXIT_SKIPPED 77

#define READ_WRITE (REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE)

struct node {
	struct domain domain;
	struct endpoint ep;
	struct node *peer;
};

static void expect(bool holds, const char *otherwise)
{
	if (holds)
		return;
	fprintf(stderr, "%s\n", otherwise);
	exit(1);
}

static void must(int err)
{
	expect(!err, strerror(-err));
}

static uint32_t *map(void *at, size_t len, int flags)
{
	void *buf = mmap(at, len, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

	expect(buf != MAP_FAILED, "cannot map a buffer");
	return buf;
}

static uint32_t *new_buffer(void)
{
	return map(NULL, LEN, MAP_PRIVATE);
}

static void fill(uint32_t *buf, uint32_t seed)
{
	for (uint32_t i = 0; i < LEN / sizeof(*buf); i++)
		buf[i] = seed << 16 | i;
}

static const struct regcache_region *reg(struct node *node, struct mr_attr attr)
{
	const struct regcache_region *mr;

	must(mr_reg(&node->domain, &attr, &mr));
	return mr;
}

static struct regcache_stats stats_of(struct node *node)
{
	struct regcache_stats stats = { .size = sizeof(stats) };

	must(regcache_read_stats(node->domain.cache, &stats));
	return stats;
}

/* Writes `ours` to the peer's `theirs`, and reads other bytes back. */
static void round_trip(struct node *node, uint32_t *ours, uint32_t *theirs, uint32_t seed)
{
	const struct regcache_region *mr =
		reg(node->peer, (struct mr_attr){ theirs, LEN, .access = READ_WRITE });

	fill(ours, 2 * seed + 1);
	must(endpoint_write(&node->ep, ours, LEN, mr_remote_of(mr, theirs)));
	expect(!memcmp(ours, theirs, LEN), "a write delivered the wrong bytes");
	fill(theirs, 2 * seed + 2);
	must(endpoint_read(&node->ep, ours, LEN, mr_remote_of(mr, theirs)));
	expect(!memcmp(ours, theirs, LEN), "a read delivered the wrong bytes");
	mr_close(&node->peer->domain, mr);
}

static void *stream(void *node)
{
	uint32_t *ours = new_buffer(), *theirs = new_buffer();

	for (uint32_t round = 1; round <= ROUNDS; round++) {
		round_trip(node, ours, theirs, round);
		/* New pages at the same address, and nobody tells the provider. */
		if (round % ROUNDS_PER_BUFFER == 0)
			map(round / ROUNDS_PER_BUFFER % 2 ? ours : theirs, LEN,
			    MAP_PRIVATE | MAP_FIXED);
	}
	munmap(ours, LEN);
	munmap(theirs, LEN);
	return NULL;
}

static void stream_both_ways(struct node *node)
{
	struct regcache_stats stats;
	pthread_t other;

	must(-pthread_create(&other, NULL, stream, node->peer));
	stream(node);
	pthread_join(other, NULL);
	stats = stats_of(node);
	expect(stats.hits > 4 * stats.misses, "reused buffers do not hit");
	printf("streams: %" PRIu64 " hits and %" PRIu64 " misses, while pages were replaced\n",
	       stats.hits, stats.misses);
}

static void try_bad_keys(struct node *node, uint32_t *ours)
{
	uint32_t *theirs = new_buffer();
	const struct mr_attr readable = { theirs, 100, .access = REGCACHE_REMOTE_READ };
	const struct regcache_region *mr = reg(node->peer, readable);
	struct mr_remote remote = mr_remote_of(mr, theirs);

	must(endpoint_read(&node->ep, ours, 100, remote));
	expect(endpoint_read(&node->ep, ours, 101, remote) == -ERANGE, "a key reaches too far");
	expect(endpoint_write(&node->ep, ours, 100, remote) == -EACCES, "a key grants too much");
	must(mr_revoke(&node->peer->domain, mr));
	mr = reg(node->peer, readable);
	expect(endpoint_read(&node->ep, ours, 100, remote) == -ENOENT, "a revoked key works");

	remote = mr_remote_of(mr, theirs);
	must(endpoint_read(&node->ep, ours, 100, remote));
	munmap(theirs, LEN);
	expect(endpoint_read(&node->ep, ours, 100, remote) == -ENOENT, "a key outlives its pages");
	mr_close(&node->peer->domain, mr);
	puts("keys: refused out of bounds, without the right, once revoked and once unmapped");
}

static void use_pool(struct node *node, uint32_t *pool, uint32_t *theirs)
{
	const struct mr_attr attr = { pool, POOL_LEN, .access = READ_WRITE, .pool = true };
	const uint64_t misses = stats_of(node).misses;

	mr_close(&node->domain, reg(node, attr));
	for (uint32_t block = 0; block < POOL_BLOCKS; block++)
		round_trip(node, pool + block * LEN / sizeof(*pool), theirs, block);
	expect(stats_of(node).misses == misses + 1, "the pool's blocks do not hit");
	printf("pool: %d blocks of shared memory, one registration\n", POOL_BLOCKS);
}

static void lower_limits(struct node *node)
{
	const uint64_t before = stats_of(node).bytes;
	uint64_t after;

	must(domain_set_limits(&node->domain, POOL_LEN / 2, 10000));
	after = stats_of(node).bytes;
	expect(after <= POOL_LEN / 2, "the idle pool outlasts a lower limit");
	printf("limits: %" PRIu64 " bytes were kept, and now %" PRIu64 "\n", before, after);
}

static void use_device_memory(struct node *node, uint32_t *theirs)
{
	uint32_t *buf = new_buffer();
	const struct mr_attr attr = { buf, LEN, .access = REGCACHE_LOCAL_WRITE,
				      .memory = REGCACHE_MEMORY(DEVICE_MEMORY, 3) };
	const struct regcache_region *mr = reg(node, attr);
	const uint64_t misses = stats_of(node).misses;

	round_trip(node, buf, theirs, 0);
	expect(stats_of(node).misses == misses, "device memory is not found by its address");
	mr_close(&node->domain, mr);
	domain_device_free(&node->domain, buf, LEN);
	munmap(buf, LEN);
	puts("device memory: found by its address alone");
}

static void tear_down(struct node *node, uint32_t *buf)
{
	reg(node, (struct mr_attr){ buf, LEN, .access = READ_WRITE }); /* and never closed */
	endpoint_close(&node->ep);
	endpoint_close(&node->peer->ep);
	expect(domain_close(&node->domain) == 1, "the region that was left open is not reported");
	expect(domain_close(&node->peer->domain) == 0, "the provider has leaked a region");
	puts("teardown: deregistered the region that was left open");
}

int main(void)
{
	struct node nodes[2] = { { .peer = &nodes[1] }, { .peer = &nodes[0] } };
	uint32_t *ours = new_buffer(), *theirs = new_buffer();
	int wires[2];

	expect(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, wires), "cannot make a socket");
	for (int i = 0; i < 2; i++) {
		int err = domain_open(&nodes[i].domain, i ? "second" : "first");

		if (err == -ENOSYS || err == -EPERM) {
			printf("skipped: no io_uring here: %s\n", strerror(-err));
			return EXIT_SKIPPED;
		}
		must(err);
		must(endpoint_open(&nodes[i].ep, &nodes[i].domain, wires[i]));
	}
	stream_both_ways(nodes);
	try_bad_keys(nodes, ours);
	use_pool(nodes, map(NULL, POOL_LEN, MAP_SHARED), theirs);
	lower_limits(nodes);
	use_device_memory(nodes, theirs);
	tear_down(nodes, ours);
	return 0;
}
