/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SUBJECT_OMPI_H
#define SUBJECT_OMPI_H

#include "bench.h"

#include <opal_config.h>
#include <opal/mca/rcache/rcache.h>

#define RIGHTS                                                                                     \
	(MCA_RCACHE_ACCESS_LOCAL_WRITE | MCA_RCACHE_ACCESS_REMOTE_READ |                           \
	 MCA_RCACHE_ACCESS_REMOTE_WRITE)

struct keyed_region {
	mca_rcache_base_registration_t super;
	uint64_t key;
};

typedef mca_rcache_base_registration_t *handle;

extern mca_rcache_base_module_t *cache;

static inline handle get(void *addr, size_t len)
{
	handle region;
	int status = cache->rcache_register(cache, addr, len, 0, RIGHTS, &region);

	if (unlikely(status != OPAL_SUCCESS))
		fail("rcache_register: status %d", status);
	return region;
}

static inline void put(handle region)
{
	cache->rcache_deregister(cache, region);
}

static inline uint64_t key_of(handle region)
{
	return ((struct keyed_region *)region)->key;
}

#endif
