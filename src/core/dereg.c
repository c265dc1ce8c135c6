/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/dereg.h"

#include "core/invalidate.h"

void rgc_unwatch(struct rgc_entry *entry, struct rgc_range range)
{
	const struct regcache_monitor *watcher = rgc_entry_watcher(entry);

	if (watcher && watcher->ops.unwatch)
		watcher->ops.unwatch(watcher->ops.ctx, range.start, rgc_range_len(range),
				     rgc_side_of(entry)->token);
}

static int dereg(struct regcache *cache, struct rgc_entry *entry)
{
	struct rgc_range range = rgc_node_range(&rgc_links_of(entry)->node);
	struct rgc_thread_holds *own = rgc_own_holds(&cache->holds);
	int err;

	RGC_ASSERT_NO_LOCKS();
	RGC_ASSERT(rgc_stage_of(entry) == RGC_STAGE_REVOKED);
	rgc_thread.callbacks++;
	RGC_LOG_DEBUG(&cache->config.log, "dereg: addr=%#lx len=%zu rkey=%#lx", range.start,
		      rgc_range_len(range), entry->region.rkey);
	err = cache->backend.dereg(cache->backend.ctx, &entry->region);
	rgc_unwatch(entry, range);
	rgc_thread.callbacks--;
	if (RGC_UNLIKELY(err)) {
		err = err > 0 ? -err : err;
		cache->dereg_errors++;
		rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
			"cannot deregister %zu bytes at %#lx: %s", rgc_range_len(range),
			(unsigned long)range.start, rgc_error_text(err));
	}
	if (RGC_LIKELY(own && !own->spare))
		own->spare = entry;
	else
		rgc_entry_pool_return(&cache->pool, entry);
	return err;
}

static inline int dereg_next(struct regcache *cache, struct rgc_batch *batch)
{
	struct rgc_entry *entry = rgc_entry_at(&cache->pool, batch->first);
	int err;

	batch->first = rgc_links_of(entry)->next;
	batch->count--;
	err = dereg(cache, entry);
	cache->inflight_ops_done++; /* after the last of these the cache may be gone */
	return err;
}

int rgc_unlock_and_dereg_uncancellable(struct regcache *cache, struct rgc_batch batch)
{
	int first_err = 0;

	RGC_ASSERT(rgc_thread.uncancellable || !batch.count);
	cache->inflight_ops_begun += batch.count;
	rgc_cache_unlock(cache);
	while (batch.count) {
		int err = dereg_next(cache, &batch);

		first_err = first_err ? first_err : err;
	}
	return first_err;
}

RGC_NOINLINE int rgc_unlock_and_dereg(struct regcache *cache, struct rgc_batch batch)
{
	int err;

	if (!batch.count) {
		rgc_cache_unlock(cache);
		return 0;
	}
	rgc_cancel_off();
	err = rgc_unlock_and_dereg_uncancellable(cache, batch);
	rgc_cancel_restore();
	return err;
}

void rgc_unlock_and_dereg_counting(struct regcache *cache, struct rgc_batch batch,
				   _Atomic uint64_t *done)
{
	cache->inflight_ops_begun += batch.count;
	rgc_cache_unlock(cache);
	while (batch.count) {
		dereg_next(cache, &batch);
		++*done;
	}
}
