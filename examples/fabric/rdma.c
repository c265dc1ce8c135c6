/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two processes. In each round the target offers a buffer, and the initiator reads it and then
 * overwrites it. Now and then both replace their pages, without telling the cache.
 *
 *	fabric-rdma [PROVIDER]		tcp (the default), shm, verbs, ...
 */
#include <inttypes.h>
#include <stdio.h>

#include "job.h"
#include "link.h"

#define LEN ((size_t)256 * 1024)
#define ROUNDS 20U
#define ROUNDS_PER_MAPPING 5U

enum {
	TAG_WINDOW,
	TAG_DONE
};

static void target_round(struct link *link, fi_addr_t peer, void *buf, unsigned round)
{
	const uint32_t access = REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE;
	const struct regcache_region *region;
	struct link_window window;

	job_fill(buf, LEN, 2 * round);
	MUST(link_expose(link, buf, LEN, access, &region, &window));
	MUST(link_send(link, peer, TAG_WINDOW, &window, sizeof(window)));
	MUST(link_recv(link, TAG_DONE, NULL, 0));
	regcache_put(link->cache, region);
	job_verify(buf, LEN, 2 * round + 1);
}

static void initiator_round(struct link *link, fi_addr_t peer, void *buf, unsigned round)
{
	struct link_window window;

	MUST(link_recv(link, TAG_WINDOW, &window, sizeof(window)));
	MUST(window.len == LEN ? 0 : -FI_EMSGSIZE);
	MUST(link_read(link, peer, buf, &window));
	job_verify(buf, LEN, 2 * round);
	job_fill(buf, LEN, 2 * round + 1);
	MUST(link_write(link, peer, buf, &window));
	MUST(link_send(link, peer, TAG_DONE, NULL, 0));
}

static int run_rank(struct job *job, const char *provider)
{
	struct regcache_config config = { .size = sizeof(config), .flags = REGCACHE_FI_ENV };
	struct regcache_stats stats = { .size = sizeof(stats) };
	struct link_name mine, names[2];
	struct link link;
	void *buf = NULL;
	fi_addr_t peer;

	MUST(link_open(&link, provider, LINK_MR_MODES, &config));
	MUST(link_name(&link, &mine));
	job_allgather(job, &mine, sizeof(mine), names);
	MUST(link_connect(&link, &names[1 - job->rank], &peer));

	for (unsigned round = 0; round < ROUNDS; round++) {
		if (round % ROUNDS_PER_MAPPING == 0)
			buf = job_map(buf, LEN);
		(job->rank ? initiator_round : target_round)(&link, peer, buf, round);
	}

	MUST(regcache_read_stats(link.cache, &stats));
	printf("%s on %s: %u rounds checked, %" PRIu64 " hits, %" PRIu64 " misses\n",
	       job->rank ? "initiator" : "target", link.info->fabric_attr->prov_name, ROUNDS,
	       stats.hits, stats.misses);
	job_barrier(job);
	MUST(link_close(&link));
	return 0;
}

int main(int argc, char **argv)
{
	return job_main(argc, argv, 2, run_rank);
}
