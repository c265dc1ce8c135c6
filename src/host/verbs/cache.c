// SPDX-License-Identifier: BSD-2-Clause
#include "cache.h"

#include <errno.h>
#include <stdlib.h>

#include <regcache/device.h>

#include "../../backend/verbs/mr.h"
#include "memlock.h"

#define REMOTE_WRITES ((unsigned)(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
#define REMOTE_RIGHTS (REMOTE_WRITES | IBV_ACCESS_REMOTE_READ)
#define KNOWN_FLAGS (REMOTE_RIGHTS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING)

/*
 * The cache matches remote rights exactly. The other flags make up a request's space, so they
 * match exactly too. The usual ones give space 0, whose hits are the quickest.
 */
#define USUAL_FLAGS ((unsigned)IBV_ACCESS_LOCAL_WRITE)
#define SPACE_DMABUF (UINT64_C(1) << 23)
#define SPACE_PAGES_SHIFT 24

_Static_assert(KNOWN_FLAGS < SPACE_DMABUF, "the parts of a space do not overlap");

/* A server may have a domain for each connection. The later ones deregister at their next call. */
#define MOST_REAPERS 8

/* Registered pages are then left out of a child, on any kernel. */
static atomic_bool fork_protected;

REGCACHE_API int ibv_fork_init(void)
{
	int err = rgc_real_fork_init();

	if (!err)
		fork_protected = true;
	return err;
}

static uint32_t rights_of(unsigned flags)
{
	return (flags & IBV_ACCESS_REMOTE_READ ? REGCACHE_REMOTE_READ : 0u) |
	       (flags & IBV_ACCESS_REMOTE_WRITE ? REGCACHE_REMOTE_WRITE : 0u) |
	       (flags & IBV_ACCESS_REMOTE_ATOMIC ? REGCACHE_REMOTE_ATOMIC : 0u) |
	       (flags & IBV_ACCESS_LOCAL_WRITE ? REGCACHE_LOCAL_WRITE : 0u);
}

static int backend_reg(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	struct verbs_pd *domain = ctx;
	const unsigned flags = rgc_ibverbs_access(region->access) |
			       ((unsigned)req->space & IBV_ACCESS_RELAXED_ORDERING);
	struct ibv_mr *mr = NULL;
	uint64_t offset;

	/* An errno left over from before could be one that means "evict". */
	errno = 0;
	if (!(req->flags & REGCACHE_GET_DMABUF))
		mr = rgc_real_reg_mr(domain->pd, (void *)region->addr, region->len, region->iova,
				     flags);
	else if (rgc_ibverbs_dmabuf_offset(req, region, &offset))
		mr = rgc_real_reg_dmabuf_mr(domain->pd, offset, region->len, region->iova, req->fd,
					    flags);
	if (mr) {
		domain->mrs++;
		rgc_host_note(RGC_USAGE_SERVED);
	}
	return rgc_ibverbs_take_mr(mr, region);
}

static int backend_dereg(void *ctx, struct regcache_region *region)
{
	struct verbs_pd *domain = ctx;
	int err = domain->pd ? rgc_real_dereg_mr(region->desc) : 0;

	domain->mrs--;
	return -abs(err);
}

/* A thread that finds another at this passes its registration through, and waits for nothing. */
static __attribute__((cold, noinline)) struct regcache *open_cache(struct verbs_pd *domain)
{
	struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = domain,
		.reg = backend_reg,
		.dereg = backend_dereg,
		.flags = RGC_IBVERBS_BACKEND_FLAGS,
	};
	char name[RGC_HOST_NAME_SIZE];
	/* Byte-exact, so a key reaches only what the program has itself registered so. */
	const struct regcache_config config = {
		.size = sizeof(config), .name = name, .flags = REGCACHE_EXACT_ACCESS, .align = 1
	};
	struct regcache *cache;

	if (atomic_exchange(&domain->opening, true))
		return domain->cache;
	backend.flags |= fork_protected ? REGCACHE_BACKEND_FLUSH_ON_FORK : rgc_host_backend_flags();
	domain->hides_pages = backend.flags & REGCACHE_BACKEND_FLUSH_ON_FORK;
	if (rgc_verbs_each_cache(NULL, NULL) >= MOST_REAPERS)
		backend.flags &= ~(uint32_t)REGCACHE_BACKEND_ANY_THREAD;
	rgc_host_name("ibverbs", domain->pd->context->device->name, name);
	if (regcache_open(&backend, &config, &cache))
		return NULL;
	domain->cache = cache;
	rgc_verbs_share_memlock();
	return cache;
}

static enum verbs_reason read_call(const struct verbs_call *call, struct regcache_request *req)
{
	const unsigned flags = call->access;

	if (flags & IBV_ACCESS_ON_DEMAND)
		return VERBS_ON_DEMAND;
	/* A window would stay bound to the region for its next user. */
	if (flags & IBV_ACCESS_MW_BIND)
		return VERBS_WINDOWS;
	/* The second is an error, which is the device's to report. */
	if (flags & ~KNOWN_FLAGS || (flags & REMOTE_WRITES && !(flags & IBV_ACCESS_LOCAL_WRITE)))
		return VERBS_FLAGS;
	if (!call->is_dmabuf && call->iova != (uintptr_t)call->addr)
		return VERBS_OFFSETS;
	if (!call->iova || !call->length || (call->is_dmabuf && call->fd < 0))
		return VERBS_EMPTY;
	*req = (struct regcache_request){
		.size = sizeof(*req),
		.addr = call->iova,
		.len = call->length,
		.access = rights_of(flags),
		.flags = REGCACHE_GET_FIND,
		.space = ((flags & ~REMOTE_RIGHTS) ^ USUAL_FLAGS) |
			 (call->is_dmabuf ? SPACE_DMABUF : 0),
		.memory = REGCACHE_MEMORY_ANY,
	};
	return VERBS_CACHEABLE;
}

/* Verbs does not say whose memory an address is, and a GPU's is freed with no page change. */
static __attribute__((noinline)) enum verbs_reason miss(struct verbs_pd *domain,
							const struct verbs_call *call,
							struct regcache_request *req,
							const struct regcache_region **region)
{
	uint32_t kind;

	if (regcache_memory_of((const void *)req->addr, &req->memory))
		return VERBS_DEVICE;
	kind = REGCACHE_MEMORY_KIND(req->memory);
	/* Nothing ties an address of the host's to a dmabuf. */
	if (kind ? !rgc_host_watch_device(domain->cache, kind, &domain->monitors[kind])
		 : call->is_dmabuf)
		return VERBS_DEVICE;
	req->flags = 0;
	if (call->is_dmabuf) {
		req->flags = REGCACHE_GET_DMABUF | REGCACHE_GET_KEEP;
		req->fd = call->fd;
		req->fd_offset = (uintptr_t)call->addr;
	}
	return regcache_get_ex(domain->cache, req, region) ? VERBS_FAILED : VERBS_CACHEABLE;
}

/*
 * A child would lack all the pages of a held region, also those that the program has deregistered.
 * A region that covers a request, and has as many pages, has the same ones.
 */
static void match_pages_exactly(struct regcache_request *req)
{
	const uintptr_t page = (uintptr_t)getpagesize();

	req->space |= (req->addr % page + req->len + page - 1) / page << SPACE_PAGES_SHIFT;
}

enum verbs_reason rgc_verbs_get(const struct verbs_call *call, struct regcache **cache,
				const struct regcache_region **region)
{
	struct verbs_pd *domain = rgc_verbs_domain(call->pd);
	struct regcache_request req;
	enum verbs_reason reason;

	if (!domain)
		return VERBS_DOMAIN;
	if (domain->is_libfabrics)
		return VERBS_LIBFABRIC;
	reason = read_call(call, &req);
	if (reason != VERBS_CACHEABLE)
		return reason;
	*cache = domain->cache;
	if (!*cache)
		*cache = open_cache(domain);
	if (!*cache)
		return VERBS_FAILED;
	if (domain->hides_pages && !call->is_dmabuf)
		match_pages_exactly(&req);
	return regcache_get_ex(*cache, &req, region) ? miss(domain, call, &req, region)
						     : VERBS_CACHEABLE;
}
