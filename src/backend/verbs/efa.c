/* SPDX-License-Identifier: BSD-2-Clause */
/* EFA's remote rights depend on the card's generation, and only libefa can tell. */
#include "internal.h"

#include <dlfcn.h>
#include <errno.h>

#include <infiniband/efadv.h>
#include <regcache.h>

#define EFA_VENDOR_ID 0x1d0f
/* Older headers lack the second of these capabilities. */
#define EFA_CAN_READ (1u << 0)
#define EFA_CAN_WRITE (1u << 3)

/* Providers are packaged apart from libibverbs, so we must load without this one. */
#pragma weak efadv_query_device

/* 0 or a positive errno, as efadv_query_device(). */
static int efa_query(struct ibv_context *context, struct efadv_device_attr *attr)
{
	int (*query)(struct ibv_context *, struct efadv_device_attr *, uint32_t);
	void *provider;
	int err;

	if (efadv_query_device)
		return efadv_query_device(context, attr, sizeof(*attr));

	/* If the device is an EFA, libibverbs has loaded its provider. */
	provider = dlopen("libefa.so.1", RTLD_LAZY | RTLD_NOLOAD);
	if (!provider)
		return EOPNOTSUPP;
	*(void **)&query = dlsym(provider, "efadv_query_device");
	err = query ? query(context, attr, sizeof(*attr)) : EOPNOTSUPP;
	dlclose(provider);
	return err;
}

int rgc_efa_limit_rights(struct ibv_context *context, const struct ibv_device_attr *device,
			 uint32_t *rights)
{
	struct efadv_device_attr attr = { 0 };
	uint32_t granted = REGCACHE_LOCAL_WRITE;
	int err = efa_query(context, &attr);

	if (err && err != EOPNOTSUPP)
		return -err;
	/* An EFA that cannot be asked is taken to have no capabilities. */
	if (err && device->vendor_id != EFA_VENDOR_ID)
		return 0;
	if (attr.device_caps & EFA_CAN_READ)
		granted |= REGCACHE_REMOTE_READ;
	if (attr.device_caps & EFA_CAN_WRITE)
		granted |= REGCACHE_REMOTE_WRITE;
	*rights &= granted;
	return 0;
}
