/* SPDX-License-Identifier: BSD-2-Clause */
/* The ibv_mr that the program gets for a cached region. Several may share one. */
#ifndef RGC_HOST_VERBS_HANDLE_H
#define RGC_HOST_VERBS_HANDLE_H

#include "cache.h"

/* It takes over the hold on `region`. NULL: out of memory. */
struct ibv_mr *rgc_verbs_handle(const struct verbs_call *call, struct regcache *cache,
				const struct regcache_region *region);

#endif
