// SPDX-License-Identifier: BSD-2-Clause
/* A domain's cache, whose backend is the provider. */
#include <errno.h>
#include <sys/mman.h>

#include <regcache/device.h>

#include "request.h"

static int provider_reg(struct hook_domain *domain, const struct regcache_request *req,
			const struct regcache_region *region, struct fid_mr **mr)
{
	struct fid *fid = &domain->fid->fid;
	struct hook_call call;
	int ret = rgc_hook_write_call(domain, req, region, &call);

	if (ret)
		return ret;
	/* Not every provider has regattr(), so it serves only where it must. */
	if (!req->memory)
		return domain->real_mr_ops->reg(fid, call.iov.iov_base, call.iov.iov_len,
						call.padded.attr.access, 0, 0, domain->bypass_flag,
						mr, NULL);
	return domain->real_mr_ops->regattr(fid, &call.padded.attr,
					    call.flags | domain->bypass_flag, mr);
}

static int backend_reg(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	struct hook_domain *domain = ctx;
	struct fid_mr *mr;
	int ret = provider_reg(domain, req, region, &mr);

	if (ret)
		return ret == -FI_ENOKEY ? -ENOSPC : ret;

	*rgc_hook_real_mr(region) = mr;
	region->rkey = fi_mr_key(mr);
	region->desc = fi_mr_desc(mr);
	rgc_host_note(RGC_USAGE_SERVED);
	return 0;
}

static int backend_dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	return fi_close(&(*rgc_hook_real_mr(region))->fid);
}

static struct regcache *open_cache(struct hook_domain *domain)
{
	const struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = domain,
		.reg = backend_reg,
		.dereg = backend_dereg,
		.data_size = sizeof(struct fid_mr *),
		.flags = rgc_host_backend_flags() | domain->backend_flags,
	};
	const struct regcache_config config = { .size = sizeof(config), .name = domain->name };
	struct regcache *cache;

	pthread_mutex_lock(&domain->open_lock);
	cache = domain->cache;
	if (!cache && !domain->open_failed) {
		domain->open_failed = regcache_open(&backend, &config, &cache) != 0;
		domain->cache = cache;
	}
	pthread_mutex_unlock(&domain->open_lock);
	return cache;
}

/*
 * The runtime, not the program, says which device an address is in, if any: a dmabuf's address may
 * be made up. A hit need not ask, since the monitor has just found the region's memory to be there.
 */
static enum hook_reason get_in_device(struct hook_domain *domain, struct regcache *cache,
				      struct regcache_request *req,
				      const struct regcache_region **region)
{
	const enum hook_reason unkept = req->flags & REGCACHE_GET_DMABUF ? HOOK_FLAGS : HOOK_DEVICE;
	const uint32_t kind = req->memory;
	struct regcache_request find = *req;

	find.flags = REGCACHE_GET_FIND;
	find.memory = REGCACHE_MEMORY_ANY;
	if (!regcache_get_ex(cache, &find, region))
		return HOOK_CACHEABLE;
	if (regcache_memory_of((const void *)req->addr, &req->memory) ||
	    REGCACHE_MEMORY_KIND(req->memory) != kind ||
	    !rgc_host_watch_device(cache, kind, &domain->monitors[kind]))
		return unkept;
	return regcache_get_ex(cache, req, region) ? HOOK_FAILED : HOOK_CACHEABLE;
}

enum hook_reason rgc_hook_get(struct hook_domain *domain, struct regcache_request *req,
			      const struct regcache_region **region)
{
	struct regcache *cache = domain->cache;

	if (!cache)
		cache = open_cache(domain);
	if (!cache)
		return HOOK_FAILED;
	if (req->memory)
		return get_in_device(domain, cache, req, region);
	return regcache_get_ex(cache, req, region) ? HOOK_FAILED : HOOK_CACHEABLE;
}

bool rgc_hook_close_cache(struct hook_domain *domain)
{
	if (domain->cache && regcache_close(domain->cache))
		return false;
	for (size_t kind = 0; kind < RGC_HOST_KINDS; kind++)
		if (domain->monitors[kind])
			regcache_monitor_close(domain->monitors[kind]);
	return true;
}

/* The cache evicts for this only if the device is full, and its room is free again on return. */
static bool register_scratch(struct regcache *cache)
{
	void *scratch = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)scratch,
		.len = 1,
		.flags = REGCACHE_GET_PRIVATE,
	};
	const struct regcache_region *region;
	int ret;

	if (scratch == MAP_FAILED)
		return false;
	ret = regcache_get_ex(cache, &req, &region);
	if (!ret)
		regcache_put(cache, region);
	munmap(scratch, 1);
	return !ret;
}

bool rgc_hook_made_room(struct hook_domain *domain, int ret, bool *tested)
{
	if (!domain->cache)
		return false;
	if (ret == -FI_EINVAL && !*tested && !regcache_in_callback()) {
		*tested = true;
		return register_scratch(domain->cache);
	}
	return (ret == -FI_ENOMEM || ret == -FI_ENOSPC || ret == -FI_EAGAIN) &&
	       regcache_flush(domain->cache, REGCACHE_FLUSH_IDLE) > 0;
}

/* By private gets, since the cache knows how to tell a full BAR from a bad pointer. */
bool rgc_hook_made_room_in_bar(struct hook_domain *domain, const struct regcache_request *reqs,
			       size_t count)
{
	const struct regcache_region *regions[HOOK_BAR_RANGES];
	size_t held = 0;

	if (!domain->cache || regcache_in_callback())
		return false;
	while (held < count && !regcache_get_ex(domain->cache, &reqs[held], &regions[held]))
		held++;
	for (size_t i = 0; i < held; i++)
		regcache_put(domain->cache, regions[i]);
	return held && held == count;
}
