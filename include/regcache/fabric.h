/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric: a backend over any domain, and our monitor for libfabric's own cache. */
#ifndef REGCACHE_FABRIC_H
#define REGCACHE_FABRIC_H

#include <regcache.h>

#ifdef __cplusplus
extern "C" {
#endif

struct fi_info;
struct fid_domain;
struct fid_ep;
struct fid_mr;
struct regcache_fabric_bridge;

/* Since 1.1. regcache_fabric_config.flags */
enum {
	/* On verbs and efa, register device memory as a dmabuf where that can be done. */
	REGCACHE_FABRIC_EXPORT_DMABUF = 1 << 0,
};

struct regcache_fabric_config {
	size_t size;
	struct fid_ep *ep; /* what regions are bound to; needed with FI_MR_ENDPOINT */
	/* Without FI_MR_PROV_KEY: keys go from the first to the last, and then round again. */
	uint64_t first_key;
	uint64_t last_key;  /* 0: the greatest that fits mr_key_size */
	uint64_t reg_flags; /* for fi_mr_regattr(), such as FI_HMEM_DEVICE_ONLY */

	/* Since 1.1 */
	uint64_t flags;
};

/*
 * Fills in `backend`, whose `size` the caller has set. `info` is what opened the domain, and is
 * only read during the call. `config` may be NULL. -ENOTSUP: a mr_mode that it cannot honour.
 *
 * A region's desc is fi_mr_desc(), and its rkey fi_mr_key(). In every mode, a peer reaches the
 * byte at `p` as iova + (p - addr).
 */
REGCACHE_API int regcache_fabric_backend(struct fid_domain *domain, const struct fi_info *info,
					 const struct regcache_fabric_config *config,
					 struct regcache_backend *backend);
/* The registration behind one of that backend's regions. It stays the cache's. */
REGCACHE_API struct fid_mr *regcache_fabric_mr(const struct regcache_region *region);

/*
 * Makes `monitor` (borrowed; NULL: the default one) the monitor of libfabric's own cache, for the
 * domains that are opened afterwards. `flags` may hold REGCACHE_KEEP_SHARED. -EBUSY if libfabric
 * has an imported monitor, or a domain that uses one of its own.
 */
REGCACHE_API int regcache_fabric_bridge_open(struct regcache_monitor *monitor, uint32_t flags,
					     struct regcache_fabric_bridge **bridge);
/* -EBUSY, and still at work, while a domain uses it. */
REGCACHE_API int regcache_fabric_bridge_close(struct regcache_fabric_bridge *bridge);

#ifdef __cplusplus
}
#endif

#endif
