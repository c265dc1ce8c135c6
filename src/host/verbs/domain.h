/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The protection domains that were allocated through the adapter. A program that finds libibverbs'
 * functions with dlvsym() allocates its own past it, and would deallocate them past it too.
 */
#ifndef RGC_HOST_VERBS_DOMAIN_H
#define RGC_HOST_VERBS_DOMAIN_H

#include "common.h"
#include "real.h"

#define RGC_VERBS_DOMAINS 256

struct verbs_pd {
	struct ibv_pd *_Atomic pd; /* NULL: it has ended, and its MRs with it */
	struct ibv_context *_Atomic context;
	bool is_libfabrics;
	/* Opened at the first cacheable registration: many domains never make one. */
	struct regcache *_Atomic cache;
	atomic_bool opening; /* stays set if that fails */
	struct regcache_monitor *_Atomic monitors[RGC_HOST_KINDS];
	bool hides_pages;     /* from a forked child. Set before `cache` */
	atomic_long mrs;      /* that the cache has registered, and not yet deregistered */
	atomic_uint visitors; /* threads that use the cache for another domain's sake */
};

/* NULL for any other domain. */
struct verbs_pd *rgc_verbs_domain(const struct ibv_pd *pd);
/* Returns the sum of what `visit` does. With NULL it counts them. */
size_t rgc_verbs_each_cache(size_t (*visit)(struct regcache *cache, void *arg), void *arg);
/* Deregisters the idle regions of every domain. False if there were none. */
bool rgc_verbs_flush_all(void);

#endif
