/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/misuse.h"

#include "core/invalidate.h"

static void report(struct regcache *cache, const struct rgc_entry *entry, const char *call,
		   const char *problem)
{
	cache->misuses++;
	rgc_log(&cache->config.log, REGCACHE_LOG_ERROR, "%s() of %zu bytes at %#lx is ignored: %s",
		call, RGC_READ_ONCE(&entry->region.len),
		(unsigned long)RGC_READ_ONCE(&entry->region.addr), problem);
}

void rgc_report_foreign(struct regcache *cache, const struct rgc_entry *entry, const char *call)
{
	report(cache, entry, call, "the region is not this cache's");
	RGC_ASSERT(rgc_entry_pool_owns(&cache->pool, entry));
}

bool rgc_confirm_held(struct regcache *cache, struct rgc_entry *entry, const char *call)
{
	bool somebody_holds_it;

	rgc_cache_lock(cache);
	somebody_holds_it = rgc_is_held(&cache->holds, entry);
	rgc_cache_unlock(cache);
	if (!somebody_holds_it)
		report(cache, entry, call, "nobody holds the region, so it was put once too often");
	RGC_ASSERT(somebody_holds_it);
	return somebody_holds_it;
}

void rgc_report_overdrawn(struct regcache *cache)
{
	uint64_t extra_puts =
		cache->holds.overdrawn ? atomic_exchange(&cache->holds.overdrawn, 0) : 0;

	if (!extra_puts)
		return;
	cache->misuses += extra_puts;
	rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
		"regions were put %lu times too often, which has been undone",
		(unsigned long)extra_puts);
	RGC_ASSERT(!extra_puts);
}
