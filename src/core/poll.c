/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/poll.h"

#include <stdlib.h>

#include "core/invalidate.h"
#include "os/syscall.h"

/* The reaper's period is this, and a millisecond for so many regions. */
#define PERIOD_MS 200
#define REGIONS_PER_MS 50

#define NS_PER_MS UINT64_C(1000000)
/* Another thread's question may be waiting for a lock that our caller holds. */
#define PATIENCE_NS (1000 * NS_PER_MS)

/* No reaper may be inside a vendor's runtime while exit() takes that apart. */
static struct poll_state {
	_Atomic uint32_t *_Atomic at_work; /* reapers in a pass; fork wipes it */
	_Atomic uint64_t kinds;		   /* modulo 64: those that have an exit handler */
	atomic_bool exiting;
} polls;

static void stop_reapers_asking(void)
{
	const uint64_t since = rgc_now_ns();

	rgc_fork_check();
	polls.exiting = true;
	while (polls.at_work && *polls.at_work && rgc_now_ns() - since < PATIENCE_NS)
		rgc_nap(RGC_NAP_NS);
}

/* The runtime has given out memory, so its own handlers are older than ours, and run later. */
void rgc_poll_begin(struct regcache *cache, uint32_t kind)
{
	const uint64_t bit = UINT64_C(1) << kind % 64;

	if (!(atomic_fetch_or(&polls.kinds, bit) & bit) && atexit(stop_reapers_asking))
		polls.kinds &= ~bit;
	rgc_reaper_wake(cache);
}

/* Needs the lock, and drops it meanwhile. */
static void ask_about_next(struct regcache *cache)
{
	struct rgc_poll *poll = &cache->poll;
	struct rgc_entry *entry = rgc_polled_next(&poll->ring, &cache->pool);
	const struct regcache_monitor_ops *ops = &rgc_side_of(entry)->watcher->ops;
	const struct rgc_range range = rgc_entry_range(entry);
	const uint64_t token = rgc_side_of(entry)->token;
	bool freed;

	poll->asking = true;
	poll->entry = entry;
	rgc_cache_unlock(cache);
	RGC_ASSERT_NO_LOCKS();
	rgc_thread.callbacks++;
	freed = ops->freed(ops->ctx, range.start, rgc_range_len(range), token);
	rgc_cache_lock(cache);
	if (freed && rgc_stage_of(entry) != RGC_STAGE_REVOKED) {
		rgc_entry_invalidate(cache, entry, true);
		rgc_note_dead(cache);
	}
	if (!atomic_exchange(&poll->entry, NULL)) {
		rgc_cache_unlock(cache);
		if (ops->unwatch)
			ops->unwatch(ops->ctx, range.start, rgc_range_len(range), token);
		rgc_entry_pool_return(&cache->pool, entry);
		rgc_cache_lock(cache);
	}
	rgc_thread.callbacks--;
	poll->asking = false;
	poll->answers++;
}

void rgc_poll_some(struct regcache *cache, uint32_t most)
{
	const struct rgc_poll *poll = &cache->poll;

	RGC_ASSERT(rgc_thread.uncancellable);
	if (!poll->ring.count)
		return;
	rgc_cache_lock(cache);
	for (size_t left = rgc_min(most, poll->ring.count);
	     left && poll->ring.count && !poll->asking; left--)
		ask_about_next(cache);
	rgc_cache_unlock(cache);
}

/* Needs the lock, and drops it meanwhile. */
static bool await_answer(struct regcache *cache)
{
	const uint64_t before = cache->poll.answers, since = rgc_now_ns();

	while (cache->poll.answers == before && rgc_now_ns() - since < PATIENCE_NS) {
		rgc_cache_unlock(cache);
		rgc_nap(RGC_NAP_NS);
		rgc_cache_lock(cache);
	}
	return cache->poll.answers != before;
}

/* The hand is shared, so other threads' questions count too, but for one that is open already. */
static void go_round(struct regcache *cache, uint32_t most, const atomic_bool *stop)
{
	const struct rgc_poll *poll = &cache->poll;
	uint64_t enough;

	rgc_cache_lock(cache);
	enough = poll->answers + poll->asking + rgc_min(most, poll->ring.count);
	while (poll->answers < enough && poll->ring.count && !(stop && *stop)) {
		if (!poll->asking)
			ask_about_next(cache);
		else if (!await_answer(cache))
			break;
	}
	rgc_cache_unlock(cache);
}

bool rgc_poll_and_wait(struct regcache *cache, uint32_t most)
{
	/* Inside a callback, the open question may be this thread's own. */
	if (!cache->poll.ring.count || rgc_thread.callbacks)
		return false;
	go_round(cache, most, NULL);
	return true;
}

uint32_t rgc_poll_if_due(struct regcache *cache, uint64_t *polled_ns)
{
	const uint32_t count = cache->poll.ring.count, period = PERIOD_MS + count / REGIONS_PER_MS;
	const uint64_t waited = (rgc_now_ns() - *polled_ns) / NS_PER_MS;

	if (!count)
		return 0;
	if (waited < period)
		return period - (uint32_t)waited;
	if (RGC_WIPED_ONCE(polls.at_work)) {
		++*polls.at_work; /* before it looks at `exiting` */
		go_round(cache, UINT32_MAX, &polls.exiting);
		--*polls.at_work;
	}
	*polled_ns = rgc_now_ns();
	return period;
}
