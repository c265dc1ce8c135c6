/* SPDX-License-Identifier: BSD-2-Clause */
/* A program's registration as a request to the cache, and back. */
#ifndef RGC_HOST_FABRIC_REQUEST_H
#define RGC_HOST_FABRIC_REQUEST_H

#include "../../backend/fabric/dmabuf.h"
#include "../../backend/fabric/padded_attr.h"
#include "hook.h"

/* The members that struct fi_mr_attr has gained since 1.17, whichever headers we have. */
struct attr_tail {
	void *hmem_data;  /* 1.19 */
	size_t page_size; /* 1.22 */
	struct fid_mr *base_mr;
	size_t sub_mr_cnt; /* these two: 2.0 */
};

#define ATTR_TAIL_OFFSET (offsetof(struct fi_mr_attr, device) + sizeof(uint64_t))

/* What a provider is called with. */
struct hook_call {
	union padded_attr padded;
	uint64_t flags;
	union { /* what `padded` points at */
		struct iovec iov;
		struct rgc_fi_dmabuf dmabuf;
	};
};

struct attr_tail rgc_hook_read_tail(const struct hook_domain *domain,
				    const struct fi_mr_attr *attr);
/* Fills in `req` unless there is a reason against it. Its `memory` is a kind, with no device. */
enum hook_reason rgc_hook_read_request(const struct hook_domain *domain,
				       const struct fi_mr_attr *attr, const struct attr_tail *tail,
				       uint64_t flags, struct regcache_request *req);
int rgc_hook_write_call(const struct hook_domain *domain, const struct regcache_request *req,
			const struct regcache_region *region, struct hook_call *call);

/* Fills in a private request for each of a call's first ranges in a device. Returns how many. */
size_t rgc_hook_read_bar_ranges(const struct hook_domain *domain, const struct fi_mr_attr *attr,
				uint64_t flags, struct regcache_request reqs[HOOK_BAR_RANGES]);

#endif
