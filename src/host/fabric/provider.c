// SPDX-License-Identifier: BSD-2-Clause
/* The entry point, and the fabrics, which are hooked only to see their domains being opened. */
#include <stdlib.h>

#include <rdma/providers/fi_prov.h>

#include "hook.h"

struct hook_fabric {
	struct fi_ops fid_ops;
	struct fi_ops_fabric ops;
	struct fi_ops *real_fid_ops;
	struct fi_ops_fabric *real_ops;
	const char *provider;
	unsigned int opens; /* under rgc_hook_lock: some providers hand one fid to every opener */
};

static struct hook_fabric *fabric_of(struct fid_fabric *fid)
{
	return container_of(fid->ops, struct hook_fabric, ops);
}

static int fabric_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
			 void *context)
{
	struct hook_fabric *fabric = fabric_of(fid);
	int ret = fabric->real_ops->domain(fid, info, domain, context);

	if (!ret)
		rgc_hook_domain(*domain, info, fabric->provider, fid->api_version);
	return ret;
}

static int fabric_domain2(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
			  uint64_t flags, void *context)
{
	struct hook_fabric *fabric = fabric_of(fid);
	int ret = fabric->real_ops->domain2(fid, info, domain, flags, context);

	/* A peer domain is a provider's private affair, with a protocol of its own. */
	if (!ret && !(flags & FI_PEER))
		rgc_hook_domain(*domain, info, fabric->provider, fid->api_version);
	return ret;
}

/* Needs rgc_hook_lock. */
static void fabric_hold(struct hook_fabric *fabric, struct fid_fabric *fid)
{
	if (fabric->opens++)
		return;
	fid->fid.ops = &fabric->fid_ops;
	fid->ops = &fabric->ops;
}

static int fabric_close(struct fid *base)
{
	struct fid_fabric *fid = container_of(base, struct fid_fabric, fid);
	struct hook_fabric *fabric = fabric_of(fid);
	struct fi_ops *real = fabric->real_fid_ops;
	bool last;
	int ret;

	/* The provider may keep the fid for a later opener, so it gets its own tables back. */
	pthread_mutex_lock(&rgc_hook_lock);
	last = !--fabric->opens;
	if (last) {
		fid->fid.ops = real;
		fid->ops = fabric->real_ops;
	}
	pthread_mutex_unlock(&rgc_hook_lock);

	ret = real->close(base);
	if (ret) {
		pthread_mutex_lock(&rgc_hook_lock);
		fabric_hold(fabric, fid);
		pthread_mutex_unlock(&rgc_hook_lock);
	} else if (last) {
		free(fabric);
	}
	return ret;
}

static struct hook_fabric *fabric_create(struct fid_fabric *fid, const char *provider)
{
	struct hook_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return NULL;
	fabric->provider = provider;
	fabric->real_fid_ops = fid->fid.ops;
	fabric->real_ops = fid->ops;
	HOOK_COPY_OPS(&fabric->fid_ops, fid->fid.ops, tostr);
	HOOK_COPY_OPS(&fabric->ops, fid->ops, domain2);
	fabric->fid_ops.close = fabric_close;
	fabric->ops.domain = fabric_domain;
	if (fabric->ops.domain2)
		fabric->ops.domain2 = fabric_domain2;
	return fabric;
}

/* libfabric gives a hook the provider's fabric in `attr`, and the provider itself as `context`. */
static int hook_install(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	const struct fi_provider *provider = context;
	struct fid_fabric *fid = attr->fabric;
	struct hook_fabric *fabric;

	pthread_mutex_lock(&rgc_hook_lock);
	if (fid->ops->domain == fabric_domain)
		fabric = fabric_of(fid);
	else
		fabric = fabric_create(fid, provider->name);
	if (fabric)
		fabric_hold(fabric, fid);
	pthread_mutex_unlock(&rgc_hook_lock);

	*out = fid;
	return fabric ? 0 : -FI_ENOMEM;
}

REGCACHE_API struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	/* Having no getinfo is what makes a provider a hook. */
	static struct fi_provider provider = {
		.version = FI_VERSION(1, 0),
		.fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
		.name = "ofi_hook_regcache",
		.fabric = hook_install,
		.cleanup = rgc_hook_report_exit,
	};

	return &provider;
}
