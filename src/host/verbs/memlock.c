// SPDX-License-Identifier: BSD-2-Clause
#include "memlock.h"

#include "../../os/memlock.h"
#include "common.h"

void rgc_verbs_fit_memlock(struct regcache *cache)
{
	struct regcache_limits limits = { .size = sizeof(limits) };
	const size_t lockable = rgc_lockable();

	if (rgc_host_setting_is_set("REGCACHE_MAX_BYTES") || regcache_read_limits(cache, &limits) ||
	    limits.max_bytes <= lockable / 2)
		return;
	limits = (struct regcache_limits){ .size = sizeof(limits), .max_bytes = lockable / 2 };
	regcache_set_limits(cache, &limits);
}
