// SPDX-License-Identifier: BSD-2-Clause
/* The forms of ibv_reg_mr(): each call is served from the cache, or passed through. */
#include "reg.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "handle.h"
#include "passed.h"

/* The header makes macros of these. */
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

static const char *const reason_names[VERBS_REASONS] = {
	[VERBS_DOMAIN] = "domain",	   [VERBS_LIBFABRIC] = "libfabric",
	[VERBS_ON_DEMAND] = "on_demand",   [VERBS_WINDOWS] = "windows",
	[VERBS_FLAGS] = "flags",	   [VERBS_OFFSETS] = "offsets",
	[VERBS_EMPTY] = "empty",	   [VERBS_DEVICE] = "device",
	[VERBS_ATTRIBUTES] = "attributes", [VERBS_REREG] = "rereg",
	[VERBS_FAILED] = "failed",
};

_Static_assert(VERBS_REASONS <= RGC_PASSED_REASONS, "each reason has a count");

/* For all domains together, and set once. */
static struct {
	pthread_once_t once;
	struct rgc_passed passed;
	char name[RGC_HOST_NAME_SIZE];
} counts = { .once = PTHREAD_ONCE_INIT };

static void start_counting(void)
{
	rgc_host_name("ibverbs", "all", counts.name);
	rgc_passed_init(&counts.passed, reason_names);
}

__attribute__((destructor)) static void print_counts(void)
{
	rgc_passed_print(&counts.passed, counts.name);
}

static struct ibv_mr *call_real(const struct verbs_call *call)
{
	if (call->attr)
		return rgc_real_reg_mr_ex(call->pd, call->attr);
	if (call->is_dmabuf)
		return rgc_real_reg_dmabuf_mr(call->pd, (uintptr_t)call->addr, call->length,
					      call->iova, call->fd, call->access);
	return rgc_real_reg_mr(call->pd, call->addr, call->length, call->iova, call->access);
}

struct ibv_mr *rgc_verbs_pass(const struct verbs_call *call, enum verbs_reason reason)
{
	struct ibv_mr *mr;
	int err;

	if (reason != VERBS_NESTED) {
		pthread_once(&counts.once, start_counting);
		rgc_passed_count(&counts.passed, reason);
	}
	mr = call_real(call);
	/* A get that failed has already evicted all that could help. */
	if (mr || reason == VERBS_FAILED || (errno != ENOMEM && errno != ENOSPC && errno != EAGAIN))
		return mr;
	err = errno;
	if (rgc_verbs_flush_all())
		return call_real(call);
	errno = err;
	return NULL;
}

static struct ibv_mr *serve(const struct verbs_call *call)
{
	const struct regcache_region *region;
	struct verbs_handle *handle;
	enum verbs_reason reason;
	struct regcache *cache;

	/* That cache counts on its deregistration to end the key. */
	if (regcache_in_callback())
		return rgc_verbs_pass(call, VERBS_NESTED);
	reason = rgc_verbs_get(call, &cache, &region);
	if (reason != VERBS_CACHEABLE)
		return rgc_verbs_pass(call, reason);
	handle = malloc(sizeof(*handle));
	if (!handle) {
		regcache_put(cache, region);
		return rgc_verbs_pass(call, VERBS_FAILED);
	}
	handle->mr = *(const struct ibv_mr *)region->desc;
	handle->mr.addr = call->addr;
	handle->mr.length = call->length;
	handle->type = RGC_VERBS_HANDLE_TYPE;
	handle->access = call->access;
	memset(handle->providers_part, 0, sizeof(handle->providers_part));
	handle->cache = cache;
	handle->region = region;
	handle->own = NULL;
	handle->is_dmabuf = call->is_dmabuf;
	return &handle->mr;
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
