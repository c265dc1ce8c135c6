/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/room.h"

#include "core/evict.h"
#include "core/invalidate.h"
#include "core/process.h"
#include "core/reap.h"
#include "core/stage.h"
#include "os/limits.h"
#include "os/syscall.h"

/* Other threads can take the room that we make, but not for ever. */
#define MAX_STEPS 1000
#define MAX_MODEST_STEPS 16

/* Caches that have given the length so many times in vain have limits of their own. */
#define MAX_PLEAS 3
#define MAX_CONTENDED_PLEAS 16

/* How long a failure counts. A device's limit can rise with nothing to show for it. */
#define MEMORY_NS UINT64_C(900000000)
/* After so many different failures in that time, the next request is unlikely to be the same. */
#define MANY_FAILURES 3
/* A request is then like a longer one unless it is shorter by this fraction. */
#define LIKE_SHARE 8

/* A wary effort takes the request's length so many times, since a device rounds it up. */
#define WARY_PORTIONS 2
/* A region that is held may share a page of the BAR with the one that goes. */
#define BAR_PORTION (2 * RGC_BAR_PAGE)
#define BAR_SHARE 8 /* but no more than this fraction of its bytes */

struct survey {
	const struct regcache *from;
	bool walks; /* without which it misses the held regions that are not parked */
	struct rgc_obstacles found;
};

struct held {
	struct rgc_holds *holds;
	size_t regions, bytes;
};

static bool add_if_held(void *arg, struct rgc_entry *entry)
{
	struct held *held = arg;

	if (rgc_stage_of(entry) <= RGC_STAGE_MAIN && rgc_holds_count(held->holds, entry)) {
		held->regions++;
		held->bytes += entry->region.len;
	}
	return false;
}

static void add_obstacles(void *arg, struct regcache *cache)
{
	struct survey *survey = arg;
	const bool other = cache != survey->from;
	struct rgc_totals kept;
	struct held held;

	rgc_cache_lock(cache);
	kept = rgc_kept(cache);
	held = (struct held){ &cache->holds, kept.parked_regions, kept.parked_bytes };
	if (other && !rgc_reaper_deregs(cache))
		held = (struct held){ NULL, kept.regions, kept.bytes };
	else if (survey->walks && held.regions != kept.regions)
		rgc_set_visit_all(&cache->live, add_if_held, &held);
	for (const struct rgc_pending *miss = cache->pending; miss; miss = miss->next)
		held.bytes += rgc_range_len(miss->what.range);
	survey->found.regions[other] += held.regions + cache->entries - kept.regions;
	survey->found.bytes[other] += held.bytes + cache->bytes - kept.bytes;
	rgc_cache_unlock(cache);
}

static struct rgc_obstacles find_obstacles(const struct rgc_plea *plea, bool walks)
{
	struct survey survey = { .from = plea->from, .walks = walks };

	rgc_for_each_cache(add_obstacles, &survey);
	survey.found.bytes[0] -= plea->len; /* our own miss */
	return survey.found;
}

static bool is_any_lower(struct rgc_obstacles now, const struct rgc_obstacles *then)
{
	return now.regions[0] < then->regions[0] || now.bytes[0] < then->bytes[0] ||
	       now.regions[1] < then->regions[1] || now.bytes[1] < then->bytes[1];
}

static bool overlaps(const struct rgc_failure *failure, const struct rgc_want *what)
{
	return rgc_scope_equal(failure->what.scope, what->scope) &&
	       rgc_range_overlaps(failure->what.range, what->range);
}

static bool is_like(const struct rgc_failure *failure, const struct rgc_want *what, bool many)
{
	const size_t failed = rgc_range_len(failure->what.range), len = rgc_range_len(what->range);

	if (!many)
		return len >= failed && overlaps(failure, what) &&
		       !(failure->what.access & ~what->access);
	/* If less than its length could be evicted, so much fits, and nothing longer than it does.
	 */
	return len >= failed - failed / LIKE_SHARE &&
	       (failure->evicted < failed ? len > failure->evicted : len / 2 <= failed);
}

/* 0: the host */
static uint32_t device_of(const struct rgc_want *what)
{
	return REGCACHE_MEMORY_KIND(what->scope.memory) ? what->scope.memory : 0;
}

/* Returns true if like requests have failed, with the least that stood in the way of any. */
static bool recall_failures(const struct rgc_effort *effort, uint64_t now, size_t memlock,
			    bool beyond_memlock, struct rgc_obstacles *least)
{
	const struct rgc_failure *recent[RGC_FAILURES];
	size_t count = 0, different = 0;
	bool found = false;

	RGC_ASSERT_LOCKED(&effort->plea.from->events.lock);
	for (size_t i = 0; i < RGC_FAILURES; i++) {
		const struct rgc_failure *failure = &effort->plea.from->futility.failures[i];

		/* Time cures nothing for a request that is longer than the memlock limit. */
		if (device_of(&failure->what) == device_of(effort->what) &&
		    failure->memlock >= memlock &&
		    (now < failure->until_ns ||
		     (beyond_memlock && rgc_range_len(failure->what.range) > memlock))) {
			recent[count++] = failure;
			different += failure->unforeseen;
		}
	}
	while (count--) {
		const struct rgc_obstacles *then = &recent[count]->obstacles;

		if (!is_like(recent[count], effort->what, different >= MANY_FAILURES))
			continue;
		for (size_t i = 0; i < RGC_COUNT(then->bytes); i++) {
			least->regions[i] = rgc_min(least->regions[i], then->regions[i]);
			least->bytes[i] = rgc_min(least->bytes[i], then->bytes[i]);
		}
		found = true;
	}
	return found;
}

/* Whether like requests have failed with no more in their way than there is now. */
static bool is_futile(struct rgc_effort *effort, uint64_t now)
{
	struct rgc_obstacles least = { { SIZE_MAX, SIZE_MAX }, { SIZE_MAX, SIZE_MAX } };
	const struct rgc_plea *plea = &effort->plea;
	const size_t memlock = rgc_memlock_limit();
	const bool beyond_memlock = !REGCACHE_MEMORY_KIND(effort->what->scope.memory) &&
				    plea->len > memlock && rgc_exceeds_memlock(plea->len);

	rgc_cache_lock(plea->from);
	effort->doubted = recall_failures(effort, now, memlock, beyond_memlock, &least);
	rgc_cache_unlock(plea->from);
	/* The walk is only to tell whether other holds have taken the place of those that ended. */
	return effort->doubted && (!is_any_lower(find_obstacles(plea, false), &least) ||
				   !is_any_lower(find_obstacles(plea, true), &least));
}

void rgc_effort_begin(struct rgc_effort *effort, struct regcache *cache,
		      const struct rgc_want *what, bool optional)
{
	const struct rgc_futility *futility = &cache->futility;
	const size_t len = rgc_range_len(what->range);
	uint64_t now = rgc_now_ns();
	bool has_failed;

	*effort = (struct rgc_effort){ .plea = { .from = cache, .len = len },
				       .what = what,
				       .count = 1 };
	rgc_cache_lock(cache);
	has_failed = futility->failures[futility->last].until_ns;
	effort->seq = cache->seq;
	/* The room that the last failure made is still there. */
	effort->has_room = futility->spent_seq == cache->seq && len <= futility->spent;
	effort->plea.fair = now >= cache->sharing.alone_until_ns;
	effort->plea.regions = rgc_kept(cache).regions + 1;
	effort->plea.bytes = rgc_range_of(rgc_kept(cache).bytes, len).end;
	effort->plea.thrashing = cache->stats.miss_evicted != cache->sharing.miss_evicted;
	cache->sharing.miss_evicted = cache->stats.miss_evicted;
	rgc_cache_unlock(cache);
	effort->plea.modest = optional || (has_failed && is_futile(effort, now));
}

/* Whether another thread may have taken the room that the last step made. */
static bool is_contended(const struct rgc_effort *effort)
{
	const struct regcache *cache = effort->plea.from;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	return cache->seq != effort->seq || cache->pending->next;
}

static void evict_for(struct rgc_effort *effort, struct rgc_batch *batch)
{
	struct regcache *cache = effort->plea.from;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (effort->portion)
		rgc_grant(cache,
			  &(struct rgc_plea){ .len = effort->portion, .device = effort->device },
			  batch);
	else if (effort->plea.modest)
		rgc_grant(cache, &effort->plea, batch);
	/* Nothing says whether the limit is the NIC's or this memory's own, so they take turns. */
	else if (effort->steps % 2 ||
		 !rgc_evict_from(cache, effort->what->scope.memory, effort->count, batch))
		rgc_evict(cache, effort->count, batch);
	effort->count = rgc_min(2 * effort->count, UINT32_MAX);
}

/* Returns true if anything has been deregistered, by any thread, since `done_before`. */
static bool free_own(struct rgc_effort *effort, bool may_evict, uint64_t done_before)
{
	struct regcache *cache = effort->plea.from;
	struct rgc_batch batch;
	uint64_t begun;
	size_t bytes;

	rgc_cache_lock(cache);
	batch = rgc_take_dead(cache);
	bytes = rgc_kept(cache).bytes;
	if (!batch.count && may_evict)
		evict_for(effort, &batch);
	effort->plea.evicted += bytes - rgc_kept(cache).bytes;
	begun = cache->inflight_ops_begun;
	rgc_unlock_and_dereg(cache, batch);
	/* Inside a callback, the unfinished dereg() may be this thread's own. */
	while (!rgc_thread.callbacks && cache->inflight_ops_done == done_before &&
	       begun > done_before)
		rgc_nap(RGC_NAP_NS);
	return cache->inflight_ops_done != done_before;
}

static void go_alone(struct regcache *cache)
{
	uint64_t until = rgc_now_ns() + MEMORY_NS;

	rgc_cache_lock(cache);
	cache->sharing.alone_until_ns = until;
	cache->sharing.grants = 0;
	rgc_cache_unlock(cache);
}

/* Among many threads no single reg() shows whether the others' room is ours. Our growth does. */
static bool grants_pay(struct regcache *cache)
{
	struct rgc_sharing *sharing = &cache->sharing;
	bool pay = true;

	rgc_cache_lock(cache);
	if (sharing->grants++ % MAX_CONTENDED_PLEAS == 0) {
		pay = sharing->grants == 1 || rgc_kept(cache).regions > sharing->regions ||
		      rgc_kept(cache).bytes > sharing->bytes;
		sharing->regions = rgc_kept(cache).regions;
		sharing->bytes = rgc_kept(cache).bytes;
	}
	rgc_cache_unlock(cache);
	return pay;
}

static bool rebalance(struct rgc_effort *effort)
{
	struct rgc_plea *plea = &effort->plea;

	effort->rebalancing = plea->fair && rgc_ask_others(plea);
	plea->fair = effort->rebalancing && plea->raced && effort->steps < MAX_PLEAS;
	if (plea->timed_out || (effort->rebalancing && !grants_pay(plea->from))) {
		go_alone(plea->from);
		plea->fair = false;
	}
	return effort->rebalancing;
}

bool rgc_effort_step(struct rgc_effort *effort, uint64_t done_before)
{
	struct rgc_plea *plea = &effort->plea;
	const size_t evicted = plea->evicted;
	struct regcache *cache = plea->from;
	bool contended, again;

	if (effort->steps++ == (plea->modest ? MAX_MODEST_STEPS : MAX_STEPS)) {
		if (!plea->modest)
			effort->obstacles = find_obstacles(plea, true);
		return false;
	}
	rgc_cache_lock(cache);
	contended = is_contended(effort) || plea->raced;
	effort->seq = cache->seq;
	rgc_cache_unlock(cache);
	/* A busy cache fills its room again while we wait to hear of it, so it must give more. */
	if (plea->raced && !plea->modest && plea->doublings < MAX_CONTENDED_PLEAS)
		plea->doublings++;
	plea->raced = false;
	if (effort->rebalancing && !contended)
		go_alone(cache);
	/* A modest effort makes room once. What did not share our limit was no room. */
	if (contended || effort->rebalancing)
		effort->has_room = false;
	effort->rebalancing = false;
	if (plea->modest && effort->has_room)
		return free_own(effort, false, done_before);
	again = rebalance(effort) || free_own(effort, true, done_before);
	if (!again && !plea->timed_out &&
	    effort->pleas++ < (contended ? MAX_CONTENDED_PLEAS : MAX_PLEAS))
		again = rgc_ask_others(plea);
	/* A put just before the survey must not pass for one that reg() has had the good of. */
	if (!again && !plea->modest) {
		effort->obstacles = find_obstacles(plea, true);
		again = free_own(effort, true, done_before);
	}
	effort->has_room = plea->evicted != evicted;
	return again;
}

static void remember(const struct rgc_effort *effort, uint64_t now, size_t memlock)
{
	struct rgc_futility *futility = &effort->plea.from->futility;
	struct rgc_failure *failure = &futility->failures[futility->last];

	RGC_ASSERT_LOCKED(&effort->plea.from->events.lock);
	if (effort->plea.evicted) {
		futility->last = (futility->last + 1) % RGC_FAILURES;
		failure = &futility->failures[futility->last];
		failure->evicted = effort->plea.evicted;
		failure->unforeseen = !effort->doubted;
	} else if (now >= failure->until_ns || !overlaps(failure, effort->what)) {
		/* It cost nothing. Only the exact range after a widened one is worth knowing. */
		return;
	}
	failure->what = *effort->what;
	failure->obstacles = effort->obstacles;
	failure->memlock = memlock;
	failure->until_ns = now + MEMORY_NS;
}

void rgc_effort_failed(const struct rgc_effort *effort)
{
	const struct rgc_plea *plea = &effort->plea;
	struct regcache *cache = plea->from;
	const size_t memlock = rgc_memlock_limit();
	const uint64_t now = rgc_now_ns();

	/* The room that it asked for may yet come. */
	if (plea->timed_out)
		return;
	rgc_cache_lock(cache);
	if (plea->evicted) {
		cache->futility.spent = plea->evicted;
		cache->futility.spent_seq = cache->seq;
	}
	if (!plea->modest)
		remember(effort, now, memlock);
	rgc_cache_unlock(cache);
}

static size_t bar_portion(struct regcache *cache, uint32_t device)
{
	size_t bytes;

	rgc_cache_lock(cache);
	bytes = rgc_partition_for(&cache->partitions, device)->queues.bytes;
	rgc_cache_unlock(cache);
	return rgc_min(BAR_PORTION, bytes / BAR_SHARE);
}

void rgc_wary_begin(struct rgc_effort *effort, struct regcache *cache, const struct rgc_want *what,
		    const struct rgc_want *part, bool same_memory)
{
	rgc_effort_begin(effort, cache, what, true);
	effort->what = part;
	effort->device = same_memory ? what->scope.memory : 0;
	effort->portion = rgc_range_len(part->range);
	effort->portions = WARY_PORTIONS;
	/* Nothing has shown yet that the request is a good one. */
	if (part != what) {
		effort->portion += same_memory ? bar_portion(cache, effort->device) : 0;
		effort->portions = 1;
	}
	effort->plea.modest = is_futile(effort, rgc_now_ns());
}

/* The misses of other threads that may have taken room since the effort began. */
static size_t count_rivals(const struct rgc_effort *effort)
{
	struct regcache *cache = effort->plea.from;
	size_t count;

	rgc_cache_lock(cache);
	count = (uint32_t)(cache->seq - effort->seq) / 2;
	for (const struct rgc_pending *miss = cache->pending->next; miss; miss = miss->next)
		count++;
	rgc_cache_unlock(cache);
	return count;
}

static bool take_portion(struct rgc_effort *effort, uint64_t done_before)
{
	struct rgc_plea plea = { .from = effort->plea.from,
				 .len = effort->portion,
				 .device = effort->device };
	bool again = free_own(effort, true, done_before) || rgc_ask_others(&plea);

	effort->plea.evicted += plea.evicted;
	effort->plea.timed_out = plea.timed_out;
	return again;
}

static bool give_up(struct rgc_effort *effort)
{
	if (effort->plea.evicted) {
		effort->obstacles = find_obstacles(&effort->plea, true);
		rgc_effort_failed(effort);
	}
	return false;
}

bool rgc_wary_step(struct rgc_effort *effort, uint64_t done_before)
{
	const size_t evicted = effort->plea.evicted;
	/* The request may be a bad one, and each step lasts long enough for another rival. */
	const size_t extra = rgc_min(count_rivals(effort), MAX_CONTENDED_PLEAS);
	const bool may_evict = !effort->plea.modest && effort->taken < effort->portions + extra;
	bool again;

	if (effort->steps++ == MAX_STEPS)
		again = false;
	else if (may_evict)
		again = take_portion(effort, done_before);
	else
		again = effort->pleas++ < MAX_MODEST_STEPS && free_own(effort, false, done_before);
	effort->taken += effort->plea.evicted != evicted;
	return again || give_up(effort);
}

/* Other caches, and other processes, come and go unseen. */
bool rgc_wary_recheck(struct rgc_effort *effort, uint64_t done_before)
{
	const bool contended =
		effort->plea.from->inflight_ops_done != done_before || count_rivals(effort);

	if (effort->rechecks++ < (contended ? MAX_CONTENDED_PLEAS : 1))
		return true;
	/* If it evicted, the device was full too. That must cast no doubt on other requests. */
	effort->doubted = true;
	return give_up(effort);
}
