// SPDX-License-Identifier: BSD-2-Clause
/* The forms of ibv_reg_mr(): each call is served from the cache, or passed through. */
#include "handle.h"
#include "pass.h"

/* The header makes macros of these. */
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

static struct ibv_mr *serve(const struct verbs_call *call)
{
	const struct regcache_region *region;
	enum verbs_reason reason;
	struct regcache *cache;
	struct ibv_mr *mr;

	/* That cache counts on its deregistration to end the key. */
	if (regcache_in_callback())
		return rgc_verbs_pass(call, VERBS_NESTED);
	reason = rgc_verbs_get(call, &cache, &region);
	if (reason != VERBS_CACHEABLE)
		return rgc_verbs_pass(call, reason);
	mr = rgc_verbs_handle(call, cache, region);
	if (mr)
		return mr;
	regcache_put(cache, region);
	return rgc_verbs_pass(call, VERBS_FAILED);
}

static struct ibv_mr *serve_pointer(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				    unsigned access)
{
	return serve(&(struct verbs_call){
		.pd = pd, .addr = addr, .length = length, .iova = iova, .access = access });
}

REGCACHE_API struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return serve_pointer(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

REGCACHE_API struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length,
					    uint64_t iova, int access)
{
	return serve_pointer(pd, addr, length, iova, (unsigned)access);
}

REGCACHE_API struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
					     uint64_t iova, unsigned access)
{
	return serve_pointer(pd, addr, length, iova, access);
}

REGCACHE_API struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					      uint64_t iova, int fd, int access)
{
	return serve(&(struct verbs_call){ .pd = pd,
					   .addr = (void *)(uintptr_t)offset,
					   .length = length,
					   .iova = iova,
					   .access = (unsigned)access,
					   .is_dmabuf = true,
					   .fd = fd });
}

/* Under another name in C, since newer headers declare it with their own struct. */
REGCACHE_API struct ibv_mr *rgc_reg_mr_ex(struct ibv_pd *pd,
					  struct rgc_mr_init_attr *attr) __asm__("ibv_reg_mr_ex");

struct ibv_mr *rgc_reg_mr_ex(struct ibv_pd *pd, struct rgc_mr_init_attr *attr)
{
	struct verbs_call call = {
		.pd = pd, .length = attr->length, .access = (unsigned)attr->access, .attr = attr
	};

	switch (attr->comp_mask) {
	case RGC_REG_MR_MASK_ADDR:
		call.addr = attr->addr;
		call.iova = (uintptr_t)attr->addr;
		break;
	case RGC_REG_MR_MASK_ADDR | RGC_REG_MR_MASK_IOVA:
		call.addr = attr->addr;
		call.iova = attr->iova;
		break;
	case RGC_REG_MR_MASK_FD | RGC_REG_MR_MASK_FD_OFFSET | RGC_REG_MR_MASK_IOVA:
		call.addr = (void *)(uintptr_t)attr->fd_offset;
		call.iova = attr->iova;
		call.is_dmabuf = true;
		call.fd = attr->fd;
		break;
	default:
		return rgc_verbs_pass(&call,
				      regcache_in_callback() ? VERBS_NESTED : VERBS_ATTRIBUTES);
	}
	return serve(&call);
}
