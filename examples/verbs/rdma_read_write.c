/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two processes doing RDMA through the cache. In each round the target offers a buffer, and the
 * initiator reads it, inverts it and writes it back. Both replace their buffers now and then
 * without telling the cache, and both check every byte.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <regcache/verbs.h>

#include "link.h"

#define ROUNDS 40
#define ROUNDS_PER_BUFFER 10
#define LEN ((size_t)64 << 10)

struct side {
	int control; /* a socket to the other side */
	struct link link;
	struct regcache *cache;
};

struct offer {
	uint64_t iova, rkey;
};

static void check(int err, const char *what)
{
	if (!err)
		return;
	fprintf(stderr, "%s: %s\n", what,
		err < 0 ? strerror(-err) : ibv_wc_status_str((enum ibv_wc_status)err));
	exit(1);
}

static void tell(struct side *side, const void *message, size_t len)
{
	check(send(side->control, message, len, MSG_NOSIGNAL) < 0 ? -errno : 0, "send");
}

static void hear(struct side *side, void *message, size_t len)
{
	check(recv(side->control, message, len, MSG_WAITALL) == (ssize_t)len ? 0 : -EPIPE, "recv");
}

static uint8_t pattern(size_t round, size_t at)
{
	return (uint8_t)(round + at % 251);
}

static void target_round(struct side *side, uint8_t *buffer, size_t round)
{
	const struct regcache_region *region;
	struct offer offer;
	char done;

	for (size_t i = 0; i < LEN; i++)
		buffer[i] = pattern(round, i);
	check(regcache_get(side->cache, buffer, LEN, REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE,
			   &region),
	      "regcache_get");

	/* The region may start before the buffer. */
	offer.iova = region->iova + ((uintptr_t)buffer - region->addr);
	offer.rkey = region->rkey;
	tell(side, &offer, sizeof(offer));
	hear(side, &done, sizeof(done));
	regcache_put(side->cache, region); /* not before the peer has finished */

	for (size_t i = 0; i < LEN; i++)
		check((buffer[i] ^ pattern(round, i)) == 0xff ? 0 : -EBADMSG, "bytes written");
}

static void initiator_round(struct side *side, uint8_t *buffer, size_t round)
{
	struct ibv_sge local = { .addr = (uintptr_t)buffer, .length = LEN };
	const struct regcache_region *region;
	struct offer offer;

	hear(side, &offer, sizeof(offer));
	check(regcache_get(side->cache, buffer, LEN, REGCACHE_LOCAL_WRITE, &region),
	      "regcache_get");
	local.lkey = (uint32_t)region->lkey;

	check(link_transfer(&side->link, IBV_WR_RDMA_READ, local, offer.iova, (uint32_t)offer.rkey),
	      "RDMA read");
	for (size_t i = 0; i < LEN; i++) {
		check(buffer[i] == pattern(round, i) ? 0 : -EBADMSG, "bytes read");
		buffer[i] ^= 0xff;
	}
	check(link_transfer(&side->link, IBV_WR_RDMA_WRITE, local, offer.iova,
			    (uint32_t)offer.rkey),
	      "RDMA write");

	regcache_put(side->cache, region); /* not before the completion */
	tell(side, "", 1);
}

static void run(const char *name, int control, void (*play)(struct side *, uint8_t *, size_t))
{
	struct regcache_backend backend = { .size = sizeof(backend) };
	struct regcache_stats stats = { .size = sizeof(stats) };
	struct side side = { .control = control };
	struct link_address peer;

	check(link_open(&side.link), "opening an InfiniBand or RoCE device");
	tell(&side, &side.link.address, sizeof(side.link.address));
	hear(&side, &peer, sizeof(peer));
	check(link_connect(&side.link, &peer), "connecting");

	check(regcache_verbs_backend(side.link.pd, 0, &backend), "regcache_verbs_backend");
	check(regcache_open(&backend, NULL, &side.cache), "regcache_open");

	for (size_t round = 0; round < ROUNDS;) {
		uint8_t *buffer =
			mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		check(buffer == MAP_FAILED ? -errno : 0, "mmap");
		for (int i = 0; i < ROUNDS_PER_BUFFER; i++)
			play(&side, buffer, round++);
		munmap(buffer, LEN); /* the next one will probably have the same address */
	}

	check(regcache_read_stats(side.cache, &stats), "regcache_read_stats");
	printf("%s: %d rounds checked, %" PRIu64 " hits, %" PRIu64 " registrations\n", name, ROUNDS,
	       stats.hits, stats.misses);
	check(regcache_close(side.cache), "regcache_close"); /* before its protection domain goes */
	link_close(&side.link);
}

int main(void)
{
	int control[2], status;
	pid_t child;

	check(socketpair(AF_UNIX, SOCK_STREAM, 0, control) ? -errno : 0, "socketpair");
	child = fork();
	check(child < 0 ? -errno : 0, "fork");
	if (!child) {
		close(control[0]);
		run("target", control[1], target_round);
		return 0;
	}
	close(control[1]);
	run("initiator", control[0], initiator_round);
	return waitpid(child, &status, 0) == child && status == 0 ? 0 : 1;
}
