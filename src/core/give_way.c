/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/give_way.h"

#include "core/evict.h"
#include "core/invalidate.h"
#include "core/process.h"
#include "core/reap.h"

/* A length is little to a cache up to this share of its bytes, or this many of its mean region. */
#define LITTLE_SHARE 8
#define LITTLE_REGIONS 2

#define MUCH_MORE 2   /* times */
#define UNUSED_FOR 16 /* pleas, with no get of its own */

struct asking {
	struct rgc_plea *plea;
	bool helped;
};

static bool is_little(struct rgc_totals kept, size_t len)
{
	return len <= kept.bytes / LITTLE_SHARE ||
	       (kept.regions && len / LITTLE_REGIONS <= kept.bytes / kept.regions);
}

size_t rgc_grant(struct regcache *cache, const struct rgc_plea *plea, struct rgc_batch *batch)
{
	const size_t before = rgc_kept(cache).bytes;
	size_t wanted = rgc_min(plea->len, SIZE_MAX >> plea->doublings) << plea->doublings, last;

	if (plea->modest && !is_little(rgc_kept(cache), plea->len))
		return 0;
	do {
		last = rgc_kept(cache).bytes;
		if (plea->device)
			rgc_evict_from_bar(cache, plea->device, batch);
		else
			rgc_evict(cache, 1, batch);
	} while (rgc_kept(cache).bytes != last && before - rgc_kept(cache).bytes < wanted);
	return before - rgc_kept(cache).bytes;
}

static bool has_more_than_is_fair(struct regcache *cache, const struct rgc_plea *plea)
{
	uint64_t gets = rgc_holds_hits(&cache->holds) + cache->stats.misses;
	struct rgc_sharing *sharing = &cache->sharing;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	sharing->unused_for =
		gets == sharing->gets ? (uint32_t)rgc_min(sharing->unused_for + 1, UNUSED_FOR) : 0;
	sharing->gets = gets;
	return rgc_kept(cache).regions / MUCH_MORE > plea->regions ||
	       rgc_kept(cache).bytes / MUCH_MORE > plea->bytes ||
	       (plea->thrashing && sharing->unused_for == UNUSED_FOR);
}

static void ask(void *arg, struct regcache *cache)
{
	struct asking *asking = arg;
	struct rgc_plea *plea = asking->plea;
	uint64_t done, target = 0;
	uint32_t seq;
	size_t bytes;

	if (cache == plea->from || !rgc_reaper_deregs(cache))
		return;
	rgc_cache_lock(cache);
	done = cache->inflight_ops_done;
	if (!plea->fair || has_more_than_is_fair(cache, plea)) {
		/* A reaper that is behind, or stuck, is given no more. */
		if (!cache->dead.count)
			plea->evicted += rgc_grant(cache, plea, &cache->dead);
		rgc_note_dead(cache);
		target = cache->inflight_ops_begun + cache->dead.count;
	}
	bytes = cache->stats.dead_bytes;
	seq = cache->seq;
	rgc_cache_unlock(cache);
	if (done >= target)
		return;
	if (rgc_await_deregs(cache, &cache->inflight_ops_done, target, bytes))
		asking->helped = true;
	else
		plea->timed_out = true;
	rgc_cache_lock(cache);
	plea->raced |= cache->seq != seq || cache->pending;
	rgc_cache_unlock(cache);
}

bool rgc_ask_others(struct rgc_plea *plea)
{
	struct asking asking = { plea, false };

	RGC_ASSERT_NO_LOCKS();
	rgc_for_each_cache(ask, &asking);
	return asking.helped;
}
