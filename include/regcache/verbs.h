/* SPDX-License-Identifier: BSD-2-Clause */
/* libibverbs, EFA included, as a backend. Link with libregcache-verbs. */
#ifndef REGCACHE_VERBS_H
#define REGCACHE_VERBS_H

#include <regcache.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ibv_pd;

enum {						  /* flags of regcache_verbs_backend() */
	REGCACHE_VERBS_RELAXED_ORDERING = 1 << 0, /* for every region of this backend */

	/*
	 * Since 1.1. Use on-demand paging for host memory if the device has it, as the backend's
	 * REGCACHE_BACKEND_ON_DEMAND then shows. A key reaches whatever is mapped there later.
	 */
	REGCACHE_VERBS_ON_DEMAND = 1 << 1,
	/* Since 1.1. Register device memory as a dmabuf where that can be done, else by pointer. */
	REGCACHE_VERBS_EXPORT_DMABUF = 1 << 2,
};

/*
 * Fills in `backend`, whose `size` the caller has set, with the rights and limits of the device.
 * A region's desc is its struct ibv_mr. The protection domain must outlive the backend.
 */
REGCACHE_API int regcache_verbs_backend(struct ibv_pd *pd, uint32_t flags,
					struct regcache_backend *backend);

#ifdef __cplusplus
}
#endif

#endif
