/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/reap.h"

#include <sys/prctl.h>

#include "core/age.h"
#include "core/evict.h"
#include "core/invalidate.h"
#include "core/misuse.h"
#include "core/poll.h"
#include "os/syscall.h"

/* The reaper leaves dead regions to callers for this long, and is woken at most as often. */
#define REAPER_DELAY_MS 10

/* The wait for another thread's dereg() is this, and a nanosecond for each byte. */
#define PATIENCE_NS UINT64_C(250000000)
#define MOST_PATIENCE_NS UINT64_C(4000000000)

/* rgc_reaper.phase */
enum {
	REAPER_UNTRIED = 0,
	REAPER_TRIED = 1 << 0,
	REAPER_RUNNING = 1 << 1,
	REAPER_SETTLED = 1 << 2, /* whoever tried has finished */
};

void rgc_unlock_and_reap(struct regcache *cache)
{
	rgc_unlock_and_dereg(cache,
			     rgc_is_lazy(cache) ? (struct rgc_batch){ 0 } : rgc_take_dead(cache));
}

RGC_NOINLINE void rgc_reap(struct regcache *cache)
{
	rgc_cache_lock(cache);
	rgc_unlock_and_reap(cache);
}

bool rgc_await_deregs(struct regcache *cache, const _Atomic uint64_t *done, uint64_t target,
		      size_t bytes)
{
	uint64_t patience =
		rgc_min(PATIENCE_NS + rgc_min(bytes, MOST_PATIENCE_NS), MOST_PATIENCE_NS);
	uint64_t since = rgc_now_ns(), seen = *done;

	while (seen < target) {
		rgc_futex_wake(&cache->reaper.sleep_state, 1); /* ends the reaper's delay */
		rgc_nap(RGC_NAP_NS);
		if (*done != seen) {
			seen = *done;
			since = rgc_now_ns();
		} else if (rgc_now_ns() - since > patience) {
			return false;
		}
	}
	return true;
}

void rgc_unlock_and_drain(struct regcache *cache, struct rgc_batch batch)
{
	struct rgc_reaper *reaper = &cache->reaper;
	const uint64_t taken = reaper->taken;
	const size_t bytes = reaper->bytes;
	/* Inside a callback, this thread may be the reaper, or have a lock that it needs. */
	const bool waits = reaper->done < taken && !rgc_thread.callbacks;

	rgc_unlock_and_dereg(cache, batch);
	if (waits)
		rgc_await_deregs(cache, &reaper->done, taken, bytes);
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
	if (what == REGCACHE_FLUSH_IDLE)
		rgc_unlock_and_drain(cache, batch);
	else
		rgc_unlock_and_dereg(cache, batch);
	rgc_report_overdrawn(cache);
	return (int)batch.count;
}

static bool reaper_may_dereg(const struct regcache *cache)
{
	return cache->backend.flags & REGCACHE_BACKEND_ANY_THREAD && !rgc_is_lazy(cache);
}

/* The cache outlives this, since closing it joins the reaper. */
static void reap_in_background(struct regcache *cache)
{
	struct rgc_reaper *reaper = &cache->reaper;
	struct rgc_batch batch;

	rgc_cache_lock(cache);
	reaper->bytes = cache->stats.dead_bytes;
	batch = rgc_take_dead(cache);
	reaper->taken += batch.count;
	rgc_unlock_and_dereg_counting(cache, batch, &reaper->done);
}

/* Returns the milliseconds until more is due; 0: never. */
static uint32_t do_what_is_due(struct regcache *cache, uint64_t *aged_ns, uint64_t *polled_ns)
{
	const uint32_t to_age = rgc_age_if_due(cache, aged_ns);
	const uint32_t to_poll = rgc_poll_if_due(cache, polled_ns);

	return to_age && (!to_poll || to_age < to_poll) ? to_age : to_poll;
}

static void *run_reaper(void *arg)
{
	struct regcache *cache = arg;
	_Atomic uint32_t *sleep_state = &cache->reaper.sleep_state;
	uint64_t aged_ns = rgc_now_ns(), polled_ns = aged_ns;

	RGC_SYSCALL(SYS_prctl, PR_SET_NAME, "regcache-reaper");
	cache->reaper.phase |= REAPER_RUNNING;
	rgc_futex_wake(&cache->reaper.phase, 1);
	for (;;) {
		uint32_t polling = RGC_REAPER_POLLING;

		rgc_futex_wait(sleep_state, RGC_REAPER_POLLING, REAPER_DELAY_MS);
		/* Asleep before looking: rgc_reaper_wake() sees that, or we see what it is for. */
		if (!atomic_compare_exchange_strong(sleep_state, &polling, RGC_REAPER_ASLEEP))
			return NULL;
		if (cache->events.pending && reaper_may_dereg(cache))
			reap_in_background(cache);
		do
			rgc_futex_wait(sleep_state, RGC_REAPER_ASLEEP,
				       do_what_is_due(cache, &aged_ns, &polled_ns));
		while (*sleep_state == RGC_REAPER_ASLEEP);
	}
}

void rgc_reaper_start(struct regcache *cache)
{
	struct rgc_reaper *reaper = &cache->reaper;

	if (RGC_LIKELY(reaper->phase != REAPER_UNTRIED ||
		       (!reaper_may_dereg(cache) && !rgc_ages(cache) && !cache->poll.ring.count)) ||
	    atomic_fetch_or(&reaper->phase, REAPER_TRIED) != REAPER_UNTRIED)
		return;
	/* A sanitizer allocates as a thread starts, and a fork would then inherit its lock. */
	if (rgc_thread_start(&reaper->thread, run_reaper, cache) == 0)
		while (reaper->phase == REAPER_TRIED)
			rgc_futex_wait(&reaper->phase, REAPER_TRIED, 0);
	reaper->phase |= REAPER_SETTLED;
}

bool rgc_reaper_deregs(const struct regcache *cache)
{
	return cache->reaper.phase & REAPER_RUNNING && reaper_may_dereg(cache);
}

void rgc_reaper_stop(struct regcache *cache)
{
	struct rgc_reaper *reaper = &cache->reaper;

	if (!(reaper->phase & REAPER_RUNNING))
		return;
	reaper->sleep_state = RGC_REAPER_STOPPING;
	rgc_futex_wake(&reaper->sleep_state, 1);
	rgc_thread_join(reaper->thread);
}

void rgc_reaper_suspend(struct regcache *cache)
{
	struct rgc_reaper *reaper = &cache->reaper;

	if (atomic_fetch_or(&reaper->phase, REAPER_TRIED) != REAPER_UNTRIED)
		while (!(reaper->phase & REAPER_SETTLED))
			rgc_nap(RGC_NAP_NS);
	rgc_reaper_stop(cache);
	reaper->phase = REAPER_TRIED | REAPER_SETTLED;
}

void rgc_reaper_resume(struct regcache *cache)
{
	cache->reaper.sleep_state = RGC_REAPER_POLLING;
	cache->reaper.phase = REAPER_UNTRIED;
}
