/* SPDX-License-Identifier: BSD-2-Clause */
/* Between regions and MRs, for the backend and the verbs adapter. It calls nothing of libibverbs'.
 */
#ifndef RGC_VERBS_MR_H
#define RGC_VERBS_MR_H

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include <infiniband/verbs.h>
#include <regcache.h>

/* Until Linux 6.2 made it needless, the kernel pinned every MR for writing. */
#define RGC_IBVERBS_BACKEND_FLAGS                                                                  \
	((uint32_t)(REGCACHE_BACKEND_ANY_THREAD | REGCACHE_BACKEND_FOLLOWS_WRITES |                \
		    REGCACHE_BACKEND_VAGUE_ERRORS))

static inline unsigned rgc_ibverbs_access(uint32_t rights)
{
	unsigned flags = 0;

	if (rights & REGCACHE_LOCAL_WRITE)
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (rights & REGCACHE_REMOTE_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	/* Verbs grants these two only together with local write. */
	if (rights & REGCACHE_REMOTE_WRITE)
		flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	if (rights & REGCACHE_REMOTE_ATOMIC)
		flags |= IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE;
	return flags;
}

/* Where the region starts in the request's dmabuf. False, with errno, if it cannot be there. */
static inline bool rgc_ibverbs_dmabuf_offset(const struct regcache_request *req,
					     const struct regcache_region *region, uint64_t *offset)
{
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t widened = req->addr - region->addr;

	if ((req->fd_offset ^ req->addr) % page || req->fd_offset < widened) {
		errno = EINVAL;
		return false;
	}
	*offset = req->fd_offset - widened;
	return true;
}

/* The result of a reg() that got this MR, or NULL and errno. */
static inline int rgc_ibverbs_take_mr(struct ibv_mr *mr, struct regcache_region *region)
{
	if (!mr)
		return errno ? -abs(errno) : -EIO;
	region->lkey = mr->lkey;
	region->rkey = mr->rkey;
	region->desc = mr;
	return 0;
}

#endif
