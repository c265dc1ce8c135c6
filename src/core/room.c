/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/room.h"

#include "core/evict.h"
#include "core/invalidate.h"
#include "core/process.h"
#include "core/reap.h"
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
/* How often in that time a hopeful sign may prove false. */
#define MAX_RETRIES 2
/* A request is like a longer one unless it is shorter by this fraction. */
#define LIKE_SHARE 8

static void add_released(void *sum, struct regcache *cache)
{
	rgc_cache_lock(cache);
	*(uint64_t *)sum += cache->released;
	rgc_cache_unlock(cache);
}

static uint64_t released_by_all(void)
{
	uint64_t sum = 0;

	rgc_for_each_cache(add_released, &sum);
	return sum;
}

static bool has_reason_to_hope(const struct rgc_futility *futility, uint64_t now)
{
	return (futility->retries < MAX_RETRIES || now >= futility->until_ns) &&
	       (rgc_memlock_limit() > futility->memlock ||
		(int64_t)(released_by_all() - futility->released) > 0);
}

void rgc_effort_begin(struct rgc_effort *effort, struct regcache *cache, size_t len, bool optional)
{
	uint64_t now = rgc_now_ns();
	struct rgc_futility futility;

	*effort = (struct rgc_effort){ .plea = { .from = cache, .len = len }, .count = 1 };
	rgc_cache_lock(cache);
	futility = cache->futility;
	effort->seq = cache->seq;
	effort->plea.fair = now >= cache->sharing.alone_until_ns;
	effort->plea.regions = cache->queues.regions + 1;
	effort->plea.bytes = rgc_range_of(cache->queues.bytes, len).end;
	effort->plea.thrashing = cache->stats.miss_evicted != cache->sharing.miss_evicted;
	cache->sharing.miss_evicted = cache->stats.miss_evicted;
	rgc_cache_unlock(cache);
	/* Time cures nothing for a request that is longer than the memlock limit. */
	effort->doubted = len >= futility.lengths.start && len <= futility.lengths.end &&
			  (now < futility.until_ns || rgc_exceeds_memlock(len));
	effort->plea.modest = optional || (effort->doubted && !has_reason_to_hope(&futility, now));
	/* The room that the last failure made is still there. */
	effort->has_room = futility.spent_seq == effort->seq && len <= futility.spent;
}

/* Whether another thread may have taken the room that the last step made. */
static bool is_contended(const struct rgc_effort *effort)
{
	const struct regcache *cache = effort->plea.from;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	return cache->seq != effort->seq || cache->pending->next;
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
	bytes = cache->queues.bytes;
	if (!batch.count && may_evict) {
		if (effort->plea.modest)
			rgc_grant(cache, &effort->plea, &batch);
		else
			rgc_evict(cache, effort->count, &batch);
		effort->count = rgc_min(2 * effort->count, UINT32_MAX);
	}
	effort->plea.evicted += bytes - cache->queues.bytes;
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
		pay = sharing->grants == 1 || cache->queues.regions > sharing->regions ||
		      cache->queues.bytes > sharing->bytes;
		sharing->regions = cache->queues.regions;
		sharing->bytes = cache->queues.bytes;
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

	if (effort->steps++ == (plea->modest ? MAX_MODEST_STEPS : MAX_STEPS))
		return false;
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
	effort->has_room = plea->evicted != evicted;
	return again;
}

void rgc_effort_failed(const struct rgc_effort *effort)
{
	const struct rgc_plea *plea = &effort->plea;
	struct regcache *cache = plea->from;
	struct rgc_futility *futility = &cache->futility;
	/* If less than its length could be evicted, no longer request would fare better. */
	struct rgc_range like = { plea->len - plea->len / LIKE_SHARE,
				  plea->evicted < plea->len
					  ? SIZE_MAX
					  : rgc_range_of(plea->len, plea->len).end };
	uint64_t now = rgc_now_ns(), released = plea->modest ? 0 : released_by_all();
	size_t memlock = rgc_memlock_limit();

	rgc_cache_lock(cache);
	if (plea->evicted && !plea->timed_out) {
		futility->spent = plea->evicted;
		futility->spent_seq = cache->seq;
	}
	/* An effort that evicted nothing cost nothing, and may be repeated. */
	if (!plea->modest && (plea->evicted || now < futility->until_ns)) {
		futility->lengths = futility->until_ns && now < futility->until_ns + MEMORY_NS
					    ? rgc_range_hull(futility->lengths, like)
					    : like;
		futility->released = released;
		futility->memlock = memlock;
		futility->retries += effort->doubted && plea->evicted;
		if (now >= futility->until_ns) {
			futility->until_ns = now + MEMORY_NS;
			futility->retries = 0;
		}
	}
	rgc_cache_unlock(cache);
}
