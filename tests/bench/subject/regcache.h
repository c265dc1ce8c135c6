/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SUBJECT_REGCACHE_H
#define SUBJECT_REGCACHE_H

#include "bench.h"

#include <regcache.h>

#define RIGHTS (REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE)

typedef const struct regcache_region *handle;

extern struct regcache *cache;

/* In place of open_subject(). A region's rkey is then its thread's count of registrations. */
void open_with_distinct_keys(void);

static inline handle get(void *addr, size_t len)
{
	handle region;
	int err = regcache_get(cache, addr, len, RIGHTS, &region);

	if (unlikely(err))
		fail("regcache_get: error %d", err);
	return region;
}

static inline void put(handle region)
{
	regcache_put(cache, region);
}

static inline uint64_t key_of(handle region)
{
	return region->lkey;
}

#endif
