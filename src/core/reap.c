/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/reap.h"

#include <sys/prctl.h>

#include "core/evict.h"
#include "core/invalidate.h"
#include "core/misuse.h"
#include "os/syscall.h"

/* The reaper leaves dead regions to callers for this long, and is woken at most as often. */
#define REAPER_DELAY_MS 10

enum {
	REAPER_UNTRIED,
	REAPER_TRIED,
	REAPER_RUNNING
};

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
	if (err) {
		err = err > 0 ? -err : err;
		cache->dereg_errors++;
		rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
			"cannot deregister %zu bytes at %#lx: %s", rgc_range_len(range),
			(unsigned long)range.start, rgc_error_text(err));
	}
	if (own && !own->spare)
		own->spare = entry;
	else
		rgc_entry_pool_return(&cache->pool, entry);
	return err;
}

int rgc_unlock_and_dereg(struct regcache *cache, struct rgc_batch batch)
{
	int first_err = 0;

	cache->inflight_ops_begun += batch.count;
	rgc_cache_unlock(cache);
	if (!batch.count)
		return 0;
	rgc_cancel_off();
	while (batch.count--) {
		struct rgc_entry *entry = rgc_entry_at(&cache->pool, batch.first);
		int err;

		batch.first = rgc_links_of(entry)->next;
		err = dereg(cache, entry);
		first_err = first_err ? first_err : err;
		cache->inflight_ops_done++; /* after the last of these the cache may be gone */
	}
	rgc_cancel_restore();
	return first_err;
}

RGC_NOINLINE void rgc_reap(struct regcache *cache)
{
	rgc_cache_lock(cache);
	rgc_unlock_and_dereg(cache, rgc_take_dead(cache));
}

int regcache_flush(struct regcache *cache, enum regcache_flush what)
{
	struct rgc_batch batch;

	if (!cache || (unsigned)what > REGCACHE_FLUSH_IDLE)
		return -EINVAL;
	if (!rgc_cache_is_ready(cache))
		return 0;
	rgc_monitor_admit(cache->host.monitor, (struct rgc_range){ 0, 0 });
	rgc_cache_lock(cache);
	batch = rgc_take_dead(cache);
	if (what != REGCACHE_FLUSH_DEAD)
		rgc_evict(cache, what == REGCACHE_FLUSH_IDLE ? SIZE_MAX : 1, &batch);
	rgc_unlock_and_dereg(cache, batch);
	rgc_report_overdrawn(cache);
	return (int)batch.count;
}

static void *run_reaper(void *arg)
{
	struct regcache *cache = arg;
	_Atomic uint32_t *sleep_state = &cache->reaper.sleep_state;

	RGC_SYSCALL(SYS_prctl, PR_SET_NAME, "regcache-reaper");
	cache->reaper.phase |= REAPER_RUNNING;
	rgc_futex_wake(&cache->reaper.phase, 1);
	for (;;) {
		uint32_t polling = RGC_REAPER_POLLING;

		rgc_futex_wait(sleep_state, RGC_REAPER_POLLING, REAPER_DELAY_MS);
		/* Asleep before looking: rgc_note_dead() sees that, or we see its flag. */
		if (!atomic_compare_exchange_strong(sleep_state, &polling, RGC_REAPER_ASLEEP))
			return NULL;
		if (cache->events.pending)
			rgc_reap(cache);
		while (*sleep_state == RGC_REAPER_ASLEEP)
			rgc_futex_wait(sleep_state, RGC_REAPER_ASLEEP, 0);
	}
}

void rgc_reaper_start(struct regcache *cache)
{
	struct rgc_reaper *reaper = &cache->reaper;

	if (RGC_LIKELY(reaper->phase != REAPER_UNTRIED ||
		       !(cache->backend.flags & REGCACHE_BACKEND_ANY_THREAD)) ||
	    atomic_fetch_or(&reaper->phase, REAPER_TRIED) != REAPER_UNTRIED)
		return;
	if (rgc_thread_start(&reaper->thread, run_reaper, cache))
		return;
	/* A sanitizer allocates as a thread starts, and a fork would then inherit its lock. */
	while (reaper->phase == REAPER_TRIED)
		rgc_futex_wait(&reaper->phase, REAPER_TRIED, 0);
}

bool rgc_reaper_runs(const struct regcache *cache)
{
	return cache->reaper.phase & REAPER_RUNNING;
}

void rgc_reaper_hurry(struct regcache *cache)
{
	rgc_futex_wake(&cache->reaper.sleep_state, 1);
}

void rgc_reaper_stop(struct regcache *cache)
{
	struct rgc_reaper *reaper = &cache->reaper;

	if (!rgc_reaper_runs(cache))
		return;
	reaper->sleep_state = RGC_REAPER_STOPPING;
	rgc_futex_wake(&reaper->sleep_state, 1);
	rgc_thread_join(reaper->thread);
}
