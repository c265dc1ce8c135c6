/* SPDX-License-Identifier: BSD-2-Clause */
/* What libfabric 1.20 added for dmabufs. The one that runs may be newer than our headers. */
#ifndef RGC_FABRIC_DMABUF_H
#define RGC_FABRIC_DMABUF_H

#include <errno.h>

#include <rdma/fi_domain.h>

#include <regcache.h>

#define RGC_FI_DMABUF_VERSION FI_VERSION(1, 20)
#define RGC_FI_MR_DMABUF (UINT64_C(1) << 40)

/* struct fi_mr_dmabuf. With that flag, fi_mr_attr.mr_iov points at one. */
struct rgc_fi_dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr; /* the address of the dmabuf's first byte */
};

#ifdef FI_MR_DMABUF
_Static_assert(RGC_FI_MR_DMABUF == FI_MR_DMABUF, "the flag is libfabric's");
_Static_assert(offsetof(struct rgc_fi_dmabuf, offset) == offsetof(struct fi_mr_dmabuf, offset) &&
		       offsetof(struct rgc_fi_dmabuf, len) == offsetof(struct fi_mr_dmabuf, len) &&
		       offsetof(struct rgc_fi_dmabuf, base_addr) ==
			       offsetof(struct fi_mr_dmabuf, base_addr) &&
		       offsetof(struct fi_mr_attr, mr_iov) == offsetof(struct fi_mr_attr, dmabuf),
	       "the layout is libfabric's");
#endif

/* For a request with REGCACHE_GET_DMABUF. -EINVAL: the region starts before the dmabuf does. */
static inline int rgc_fi_dmabuf_of(const struct regcache_request *req,
				   const struct regcache_region *region,
				   struct rgc_fi_dmabuf *dmabuf)
{
	const uint64_t widened = req->addr - region->addr;

	if (req->fd_offset < widened)
		return -EINVAL;
	*dmabuf = (struct rgc_fi_dmabuf){
		.fd = req->fd,
		.offset = req->fd_offset - widened,
		.len = region->len,
		.base_addr = (void *)(uintptr_t)(req->addr - req->fd_offset),
	};
	return 0;
}

#endif
