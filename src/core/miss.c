/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/miss.h"

#include "core/evict.h"
#include "core/exclusive.h"
#include "core/extent.h"
#include "core/invalidate.h"
#include "core/poll.h"
#include "core/reap.h"
#include "core/register.h"
#include "core/splits.h"
#include "core/stage.h"
#include "core/widen.h"
#include "os/syscall.h"

/* A thread that waited for another's registration and still cannot use it makes its own. */
#define MAX_WAITS 4

/* Any unread event refuses a get. A pool is vouched for only once, so that get asks again. */
#define MAX_ADMISSIONS 128

/* More than the one region that it adds, so that freed ones cannot pile up. */
#define POLLS_PER_MISS 2

/* Not errors: the attempt was given up, and the next is planned. */
#define AGAIN 1
#define HIT 2

struct miss {
	struct regcache *cache;
	struct rgc_lookup *lookup;
	const struct regcache_request *req;
	struct regcache_monitor *monitor;  /* NULL: it cannot be kept */
	struct regcache_monitor *admitter; /* NULL: none has admitted the get */
	struct rgc_want exact;
	size_t align; /* 0: no more widening of any kind */
	size_t widest;
	struct rgc_extent extent; /* if rgc_extent_matters() */
	int waits;
	bool write_refused; /* reg() failed when the right to write was added */

	/* Of the attempt under way */
	struct rgc_pending pending;
	struct rgc_entry *entry;
	struct rgc_partition *part;
	uint64_t history_hash;
	uint32_t widening;
	bool sampled, may_defer, reaps;
	enum rgc_watch_result watch_result;
	struct rgc_tally tally;
};

static const char *const remedies[RGC_WATCH_RESULTS] = {
	[RGC_UNWATCHED_NO_MONITOR] =
		"no monitor watches this kind of memory; regcache-info says why for the host's, "
		"and a device's needs regcache_monitor_attach()",
	[RGC_UNWATCHED_SHARED] =
		"it is a shared or file mapping; if nobody truncates it or "
		"punches holes in it, get it with REGCACHE_GET_KEEP, or vouch for all such "
		"with REGCACHE_KEEP_SHARED=1",
	[RGC_UNWATCHED_CHANGING] =
		"its pages were changing, or had just been discarded by a call that bypassed the "
		"hooks; it is kept again once that is over",
	[RGC_UNWATCHED_REFUSED] =
		"the monitor cannot watch it: it is unmapped, another userfaultfd's, at the top of "
		"the heap, or beyond our share of vm.max_map_count; see the manual's monitors page",
	[RGC_UNWATCHED_READ_ONLY] =
		"the backend cannot register it for writing, and before Linux 6.2 a later write may "
		"leave a read-only pin behind; see REGCACHE_BACKEND_FOLLOWS_WRITES",
	[RGC_UNWATCHED_SUSPENDED] = "the library is suspended until regcache_resume()",
};

/* A watch that was only deferred is no trouble. */
static bool is_unwatchable(const struct miss *miss)
{
	return miss->watch_result != RGC_WATCHED && miss->watch_result != RGC_UNWATCHED_DEFERRED;
}

static bool is_wider_than(const struct rgc_want *what, struct rgc_range range, uint32_t access)
{
	return !rgc_range_covers(range, what->range) || what->access != access;
}

static struct rgc_pending *find_leader(const struct miss *miss)
{
	const struct rgc_want *want = &miss->lookup->want;
	struct rgc_pending *other;

	RGC_ASSERT_LOCKED(&miss->cache->events.lock);
	/* Inside a callback, the leader may be this very thread. */
	if (rgc_thread.callbacks || miss->waits == MAX_WAITS)
		return NULL;
	for (other = miss->cache->pending; other; other = other->next)
		if (!other->invalidated && rgc_range_covers(other->what.range, want->range) &&
		    rgc_scope_equal(other->what.scope, want->scope) &&
		    rgc_rights_suit(miss->cache, other->what.access, want->access))
			break;
	return other;
}

static void unlock_and_await(struct miss *miss, struct rgc_pending *leader)
{
	struct rgc_waiter self = { .next = leader->waiters };

	leader->waiters = &self;
	rgc_cache_unlock(miss->cache);
	while (!self.released)
		rgc_futex_wait(&self.released, 0, 0);
	miss->waits++;
}

static void plan(struct miss *miss)
{
	struct rgc_want *what = &miss->pending.what;
	struct rgc_range wide;

	*what = miss->exact;
	miss->widening = 0;
	if (RGC_UNLIKELY(!miss->align))
		return;
	wide = rgc_range_round(miss->exact.range, miss->align);
	if (wide.end >= miss->exact.range.end && rgc_range_len(wide) <= miss->widest)
		what->range = wide;
	if (RGC_UNLIKELY(miss->lookup->wrong_rights ||
			 miss->cache->config.flags & REGCACHE_MERGE) &&
	    miss->monitor)
		miss->widening = rgc_widen(miss->lookup, what, miss->widest);
	if (rgc_extent_matters(miss->req))
		rgc_extent_apply(miss->cache, &miss->extent, miss->exact.range, what);
}

static struct rgc_entry *take_entry(struct regcache *cache, struct rgc_thread_holds *own)
{
	struct rgc_entry *spare = own ? own->spare : NULL;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (RGC_UNLIKELY(!spare))
		return rgc_entry_pool_take(&cache->pool);
	own->spare = NULL;
	return spare;
}

/* The pool cannot grow, as under a low RLIMIT_AS. */
static RGC_NOINLINE bool free_an_entry(struct regcache *cache)
{
	return regcache_flush(cache, REGCACHE_FLUSH_OLDEST) > 0;
}

static struct rgc_removal recall(const struct miss *miss)
{
	return rgc_history_recall(&miss->part->history, miss->history_hash);
}

/* A new address gets the benefit of the doubt. */
static bool may_defer(const struct miss *miss)
{
	return RGC_UNLIKELY(rgc_reuse_may_defer(&miss->cache->reuse,
						rgc_range_len(miss->pending.what.range))) &&
	       recall(miss).reason == RGC_REMOVAL_INVALIDATED;
}

/* Returns 0 with an entry and the miss listed, or HIT, AGAIN or an error. */
static int begin(struct miss *miss)
{
	struct regcache *cache = miss->cache;
	struct rgc_pending *leader;

	rgc_cache_lock(cache);
	if (RGC_LIKELY(miss->monitor) &&
	    RGC_UNLIKELY(rgc_lookup_locked(miss->lookup, miss->req->flags & REGCACHE_GET_FIND))) {
		rgc_cache_unlock(cache);
		return rgc_lookup_confirm(miss->lookup) ? HIT : AGAIN;
	}
	if (RGC_UNLIKELY(miss->req->flags & REGCACHE_GET_FIND)) {
		rgc_cache_unlock(cache);
		return -ENOENT;
	}
	leader = RGC_UNLIKELY(cache->pending) && miss->monitor ? find_leader(miss) : NULL;
	if (leader) {
		unlock_and_await(miss, leader);
		return AGAIN;
	}
	miss->entry = take_entry(cache, miss->lookup->own);
	if (RGC_LIKELY(miss->entry)) {
		plan(miss);
		miss->history_hash =
			rgc_history_hash(miss->exact.scope, miss->pending.what.range.start);
		miss->part = rgc_partition_for(&cache->partitions, miss->req->memory);
		rgc_history_prefetch(&miss->part->history, miss->history_hash);
		miss->pending.invalidated = !miss->monitor;
		miss->sampled = rgc_sample_is_due(cache);
		miss->may_defer = may_defer(miss);
		miss->reaps = rgc_is_lazy(cache) && cache->dead.count;
		miss->pending.waiters = NULL;
		miss->pending.next = cache->pending;
		cache->pending = &miss->pending;
		cache->entries++;
	}
	rgc_cache_unlock(cache);
	if (RGC_LIKELY(miss->entry))
		return 0;
	return free_an_entry(cache) ? AGAIN : -ENOMEM;
}

static void unlist(struct miss *miss)
{
	struct regcache *cache = miss->cache;
	struct rgc_pending **link = &cache->pending;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	while (RGC_UNLIKELY(*link != &miss->pending))
		link = &(*link)->next;
	*link = miss->pending.next;
	if (RGC_UNLIKELY(miss->tally.errors | miss->tally.ns)) {
		cache->stats.reg_errors += miss->tally.errors;
		cache->stats.reg_ns += miss->tally.ns;
		miss->tally.errors = miss->tally.ns = 0;
	}
	for (struct rgc_waiter *waiter = miss->pending.waiters, *next; RGC_UNLIKELY(waiter);
	     waiter = next) {
		next = waiter->next;
		waiter->released = 1;
		rgc_futex_wake(&waiter->released, 1); /* harmless if it has already left */
	}
}

static RGC_NOINLINE void fill_side(struct rgc_entry *entry, struct rgc_scope scope,
				   struct regcache_monitor *watcher, uint64_t token)
{
	struct rgc_side *side = rgc_side_of(entry);

	RGC_WRITE_ONCE(&side->space, scope.space);
	RGC_WRITE_ONCE(&side->memory, scope.memory);
	RGC_WRITE_ONCE(&side->watcher, watcher);
	side->token = token;
}

/* Gives the entry its scope and watch. It is not live, so no other thread acts on these. */
static void describe_entry(struct miss *miss, uint64_t token)
{
	const struct rgc_scope scope = miss->exact.scope;
	struct regcache_monitor *watcher = miss->watch_result == RGC_WATCHED ? miss->monitor : NULL;
	uint64_t state = RGC_IS_ENTRY;

	if (RGC_LIKELY(watcher && !rgc_monitor_has_tokens(watcher)))
		watcher = NULL;
	if (RGC_UNLIKELY(!rgc_scope_is_plain(scope) || watcher)) {
		fill_side(miss->entry, scope, watcher, token);
		state |= RGC_SPECIAL;
	}
	/* Pairs with nothing: rgc_entry_publish() publishes the entry. */
	atomic_store_explicit(&miss->entry->state, state, memory_order_relaxed);
}

/* A pin for writing gets the process's own copy of each page. It exposes nothing through a key. */
static RGC_NOINLINE bool add_right_to_write(struct miss *miss)
{
	const struct regcache_backend *backend = &miss->cache->backend;

	if (backend->flags & REGCACHE_BACKEND_FOLLOWS_WRITES ||
	    miss->pending.what.access & ~(uint32_t)REGCACHE_REMOTE_READ)
		return false;
	if (miss->write_refused || !(backend->access & REGCACHE_LOCAL_WRITE)) {
		miss->watch_result = RGC_UNWATCHED_READ_ONLY;
		return false;
	}
	miss->exact.access |= REGCACHE_LOCAL_WRITE;
	return true;
}

/* Returns 0, or AGAIN if another range or other rights would do better. */
static int watch(struct miss *miss)
{
	const struct rgc_want *what = &miss->pending.what;
	struct rgc_watch watch = {
		.range = what->range,
		.keep_shared = miss->cache->config.flags & REGCACHE_KEEP_SHARED,
		.trust = &miss->cache->trust,
		.padded = rgc_max(miss->cache->backend.align,
				  miss->align ? miss->cache->config.align : 0) > rgc_page_size(),
		.may_defer = miss->may_defer,
	};
	bool again;

	if (RGC_UNLIKELY(miss->req->flags & REGCACHE_GET_KEEP)) {
		watch.vouched = rgc_range_round(miss->lookup->want.range, rgc_page_size());
		watch.may_defer = false;
	}
	/* The miss is listed by now: this sees a suspension, or that invalidates the miss. */
	if (RGC_UNLIKELY(rgc_suspended))
		miss->watch_result = RGC_UNWATCHED_SUSPENDED;
	else if (RGC_UNLIKELY(miss->cache->needs_no_watch) && miss->monitor &&
		 !REGCACHE_MEMORY_KIND(what->scope.memory) &&
		 !(miss->req->flags & REGCACHE_GET_DMABUF))
		miss->watch_result = RGC_WATCHED;
	else if (miss->monitor)
		miss->watch_result = miss->monitor->class->watch(miss->monitor, &watch);
	again = RGC_UNLIKELY(watch.needs_write) && miss->watch_result == RGC_WATCHED &&
		add_right_to_write(miss);
	describe_entry(miss, watch.token);
	if (again)
		return AGAIN;
	if (RGC_UNLIKELY(watch.reused))
		rgc_reuse_note(&miss->cache->reuse, true);
	if (RGC_UNLIKELY(!miss->monitor || !miss->align ||
			 miss->watch_result == RGC_UNWATCHED_DEFERRED))
		return 0;
	if (RGC_LIKELY(miss->watch_result == RGC_WATCHED)) {
		if (RGC_LIKELY(miss->cache->config.align || watch.page_size <= miss->align))
			return 0;
		miss->align = watch.page_size;
		return AGAIN;
	}
	/* The trouble may be in the pages that were added. */
	if (!is_wider_than(what, rgc_range_round(miss->exact.range, rgc_page_size()),
			   miss->exact.access))
		return 0;
	miss->align = 0;
	return AGAIN;
}

static void count_miss(struct miss *miss, struct rgc_removal removal)
{
	struct regcache_stats *stats = &miss->cache->stats;

	RGC_ASSERT_LOCKED(&miss->cache->events.lock);
	stats->misses++;
	if (rgc_is_private(miss->req))
		stats->miss_private++;
	else if (RGC_UNLIKELY(is_unwatchable(miss)))
		stats->miss_unwatched++;
	else if (RGC_UNLIKELY(miss->lookup->wrong_rights))
		stats->miss_rights++;
	else if (removal.reason == RGC_REMOVAL_UNKNOWN)
		stats->miss_new++;
	else if (removal.reason == RGC_REMOVAL_INVALIDATED)
		stats->miss_invalidated++;
	else
		stats->miss_evicted++;
}

/* Needs the lock. */
static void count_unwatched(struct regcache_stats *stats, enum rgc_watch_result watch_result)
{
	stats->deferred += watch_result == RGC_UNWATCHED_DEFERRED;
	stats->unwatched += watch_result != RGC_UNWATCHED_DEFERRED;
	stats->unwatched_no_monitor +=
		watch_result == RGC_UNWATCHED_NO_MONITOR || watch_result == RGC_UNWATCHED_SUSPENDED;
	stats->unwatched_shared += watch_result == RGC_UNWATCHED_SHARED;
	stats->unwatched_changing += watch_result == RGC_UNWATCHED_CHANGING;
	stats->unwatched_refused +=
		watch_result == RGC_UNWATCHED_REFUSED || watch_result == RGC_UNWATCHED_READ_ONLY;
}

static void abandon(struct miss *miss, bool for_good)
{
	struct regcache *cache = miss->cache;

	rgc_unwatch(miss->entry, miss->pending.what.range);
	rgc_cache_lock(cache);
	unlist(miss);
	if (for_good)
		count_miss(miss, recall(miss));
	RGC_ASSERT(cache->entries > 0);
	cache->entries--;
	rgc_entry_pool_return(&cache->pool, miss->entry);
	rgc_cache_unlock(cache);
}

static enum rgc_stage choose_stage(struct miss *miss, struct rgc_removal removal,
				   struct rgc_batch *batch)
{
	const struct rgc_want *what = &miss->pending.what;
	struct regcache *cache = miss->cache;
	bool no_idle = cache->config.flags & REGCACHE_NO_IDLE, crowded;
	enum rgc_stage stage;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (rgc_is_private(miss->req))
		return RGC_STAGE_UNCACHED;
	if (RGC_UNLIKELY(miss->watch_result != RGC_WATCHED)) {
		count_unwatched(&cache->stats, miss->watch_result);
		return RGC_STAGE_UNCACHED;
	}
	if (RGC_UNLIKELY(miss->widening)) {
		cache->stats.merges += !!(miss->widening & RGC_WIDENED_BY_MERGE);
		cache->stats.upgrades += !!(miss->widening & RGC_WIDENED_BY_UPGRADE);
	}
	crowded = rgc_set_may_have_within(&cache->live, what->scope, what->range);
	/* Before eviction moves the tree on. */
	rgc_entry_insert(cache, miss->entry,
			 rgc_lookup_is_current(miss->lookup) ? &miss->lookup->trail : NULL);
	/* A region that is sure to go at its last put would take the others' hits with it. */
	if (miss->widening || (crowded && !no_idle &&
			       rgc_range_len(what->range) <= rgc_max_bytes_of(cache, miss->part)))
		rgc_supersede(cache, miss->entry, batch);
	if (RGC_UNLIKELY(no_idle))
		return RGC_STAGE_WHILE_HELD;
	stage = rgc_make_room(cache, miss->part, what, removal, batch);
	if (RGC_LIKELY(stage != RGC_STAGE_UNCACHED))
		return stage;
	/* Its pages are pinned anyway. */
	cache->stats.over_limit++;
	return RGC_STAGE_WHILE_HELD;
}

static void warn_once(const struct miss *miss)
{
	struct regcache *cache = miss->cache;
	uint32_t bit = 1u << miss->watch_result;

	if (!(cache->warned & bit) && !(atomic_fetch_or(&cache->warned, bit) & bit))
		rgc_log(&cache->config.log, REGCACHE_LOG_WARN,
			"%zu bytes at %#lx are registered but not kept: %s", miss->req->len,
			(unsigned long)miss->req->addr, remedies[miss->watch_result]);
}

/* Asked before the lock: a change that is over by now is applied before the entry is there. */
static bool is_racing(const struct miss *miss)
{
	return RGC_UNLIKELY(miss->watch_result != RGC_WATCHED) &&
	       (!miss->admitter ||
		rgc_monitor_is_changing(miss->admitter, miss->pending.what.range));
}

static void publish(struct miss *miss)
{
	struct regcache *cache = miss->cache;
	bool racing = is_racing(miss);
	struct rgc_batch batch;
	struct rgc_removal removal;
	enum rgc_stage stage;
	uint64_t evictions;

	rgc_cache_lock(cache);
	unlist(miss);
	/* The monitor differs if one was attached meanwhile, which has not been asked. */
	if (RGC_LIKELY(miss->watch_result == RGC_WATCHED) &&
	    RGC_UNLIKELY(miss->pending.invalidated ||
			 rgc_subscription_for(cache, miss->req->memory)->monitor != miss->monitor))
		miss->watch_result = RGC_UNWATCHED_CHANGING;
	batch = rgc_take_dead(cache);
	evictions = cache->stats.evictions;
	removal = recall(miss);
	count_miss(miss, removal);
	*rgc_traits_of(miss->entry) = racing ? RGC_RACING : 0;
	stage = choose_stage(miss, removal, &batch);
	rgc_entry_publish(cache, miss->entry, stage);
	/* Under pressure most newcomers go unhit, so their first hit is left to index them. */
	if (stage != RGC_STAGE_UNCACHED &&
	    (stage != RGC_STAGE_PROBATION || cache->stats.evictions == evictions))
		rgc_index_add(&cache->index, &cache->pool, miss->entry);
	rgc_unlock_and_dereg_uncancellable(cache, batch);

	if (rgc_is_polled(cache, miss->entry))
		rgc_poll_begin(cache, REGCACHE_MEMORY_KIND(miss->req->memory));
	if (RGC_LIKELY(stage != RGC_STAGE_UNCACHED))
		rgc_reaper_start(cache);
	else if (is_unwatchable(miss) && !rgc_is_private(miss->req))
		warn_once(miss);
	miss->lookup->held = miss->entry;
}

static int call_backend(struct miss *miss)
{
	const struct rgc_want *what = &miss->pending.what;
	struct rgc_sample sample;
	int err;

	/* Before reg(): libibverbs counts ranges, and takes a dead region's for the new mapping's.
	 */
	if (RGC_UNLIKELY(miss->reaps)) {
		rgc_cache_lock(miss->cache);
		rgc_unlock_and_dereg(miss->cache, rgc_take_dead(miss->cache));
	}
	if (RGC_UNLIKELY(miss->sampled))
		rgc_sample_begin(miss->cache, what, &sample);
	err = rgc_register(miss->cache, miss->req, what, miss->entry, &miss->tally);
	if (RGC_UNLIKELY(miss->sampled) && !err)
		rgc_sample_end(miss->cache, &sample);
	return err;
}

static int attempt(struct miss *miss)
{
	const struct rgc_want *what = &miss->pending.what;
	int result = begin(miss);

	if (RGC_UNLIKELY(result))
		return result;
	result = watch(miss);
	if (RGC_LIKELY(!result))
		result = call_backend(miss);
	if (RGC_LIKELY(!result)) {
		publish(miss);
		return 0;
	}
	/* Widening is only an optimisation. */
	if (result < 0 && is_wider_than(what, miss->exact.range, miss->exact.access)) {
		miss->align = 0;
		result = AGAIN;
	} else if (result < 0 && miss->exact.access != miss->lookup->want.access) {
		miss->exact.access = miss->lookup->want.access;
		miss->write_refused = true;
		result = AGAIN;
	}
	abandon(miss, result < 0);
	if (result < 0)
		rgc_explain_failure(miss->cache, what, result, miss->tally.spared);
	return result;
}

/* Device memory comes in pieces smaller than a page, whose neighbours may not be there. */
static size_t first_alignment(const struct miss *miss)
{
	const struct regcache *cache = miss->cache;

	if (rgc_is_private(miss->req))
		return 0;
	if (RGC_UNLIKELY(cache->config.align))
		return cache->config.align;
	return RGC_UNLIKELY(REGCACHE_MEMORY_KIND(miss->req->memory)) ? 1 : rgc_page_size();
}

/*
 * If that fails the region cannot be kept, but later ones can. The event that is late may end this
 * trust, and cannot prolong it.
 */
static RGC_NOINLINE bool admit_or_only_trust(const struct rgc_lookup *lookup,
					     struct regcache_monitor *monitor)
{
	const struct rgc_range pages = rgc_range_round(lookup->want.range, rgc_page_size());
	struct rgc_watch watch = { .range = pages,
				   .vouched = pages,
				   .trust = &lookup->cache->trust };

	for (int tries = 0; tries < MAX_ADMISSIONS; tries++) {
		rgc_nap(RGC_NAP_NS);
		if (rgc_monitor_admit(monitor, pages))
			return true;
	}
	if (!monitor->ops.unwatch)
		monitor->class->watch(monitor, &watch);
	return false;
}

static RGC_NOINLINE void look_around(struct miss *miss)
{
	if (miss->monitor && miss->monitor->ops.freed)
		rgc_poll_some(miss->cache, POLLS_PER_MISS);
	if (miss->align)
		miss->extent = rgc_extent_find(miss->cache, miss->req, miss->monitor, miss->widest);
}

int rgc_miss(struct rgc_lookup *lookup, const struct regcache_request *req,
	     struct regcache_monitor *monitor, bool admitted)
{
	struct regcache *cache = lookup->cache;
	struct miss miss; /* too large to zero on this path; begin() fills in the rest */
	int result;

	if (RGC_UNLIKELY(!admitted) && monitor && req->flags & REGCACHE_GET_KEEP)
		admitted = admit_or_only_trust(lookup, monitor);
	miss.cache = cache;
	miss.lookup = lookup;
	miss.req = req;
	miss.admitter = admitted ? monitor : NULL;
	miss.monitor = rgc_is_private(req) ? NULL : miss.admitter;
	miss.watch_result = monitor ? RGC_UNWATCHED_CHANGING : RGC_UNWATCHED_NO_MONITOR;
	miss.waits = 0;
	miss.write_refused = false;
	miss.tally = (struct rgc_tally){ 0 };
	miss.align = first_alignment(&miss);
	miss.exact.scope = lookup->want.scope;
	miss.exact.access = lookup->want.access;
	miss.exact.range = rgc_range_round(lookup->want.range, cache->backend.align);
	if (RGC_UNLIKELY(miss.exact.range.end < lookup->want.range.end ||
			 rgc_range_len(miss.exact.range) > cache->backend.max_len)) {
		rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
			"%zu bytes at %#lx, aligned for the backend, are more than it can register",
			req->len, (unsigned long)req->addr);
		return -EINVAL;
	}
	rgc_cancel_off();
	miss.widest = rgc_max_len_for(cache, req);
	if (rgc_extent_matters(req) && !(req->flags & REGCACHE_GET_FIND))
		look_around(&miss);
	do
		result = attempt(&miss);
	while (RGC_UNLIKELY(result == AGAIN));
	rgc_cancel_restore();
	if (RGC_UNLIKELY(result == HIT))
		rgc_count_hit(&cache->holds, lookup->own);
	return result < 0 ? result : 0;
}
