/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/pool.h"

#include <stdlib.h>

#include "peer/attach.h"

/* A space is a member's number in its high 16 bits, and an export's id below. */
#define MEMBER_SHIFT 48
#define MAX_MEMBERS 65536

struct rgc_peer_pool {
	struct rgc_peer_pool *next;
	struct regcache_config config;
	struct regcache *cache;
	uint32_t members;
	uint64_t taken[MAX_MEMBERS / 64];
};

static int create_pool(const struct regcache_config *config, struct rgc_peer_pool **created)
{
	struct rgc_peer_pool *pool = calloc(1, sizeof(*pool));
	struct regcache_backend backend;
	int err;

	if (!pool)
		return -ENOMEM;
	pool->config = *config;
	/* The addresses are a peer's: what happens at the same ones here does not matter. */
	err = regcache_monitor_open("manual", &pool->config.monitor);
	if (err)
		goto fail;
	rgc_attach_backend(&backend);
	err = regcache_open(&backend, &pool->config, &pool->cache);
	if (err) {
		regcache_monitor_close(pool->config.monitor);
		goto fail;
	}
	*created = pool;
	return 0;

fail:
	free(pool);
	return err;
}

int rgc_peer_pool_join(struct regcache_peer *peer, const struct regcache_peer_config *config)
{
	struct regcache_config wanted = {
		.size = sizeof(wanted),
		.name = "peer",
		.flags = REGCACHE_MERGE,
		.align = config->align ? config->align : (size_t)8 << 20,
		.max_regions = config->max_regions ? config->max_regions : 4096,
		.max_bytes = config->max_bytes ? config->max_bytes : (size_t)1 << 38,
	};
	struct rgc_peer_pool *pool = peer->self->pools;
	uint32_t member = 0;

	while (pool && (pool->members == MAX_MEMBERS || pool->config.align != wanted.align ||
			pool->config.max_regions != wanted.max_regions ||
			pool->config.max_bytes != wanted.max_bytes))
		pool = pool->next;
	if (!pool) {
		int err = create_pool(&wanted, &pool);

		if (err)
			return err;
		pool->next = peer->self->pools;
		peer->self->pools = pool;
	}
	while (pool->taken[member / 64] >> member % 64 & 1)
		member++;
	pool->taken[member / 64] |= UINT64_C(1) << member % 64;
	pool->members++;
	peer->pool = pool;
	peer->cache = pool->cache;
	peer->space = (uint64_t)member << MEMBER_SHIFT;
	return 0;
}

void rgc_peer_pool_leave(struct regcache_peer *peer)
{
	struct rgc_peer_pool *pool = peer->pool, **link = &peer->self->pools;
	uint64_t member = peer->space >> MEMBER_SHIFT;

	pool->taken[member / 64] &= ~(UINT64_C(1) << member % 64);
	if (--pool->members)
		return;
	/* A pool from before a fork is in no list. */
	while (*link && *link != pool)
		link = &(*link)->next;
	if (*link)
		*link = pool->next;
	if (!regcache_close(pool->cache))
		regcache_monitor_close(pool->config.monitor);
	free(pool);
}
