/* SPDX-License-Identifier: BSD-2-Clause */
#include "mr.h"

#include <errno.h>
#include <sched.h>

int mr_reg(struct domain *domain, const struct mr_attr *attr, const struct regcache_region **mr)
{
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)attr->buf,
		.len = attr->len,
		.access = attr->access,
		.memory = attr->memory,
		.flags = attr->pool ? REGCACHE_GET_KEEP : 0,
	};

	return regcache_get_ex(domain->cache, &req, mr);
}

struct mr_remote mr_remote_of(const struct regcache_region *mr, const void *buf)
{
	return (struct mr_remote){ mr->rkey, mr->iova + ((uintptr_t)buf - mr->addr) };
}

void mr_close(struct domain *domain, const struct regcache_region *mr)
{
	regcache_put(domain->cache, mr);
}

int mr_revoke(struct domain *domain, const struct regcache_region *mr)
{
	int err = regcache_retire(domain->cache, mr);

	/* Only the pin lasts until the other holders have finished: we check keys in software. */
	return err == -EINPROGRESS ? 0 : err;
}

/* A transfer names only an address. Asking a GPU's runtime about it costs more than a hit. */
int mr_for_buffer(struct domain *domain, const void *buf, size_t len, uint32_t access,
		  const struct regcache_region **mr)
{
	const struct regcache_request find = {
		.size = sizeof(find),
		.addr = (uintptr_t)buf,
		.len = len,
		.access = access,
		.memory = REGCACHE_MEMORY_ANY,
		.flags = REGCACHE_GET_FIND,
	};
	int err = regcache_get_ex(domain->cache, &find, mr);

	if (err != -ENOENT)
		return err;
	/* This is the place to ask. Our device memory can be pinned as the host's. */
	pthread_mutex_unlock(&domain->lock);
	err = regcache_get(domain->cache, buf, len, access, mr);
	pthread_mutex_lock(&domain->lock);
	return err;
}

int mr_for_peer(struct domain *domain, struct mr_remote remote, size_t len, uint32_t access,
		const struct regcache_region **mr, uintptr_t *addr)
{
	int err = regcache_get_key(domain->cache, remote.key, remote.iova, len, access, mr);

	/* Another thread is changing pages, and whether the key survives is not yet known. */
	while (err == -EAGAIN) {
		pthread_mutex_unlock(&domain->lock);
		sched_yield();
		pthread_mutex_lock(&domain->lock);
		err = regcache_get_key(domain->cache, remote.key, remote.iova, len, access, mr);
	}
	if (!err)
		*addr = (*mr)->addr + (remote.iova - (*mr)->iova);
	return err;
}
