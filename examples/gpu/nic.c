/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#ifdef HAVE_VERBS
#include <infiniband/verbs.h>

#include <regcache/verbs.h>

static struct ibv_context *context;
static struct ibv_pd *pd;

static int open_verbs(struct regcache_backend *backend)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices)
		return -ENODEV;
	context = devices[0] ? ibv_open_device(devices[0]) : NULL;
	ibv_free_device_list(devices);
	pd = context ? ibv_alloc_pd(context) : NULL;
	if (!pd)
		return -ENODEV;
	printf("NIC: %s\n", ibv_get_device_name(context->device));
	/* A miss exports the dmabuf and closes it again, so a get passes only a pointer. */
	return regcache_verbs_backend(pd, REGCACHE_VERBS_EXPORT_DMABUF, backend);
}

void nic_close(void)
{
	if (pd)
		ibv_dealloc_pd(pd);
	if (context)
		ibv_close_device(context);
}
#else
static int open_verbs(struct regcache_backend *backend)
{
	(void)backend;
	return -ENODEV;
}

void nic_close(void)
{
}
#endif

static int make_up_key(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	static atomic_uint last_key;

	(void)ctx, (void)req;
	region->lkey = region->rkey = ++last_key;
	return 0;
}

static int drop_key(void *ctx, struct regcache_region *region)
{
	(void)ctx, (void)region;
	return 0;
}

int nic_open(bool want_verbs, struct regcache_backend *backend)
{
	int err = want_verbs ? open_verbs(backend) : -ENODEV;

	if (err != -ENODEV)
		return err;
	puts("NIC: none, so the keys are made up");
	backend->reg = make_up_key;
	backend->dereg = drop_key;
	return 0;
}
