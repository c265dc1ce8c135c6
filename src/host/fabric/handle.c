// SPDX-License-Identifier: BSD-2-Clause
/* The fid_mr that the program gets for a cached region. */
#include <errno.h>
#include <stdlib.h>

#include "hook.h"

/* What the program gets. Each has a context of its own, though they may share a region. */
struct handle {
	struct fid_mr fid;
	struct hook_domain *domain;
	const struct regcache_region *region;
	uintptr_t addr;
	uint64_t space;
	bool altered; /* the provider's region is no longer fit for anybody else */
};

static struct handle *handle_of(struct fid *fid)
{
	return container_of(fid, struct handle, fid.fid);
}

static struct fid *handle_real(struct fid *fid)
{
	return &(*rgc_hook_real_mr(handle_of(fid)->region))->fid;
}

static int handle_close(struct fid *fid)
{
	struct handle *handle = handle_of(fid);
	struct hook_domain *domain = handle->domain;
	int ret = 0;

	/* A provider closes its own regions inside its domain's close, after the last flush. */
	if (handle->altered || domain->closing)
		ret = regcache_retire(domain->cache, handle->region);
	else
		regcache_put(domain->cache, handle->region);
	free(handle);
	return ret == -EINPROGRESS ? 0 : ret;
}

/* A call that the hook does not understand has succeeded, and may have changed the region. */
static int handle_alter(struct fid *fid, int ret)
{
	struct handle *handle = handle_of(fid);

	if (ret)
		return ret;
	handle->altered = true;
	regcache_invalidate(handle->domain->cache, handle->space, handle->region->addr,
			    handle->region->len);
	return 0;
}

static int handle_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct fid *real = handle_real(fid);

	return handle_alter(fid, real->ops->bind(real, other, flags));
}

static int handle_control(struct fid *fid, int command, void *arg)
{
	int ret = fi_control(handle_real(fid), command, arg);
	struct handle *handle = handle_of(fid);
	struct fi_mr_raw_attr *raw = arg;

	switch (command) {
	case FI_GET_RAW_MR:
		/* The region may start before the caller's buffer does. */
		if (!ret && *raw->base_addr == handle->region->addr)
			*raw->base_addr = handle->addr;
		return ret;
	case FI_ENABLE:
	case FI_GET_VAL:
		return ret;
	default:
		return handle_alter(fid, ret);
	}
}

static int handle_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	return handle_alter(fid, fi_open_ops(handle_real(fid), name, flags, ops, context));
}

static struct fi_ops handle_ops = {
	.size = sizeof(handle_ops),
	.close = handle_close,
	.bind = handle_bind,
	.control = handle_control,
	.ops_open = handle_ops_open,
};

struct fid_mr *rgc_hook_handle(struct hook_domain *domain, const struct regcache_request *req,
			       const struct regcache_region *region, void *context)
{
	struct handle *handle = malloc(sizeof(*handle));

	if (!handle)
		return NULL;
	*handle = (struct handle){
		.fid.fid = { .fclass = FI_CLASS_MR, .context = context, .ops = &handle_ops },
		.fid.mem_desc = region->desc,
		.fid.key = region->rkey,
		.domain = domain,
		.region = region,
		.addr = req->addr,
		.space = req->space,
	};
	return &handle->fid;
}

struct fid_mr *rgc_hook_unwrap(struct fid_mr *mr)
{
	return mr->fid.ops == &handle_ops ? *rgc_hook_real_mr(handle_of(&mr->fid)->region) : mr;
}
