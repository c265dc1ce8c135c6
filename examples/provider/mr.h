/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions. The cache's regions serve as they are: it counts references and finds keys. */
#ifndef MR_H
#define MR_H

#include <stdbool.h>

#include "domain.h"

struct mr_attr {
	const void *buf;
	size_t len;
	uint32_t access;
	uint32_t memory; /* 0 for the host's, or REGCACHE_MEMORY() */
	bool pool;	 /* a shared or file mapping that nobody will truncate */
};

/* What a peer needs to reach a buffer. */
struct mr_remote {
	uint64_t key, iova;
};

/* For the application, which does not have the domain's lock. */
int mr_reg(struct domain *domain, const struct mr_attr *attr, const struct regcache_region **mr);
struct mr_remote mr_remote_of(const struct regcache_region *mr, const void *buf);
/* The key works for as long as the region stays cached. Also for the data path. */
void mr_close(struct domain *domain, const struct regcache_region *mr);
/* A close after which peers are refused, even if others still hold the region. */
int mr_revoke(struct domain *domain, const struct regcache_region *mr);

/* For the data path, with the lock. Both may drop it for a while. */
int mr_for_buffer(struct domain *domain, const void *buf, size_t len, uint32_t access,
		  const struct regcache_region **mr);
int mr_for_peer(struct domain *domain, struct mr_remote remote, size_t len, uint32_t access,
		const struct regcache_region **mr, uintptr_t *addr);

#endif
