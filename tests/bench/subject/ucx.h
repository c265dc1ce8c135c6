/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SUBJECT_UCX_H
#define SUBJECT_UCX_H

#include "bench.h"

#include <ucs/memory/rcache.h>

#define ALIGNMENT 4096

struct keyed_region {
	ucs_rcache_region_t super;
	uint64_t key;
};

typedef ucs_rcache_region_t *handle;

extern ucs_rcache_t *cache;

static inline handle get(void *addr, size_t len)
{
	handle region;
#ifdef UCX_ALIGNS_IN_OPEN
	int status = ucs_rcache_get(cache, addr, len, PROT_READ | PROT_WRITE, NULL, &region);
#else
	int status =
		ucs_rcache_get(cache, addr, len, ALIGNMENT, PROT_READ | PROT_WRITE, NULL, &region);
#endif

	if (unlikely(status != UCS_OK))
		fail("ucs_rcache_get: status %d", status);
	return region;
}

static inline void put(handle region)
{
	ucs_rcache_region_put(cache, region);
}

static inline uint64_t key_of(handle region)
{
	return ((struct keyed_region *)region)->key;
}

#endif
