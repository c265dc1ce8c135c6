// SPDX-License-Identifier: BSD-2-Clause
#include "memlock.h"

#include "../../os/memlock.h"
#include "domain.h"

/* A default limit is only ever lowered. */
static size_t lower_limits(struct regcache *cache, void *arg)
{
	struct regcache_limits now = { .size = sizeof(now) };
	struct regcache_limits share = *(const struct regcache_limits *)arg;

	regcache_read_limits(cache, &now);
	share.max_bytes = share.max_bytes < now.max_bytes ? share.max_bytes : 0;
	share.max_regions = share.max_regions < now.max_regions ? share.max_regions : 0;
	regcache_set_limits(cache, &share);
	return 0;
}

void rgc_verbs_share_memlock(void)
{
	const size_t lockable = rgc_lockable(), caches = rgc_verbs_each_cache(NULL, NULL);
	struct regcache_limits share = { .size = sizeof(share) };
	size_t quarter;

	if (lockable == SIZE_MAX || !caches)
		return;
	quarter = lockable / 2 / caches / 4;
	/* The kernel charges whole pages, which is up to two more for each region. */
	if (!rgc_host_setting_is_set("REGCACHE_MAX_BYTES"))
		share.max_bytes = 3 * quarter + 1;
	if (!rgc_host_setting_is_set("REGCACHE_MAX_REGIONS"))
		share.max_regions = quarter / 2 / (size_t)getpagesize() + 1;
	rgc_verbs_each_cache(lower_limits, &share);
}
