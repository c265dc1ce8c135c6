/* SPDX-License-Identifier: BSD-2-Clause */
/* Regions as memory regions of a protection domain. */
#include <stdlib.h>

#include <regcache/verbs.h>

#include "backend/describe.h"
#include "backend/export.h"
#include "internal.h"
#include "mr.h"

#define VERBS_FLAGS                                                                                \
	((uint32_t)(REGCACHE_VERBS_RELAXED_ORDERING | REGCACHE_VERBS_ON_DEMAND |                   \
		    REGCACHE_VERBS_EXPORT_DMABUF))

struct verbs_domain {
	struct ibv_pd *pd;
	unsigned ordering; /* access flags of every registration */
	unsigned paging;   /* and those that are added for host memory */
	struct rgc_exports exports;
};

static struct ibv_mr *reg_dmabuf(struct ibv_pd *pd, const struct regcache_request *req,
				 const struct regcache_region *region, unsigned flags)
{
	uint64_t offset;

	if (!rgc_ibverbs_dmabuf_offset(req, region, &offset))
		return NULL;
	return ibv_reg_dmabuf_mr(pd, offset, region->len, region->iova, req->fd, (int)flags);
}

static int verbs_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	const struct verbs_domain *domain = ctx;
	unsigned flags = rgc_ibverbs_access(region->access) | domain->ordering;
	void *addr = (void *)region->addr;
	struct ibv_mr *mr;

	/* An errno left over from before could be one that means "evict". */
	errno = 0;
	if (req->flags & REGCACHE_GET_DMABUF)
		mr = reg_dmabuf(domain->pd, req, region, flags);
	else if (REGCACHE_MEMORY_KIND(req->memory) != REGCACHE_MEMORY_HOST)
		mr = ibv_reg_mr(domain->pd, addr, region->len, flags);
	else /* Never pinned instead: the cache may be watching nothing. */
		mr = ibv_reg_mr(domain->pd, addr, region->len, flags | domain->paging);
	return rgc_ibverbs_take_mr(mr, region);
}

static int verbs_reg_exporting(void *ctx, const struct regcache_request *req,
			       struct regcache_region *region)
{
	struct verbs_domain *domain = ctx;

	if (!rgc_is_exportable(req))
		return verbs_reg(domain, req, region);
	return rgc_reg_exporting(&domain->exports, verbs_reg, domain, req, region);
}

static int verbs_dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	return -abs(ibv_dereg_mr(region->desc));
}

static int read_device(struct ibv_context *context, struct regcache_backend *backend)
{
	struct ibv_device_attr device;
	int err = ibv_query_device(context, &device);

	if (err)
		return -abs(err);
	backend->max_regions = device.max_mr > 0 ? (size_t)device.max_mr : 0;
	backend->max_len = device.max_mr_size < SIZE_MAX ? (size_t)device.max_mr_size : 0;
	backend->access = REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE;
	if (device.atomic_cap != IBV_ATOMIC_NONE)
		backend->access |= REGCACHE_REMOTE_ATOMIC;
	return rgc_efa_limit_rights(context, &device, &backend->access);
}

/*
 * It is all or nothing. An operation that cannot take a page fault breaks its queue pair, also
 * where the region is only its local buffer, so no choice of rights would keep one away.
 */
static int try_on_demand(struct ibv_context *context, struct regcache_backend *backend)
{
	uint32_t needed = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_READ |
			  IBV_ODP_SUPPORT_WRITE;
	struct ibv_device_attr_ex device = { 0 };
	int err = ibv_query_device_ex(context, NULL, &device);

	if (err)
		return -abs(err);
	if (backend->access & REGCACHE_REMOTE_ATOMIC)
		needed |= IBV_ODP_SUPPORT_ATOMIC;
	if (device.orig_attr.max_srq)
		needed |= IBV_ODP_SUPPORT_SRQ_RECV;
	if (device.odp_caps.general_caps & IBV_ODP_SUPPORT &&
	    !(needed & ~device.odp_caps.per_transport_caps.rc_odp_caps))
		backend->flags |= REGCACHE_BACKEND_ON_DEMAND;
	return 0;
}

int regcache_verbs_backend(struct ibv_pd *pd, uint32_t flags, struct regcache_backend *backend)
{
	struct regcache_backend ours = {
		.reg = flags & REGCACHE_VERBS_EXPORT_DMABUF ? verbs_reg_exporting : verbs_reg,
		.dereg = verbs_dereg,
		.close = free,
		.flags = RGC_IBVERBS_BACKEND_FLAGS,
	};
	struct verbs_domain *domain;
	int err;

	if (rgc_backend_check(backend) || !pd || flags & ~VERBS_FLAGS)
		return -EINVAL;
	err = read_device(pd->context, &ours);
	if (!err && flags & REGCACHE_VERBS_ON_DEMAND)
		err = try_on_demand(pd->context, &ours);
	if (err)
		return err;
	/* Also with on-demand paging, since other kinds of memory are still pinned. */
	if (!rgc_verbs_fork_is_harmless())
		ours.flags |= REGCACHE_BACKEND_FLUSH_ON_FORK;

	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -ENOMEM;
	domain->pd = pd;
	domain->ordering =
		flags & REGCACHE_VERBS_RELAXED_ORDERING ? IBV_ACCESS_RELAXED_ORDERING : 0;
	domain->paging = ours.flags & REGCACHE_BACKEND_ON_DEMAND ? IBV_ACCESS_ON_DEMAND : 0;
	ours.ctx = domain;
	rgc_backend_describe(backend, &ours);
	return 0;
}
