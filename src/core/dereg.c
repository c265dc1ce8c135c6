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

/* True if its monitor is being asked about it: core/poll.c then ends the watch and the entry. */
static inline bool leave_to_poll(struct regcache *cache, struct rgc_entry *entry)
{
	return RGC_UNLIKELY(entry->state & RGC_SPECIAL) && cache->poll.entry == entry &&
	       atomic_compare_exchange_strong(&cache->poll.entry, &entry, NULL);
}

static int dereg(struct regcache *cache, struct rgc_entry *entry)
{
	struct rgc_range range = rgc_node_range(&rgc_links_of(entry)->node);
	struct rgc_thread_holds *own = rgc_own_holds(&cache->holds);
	bool left;
	int err;

	RGC_ASSERT_NO_LOCKS();
	RGC_ASSERT(rgc_stage_of(entry) == RGC_STAGE_REVOKED);
	rgc_thread.callbacks++;
	RGC_LOG_DEBUG(&cache->config.log, "dereg: addr=%#lx len=%zu rkey=%#lx", range.start,
		      rgc_range_len(range), entry->region.rkey);
	err = cache->backend.dereg(cache->backend.ctx, &entry->region);
	left = leave_to_poll(cache, entry);
	if (!left)
		rgc_unwatch(entry, range);
	rgc_thread.callbacks--;
	if (RGC_UNLIKELY(err)) {
		err = err > 0 ? -err : err;
		cache->dereg_errors++;
		rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
			"cannot deregister %zu bytes at %#lx: %s", rgc_range_len(range),
			(unsigned long)range.start, rgc_error_text(err));
	}
	if (left)
		return err;
	if (RGC_LIKELY(own && !own->spare))
		own->spare = entry;
	else
		rgc_entry_pool_return(&cache->pool, entry);
	return err;
}

static inline struct rgc_entry *take_first(struct regcache *cache, struct rgc_batch *batch)
{
	struct rgc_entry *entry = rgc_entry_at(&cache->pool, batch->first);

	batch->first = rgc_links_of(entry)->next;
	batch->count--;
	return entry;
}

static inline void count_done(struct regcache *cache, _Atomic uint64_t *done)
{
	cache->inflight_ops_done++; /* after the last of these the cache may be gone */
	if (done)
		++*done;
}

/* A batch that several threads work through. Each job takes whichever entry is first. */
struct shared_batch {
	struct regcache *cache;
	_Atomic uint64_t *done;
	_Atomic int first_err;
	atomic_bool met_slow; /* quick calls in between do not make up for that */
	struct rgc_lock lock;
	struct rgc_batch rest;
};

/* Whoever asks has a job of its own to do, so an entry is left and the cache is still there. */
static bool next_dereg_is_slow(void *arg, size_t index)
{
	struct shared_batch *shared = arg;
	size_t len;

	(void)index;
	rgc_lock(&shared->lock);
	len = rgc_entry_at(&shared->cache->pool, shared->rest.first)->region.len;
	rgc_unlock(&shared->lock);
	return shared->met_slow || rgc_cost_is_high(&shared->cache->dereg_cost, len);
}

static bool run_dereg_job(void *arg, size_t index)
{
	struct shared_batch *shared = arg;
	struct regcache *cache = shared->cache;
	struct rgc_entry *entry;
	uint64_t began;
	size_t len;
	int err, none = 0;

	(void)index;
	rgc_lock(&shared->lock);
	entry = take_first(cache, &shared->rest);
	rgc_unlock(&shared->lock);
	len = entry->region.len;
	began = rgc_now_ns();
	err = dereg(cache, entry);
	if (err)
		atomic_compare_exchange_strong(&shared->first_err, &none, err);
	else if (rgc_cost_note(&cache->dereg_cost, len, rgc_now_ns() - began))
		shared->met_slow = true;
	count_done(cache, shared->done);
	return true;
}

static RGC_NOINLINE int dereg_side_by_side(struct regcache *cache, struct rgc_batch batch,
					   _Atomic uint64_t *done)
{
	struct shared_batch shared = { .cache = cache, .done = done, .rest = batch };

	rgc_run_jobs(&(struct rgc_jobs){ batch.count, run_dereg_job, next_dereg_is_slow, &shared });
	return shared.first_err;
}

RGC_INLINE int unlock_and_dereg(struct regcache *cache, struct rgc_batch batch,
				_Atomic uint64_t *done)
{
	int first_err = 0;

	cache->inflight_ops_begun += batch.count;
	rgc_cache_unlock(cache);
	if (RGC_UNLIKELY(batch.count > 1) && cache->backend.flags & REGCACHE_BACKEND_PARALLEL)
		return dereg_side_by_side(cache, batch, done);
	while (batch.count) {
		int err = dereg(cache, take_first(cache, &batch));

		count_done(cache, done);
		first_err = first_err ? first_err : err;
	}
	return first_err;
}

int rgc_unlock_and_dereg_uncancellable(struct regcache *cache, struct rgc_batch batch)
{
	RGC_ASSERT(rgc_thread.uncancellable || !batch.count);
	return unlock_and_dereg(cache, batch, NULL);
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
	unlock_and_dereg(cache, batch, done);
}
