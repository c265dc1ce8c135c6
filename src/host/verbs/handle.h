/* SPDX-License-Identifier: BSD-2-Clause */
/* The ibv_mr that the program gets for a cached region. Several may share one. */
#ifndef RGC_HOST_VERBS_HANDLE_H
#define RGC_HOST_VERBS_HANDLE_H

#include "cache.h"

/*
 * It starts as libibverbs' private struct verbs_mr does, which every MR is. No real one has our
 * `type`, and libibverbs neither reregisters such an MR nor undoes its fork protection.
 */
struct verbs_handle {
	struct ibv_mr mr;
	uint32_t type;
	unsigned access;
	uint64_t providers_part[4]; /* zero, for a provider that looks at its own fields */

	struct regcache *cache;
	const struct regcache_region *region;
	struct ibv_mr *own; /* instead of the region, once it has been reregistered */
	bool is_dmabuf;
};

#define RGC_VERBS_HANDLE_TYPE UINT32_C(0x72676368)

/* NULL if the MR is libibverbs'. */
static inline struct verbs_handle *rgc_verbs_handle_of(struct ibv_mr *mr)
{
	struct verbs_handle *handle = container_of(mr, struct verbs_handle, mr);

	return handle->type == RGC_VERBS_HANDLE_TYPE ? handle : NULL;
}

#endif
