/* SPDX-License-Identifier: BSD-2-Clause */
/* A backend of one's own. Put your device's calls where this one prints. */
#include <stdatomic.h>
#include <stdio.h>

#include <regcache.h>

static int device_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	atomic_uint *last_key = ctx; /* atomic: any number of threads may be in here */

	/* Register what the region says, which may be more than the request did. */
	region->lkey = region->rkey = ++*last_key;
	printf("registered %zu bytes for a request of %zu\n", region->len, req->len);
	return 0; /* or a negative errno; -ENOSPC makes the cache evict and call again */
}

static int device_dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	printf("deregistered key %u\n", (unsigned)region->rkey);
	return 0;
}

int main(void)
{
	static char buffer[10000];
	atomic_uint last_key = 0;
	struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = &last_key,
		.reg = device_reg,
		.dereg = device_dereg,
	};
	const struct regcache_region *region;
	struct regcache *cache;

	if (regcache_open(&backend, NULL, &cache))
		return 1;
	for (int i = 0; i < 3; i++) {
		if (regcache_get(cache, buffer, sizeof(buffer), REGCACHE_REMOTE_READ, &region))
			return 1;
		printf("transfer %d uses key %u\n", i, (unsigned)region->rkey);
		regcache_put(cache, region);
	}
	return regcache_close(cache) ? 1 : 0;
}
