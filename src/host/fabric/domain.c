// SPDX-License-Identifier: BSD-2-Clause
/* Domains: which of them can be cached, and their lives. */
#include <stdlib.h>

#include "../../backend/fabric/access.h"
#include "../../backend/fabric/provider.h"
#include "hook.h"

/* libfabric 2 warns at any use of these names, yet programs still pass the values. */
#define MODE_BASIC (1 << 0)	 /* FI_MR_BASIC */
#define BIND_REG_MR (1ULL << 59) /* FI_REG_MR */

static enum hook_reason domain_reason(const struct fi_info *info)
{
	const int harmless = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_HMEM | FI_MR_COLLECTIVE;
	const int needed = FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
	int mode = info->domain_attr->mr_mode == MODE_BASIC ? needed : info->domain_attr->mr_mode;

	if (!(mode & FI_MR_PROV_KEY))
		return HOOK_CALLER_KEYS;
	if (!(mode & FI_MR_VIRT_ADDR))
		return HOOK_OFFSETS;
	/* A counter or an endpoint would stay bound to the region for its next user. */
	if (mode & (FI_MR_ENDPOINT | FI_MR_RMA_EVENT) || info->caps & FI_RMA_EVENT)
		return HOOK_BINDING;
	return mode & ~(needed | harmless) ? HOOK_MR_MODE : HOOK_CACHEABLE;
}

static struct hook_domain *domain_of(struct fid *fid)
{
	return container_of(fid->ops, struct hook_domain, fid_ops);
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct hook_domain *domain = domain_of(fid);
	int ret = domain->real_fid_ops->bind(fid, other, flags);

	/* The program will wait for an event after each registration, and a hit posts none. */
	if (!ret && flags & BIND_REG_MR)
		domain->reason = HOOK_ASYNC;
	return ret;
}

/* Needs rgc_hook_lock. */
static void domain_hold(struct hook_domain *domain)
{
	if (domain->opens++)
		return;
	domain->closing = false;
	domain->fid->fid.ops = &domain->fid_ops;
	domain->fid->mr = &domain->mr_ops;
}

static void domain_destroy(struct hook_domain *domain)
{
	/* A provider may let a domain go before its regions, whose handles still lead here. */
	if (!rgc_hook_close_cache(domain))
		return;

	pthread_mutex_lock(&rgc_hook_lock);
	rgc_hook_report_close(domain);
	pthread_mutex_unlock(&rgc_hook_lock);
	pthread_mutex_destroy(&domain->open_lock);
	free(domain);
}

static int domain_close(struct fid *fid)
{
	struct hook_domain *domain = domain_of(fid);
	struct fi_ops *real = domain->real_fid_ops;
	bool last;
	int ret;

	/* The provider may keep the fid for a later opener, so it gets its own tables back. */
	pthread_mutex_lock(&rgc_hook_lock);
	last = !--domain->opens;
	if (last) {
		domain->closing = true;
		fid->ops = real;
		domain->fid->mr = domain->real_mr_ops;
	}
	pthread_mutex_unlock(&rgc_hook_lock);

	/* The cache is only emptied as yet, since the provider may refuse and the domain go on. */
	if (last && domain->cache)
		regcache_flush(domain->cache, REGCACHE_FLUSH_IDLE);
	ret = real->close(fid);
	if (ret) {
		pthread_mutex_lock(&rgc_hook_lock);
		domain_hold(domain);
		pthread_mutex_unlock(&rgc_hook_lock);
	} else if (last) {
		domain_destroy(domain);
	}
	return ret;
}

/* Needs rgc_hook_lock. */
static struct hook_domain *domain_create(struct fid_domain *fid, const struct fi_info *info,
					 const char *provider, uint32_t api_version)
{
	struct hook_domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		return NULL;
	domain->fid = fid;
	domain->real_fid_ops = fid->fid.ops;
	domain->real_mr_ops = fid->mr;
	HOOK_COPY_OPS(&domain->fid_ops, fid->fid.ops, tostr);
	domain->fid_ops.close = domain_close;
	domain->fid_ops.bind = domain_bind;
	domain->mr_ops = rgc_hook_mr_ops;

	domain->api_version = api_version;
	domain->backend_flags = rgc_fabric_backend_flags(provider);
	domain->bypass_flag = rgc_fabric_bypass_flag(provider);
	domain->initiator_access = rgc_fabric_initiator_access(info);
	domain->has_hmem = (info->caps | info->domain_attr->caps) & FI_HMEM;
	domain->keeps_descriptors = rgc_fabric_core_is(provider, "opx");
	domain->reason = domain_reason(info);
	pthread_mutex_init(&domain->open_lock, NULL);
	rgc_host_name(provider, info->domain_attr->name, domain->name);
	rgc_hook_report_open(domain);
	return domain;
}

void rgc_hook_domain(struct fid_domain *fid, const struct fi_info *info, const char *provider,
		     uint32_t api_version)
{
	struct hook_domain *domain;

	if (!fid->mr || !info || !info->domain_attr)
		return;
	rgc_host_note(RGC_USAGE_REACHED);

	pthread_mutex_lock(&rgc_hook_lock);
	if (fid->fid.ops->close == domain_close) {
		/* The provider hands one fid to every opener, and all must suit the cache. */
		domain = domain_of(&fid->fid);
		if (domain->reason == HOOK_CACHEABLE)
			domain->reason = domain_reason(info);
	} else {
		domain = domain_create(fid, info, provider, api_version);
	}
	if (domain)
		domain_hold(domain);
	pthread_mutex_unlock(&rgc_hook_lock);
}
