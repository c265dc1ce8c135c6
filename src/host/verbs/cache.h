/* SPDX-License-Identifier: BSD-2-Clause */
/* A protection domain's cache, whose backend is libibverbs. */
#ifndef RGC_HOST_VERBS_CACHE_H
#define RGC_HOST_VERBS_CACHE_H

#include "domain.h"

/* Why a registration goes to libibverbs untouched. */
enum verbs_reason {
	VERBS_CACHEABLE,
	VERBS_DOMAIN,
	VERBS_LIBFABRIC,
	VERBS_ON_DEMAND,
	VERBS_WINDOWS,
	VERBS_FLAGS,
	VERBS_OFFSETS,
	VERBS_EMPTY,
	VERBS_DEVICE,
	VERBS_ATTRIBUTES,
	VERBS_REREG,
	VERBS_FAILED,
	VERBS_NESTED, /* another cache's miss. It is not counted */
	VERBS_REASONS,
};

/* What any of the forms of ibv_reg_mr() asks for */
struct verbs_call {
	struct ibv_pd *pd;
	void *addr; /* for a dmabuf, the offset in it, as in its struct ibv_mr */
	size_t length;
	uint64_t iova;
	unsigned access;
	bool is_dmabuf;
	int fd;
	struct rgc_mr_init_attr *attr; /* for ibv_reg_mr_ex() */
};

/* VERBS_CACHEABLE: `*region` is held in `*cache`, and its desc is the real MR. */
enum verbs_reason rgc_verbs_get(const struct verbs_call *call, struct regcache **cache,
				const struct regcache_region **region);

#endif
