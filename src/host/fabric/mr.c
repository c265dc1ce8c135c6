// SPDX-License-Identifier: BSD-2-Clause
/* The fi_mr_* calls of a hooked domain: each is served from the cache, or passed through. */
#include "request.h"

/* HOOK_CACHEABLE: `*mr` is set. Otherwise the provider gets the call, and any error is its own. */
static enum hook_reason get_handle(struct hook_domain *domain, const struct fi_mr_attr *attr,
				   const struct attr_tail *tail, uint64_t flags, struct fid_mr **mr)
{
	enum hook_reason reason = domain->reason;
	const struct regcache_region *region;
	struct regcache_request req;
	struct fid_mr *handle;

	if (reason == HOOK_CACHEABLE)
		reason = rgc_hook_read_request(domain, attr, tail, flags, &req);
	if (reason == HOOK_CACHEABLE)
		reason = rgc_hook_get(domain, &req, &region);
	if (reason != HOOK_CACHEABLE)
		return reason;
	handle = rgc_hook_handle(domain, &req, region, attr->context);
	if (!handle) {
		regcache_put(domain->cache, region);
		return HOOK_FAILED;
	}
	*mr = handle;
	return HOOK_CACHEABLE;
}

static enum hook_reason serve(struct hook_domain *domain, const struct fi_mr_attr *attr,
			      const struct attr_tail *tail, uint64_t flags, struct fid_mr **mr)
{
	enum hook_reason reason;

	/* A layered provider's miss needs a key of its own too: rxm files its regions by key. */
	if (regcache_in_callback() && domain->reason == HOOK_CACHEABLE)
		return HOOK_NESTED;
	reason = get_handle(domain, attr, tail, flags, mr);
	if (reason != HOOK_CACHEABLE)
		rgc_passed_count(&domain->passed, reason);
	return reason;
}

static struct hook_domain *domain_of(struct fid *fid)
{
	return container_of(container_of(fid, struct fid_domain, fid)->mr, struct hook_domain,
			    mr_ops);
}

static bool serve_iovs(struct hook_domain *domain, const struct iovec *iov, size_t count,
		       uint64_t access, uint64_t offset, uint64_t flags, struct fid_mr **mr,
		       void *context)
{
	const struct fi_mr_attr attr = {
		.mr_iov = iov,
		.iov_count = count,
		.access = access,
		.offset = offset,
		.context = context,
	};

	return serve(domain, &attr, &(struct attr_tail){ 0 }, flags, mr) == HOOK_CACHEABLE;
}

static int hook_reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
		    uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	const struct iovec iov = { .iov_base = (void *)buf, .iov_len = len };
	struct hook_domain *domain = domain_of(fid);
	bool tested = false;
	int ret;

	if (serve_iovs(domain, &iov, 1, access, offset, flags, mr, context))
		return 0;
	flags |= domain->bypass_flag;
	do
		ret = domain->real_mr_ops->reg(fid, buf, len, access, offset, key, flags, mr,
					       context);
	while (rgc_hook_made_room(domain, ret, &tested));
	return ret;
}

static int hook_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		     uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
		     void *context)
{
	struct hook_domain *domain = domain_of(fid);
	bool tested = false;
	int ret;

	if (serve_iovs(domain, iov, count, access, offset, flags, mr, context))
		return 0;
	flags |= domain->bypass_flag;
	do
		ret = domain->real_mr_ops->regv(fid, iov, count, access, offset, key, flags, mr,
						context);
	while (rgc_hook_made_room(domain, ret, &tested));
	return ret;
}

static bool made_room_in_bar(struct hook_domain *domain, const struct fi_mr_attr *attr,
			     uint64_t flags)
{
	struct regcache_request reqs[HOOK_BAR_RANGES];

	return rgc_hook_made_room_in_bar(domain, reqs,
					 rgc_hook_read_bar_ranges(domain, attr, flags, reqs));
}

static int hook_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			struct fid_mr **mr)
{
	struct hook_domain *domain = domain_of(fid);
	enum hook_reason reason;
	union padded_attr copy;
	struct attr_tail tail;
	bool tested = false;
	int ret;

	if (!attr)
		return domain->real_mr_ops->regattr(fid, attr, flags, mr);
	tail = rgc_hook_read_tail(domain, attr);
	reason = serve(domain, attr, &tail, flags, mr);
	if (reason == HOOK_CACHEABLE)
		return 0;

	flags |= domain->bypass_flag;
	/* The provider would take a handle for one of its own regions. */
	if (tail.base_mr && rgc_hook_unwrap(tail.base_mr) != tail.base_mr) {
		tail.base_mr = rgc_hook_unwrap(tail.base_mr);
		memset(&copy, 0, sizeof(copy));
		memcpy(copy.bytes, attr, ATTR_TAIL_OFFSET);
		memcpy(copy.bytes + ATTR_TAIL_OFFSET, &tail, sizeof(tail));
		attr = &copy.attr;
	}
	do
		ret = domain->real_mr_ops->regattr(fid, attr, flags, mr);
	while (rgc_hook_made_room(domain, ret, &tested));
	/* After a failed get, the cache has already evicted all that could help a BAR. */
	if (ret == -EFAULT && reason != HOOK_FAILED && made_room_in_bar(domain, attr, flags))
		ret = domain->real_mr_ops->regattr(fid, attr, flags, mr);
	return ret;
}

const struct fi_ops_mr rgc_hook_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = hook_reg,
	.regv = hook_regv,
	.regattr = hook_regattr,
};
