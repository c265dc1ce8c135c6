/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/invalidate.h"

#include "core/stage.h"

/*
 * An event's kind is this, and its detail a space. Or it is an RGC_EVENT_*, and its detail is the
 * subscription that received it, or 0 for all of them.
 */
#define EVENT_SPACE 1u

struct applying {
	struct regcache *cache;
	const struct rgc_event *event;
	uint64_t states; /* all the bits of the regions that it has met */
};

static bool concerns(const struct regcache *cache, const struct rgc_event *event,
		     struct rgc_scope scope)
{
	if (event->kind == EVENT_SPACE)
		return scope.space == event->detail;
	return !event->detail ||
	       (uintptr_t)rgc_subscription_for(cache, scope.memory) == event->detail;
}

static bool ends_key(const struct rgc_event *event, const struct rgc_entry *entry)
{
	if (event->kind == RGC_EVENT_LATE && *rgc_traits_of(entry) & RGC_RACING)
		return rgc_has_hole(rgc_range_common(event->range, rgc_entry_range(entry)));
	return event->kind != RGC_EVENT_MAYBE;
}

void rgc_entry_invalidate(struct regcache *cache, struct rgc_entry *entry, bool end_key)
{
	if (entry->state & RGC_LIVE) {
		cache->stats.invalidations++;
		rgc_history_note(&rgc_partition_of(&cache->partitions, entry)->history,
				 rgc_entry_scope(entry), entry->region.addr,
				 RGC_REMOVAL_INVALIDATED);
	}
	if (end_key)
		rgc_entry_revoke(cache, entry, &cache->dead);
	else
		rgc_entry_uncache(cache, entry, &cache->dead);
}

static bool apply_to_entry(void *arg, struct rgc_entry *entry)
{
	struct applying *applying = arg;

	applying->states |= entry->state | (rgc_stage_of(entry) == RGC_STAGE_MAIN ? RGC_USED : 0);
	rgc_entry_invalidate(applying->cache, entry, ends_key(applying->event, entry));
	return false;
}

static void apply_to_set(struct regcache *cache, const struct rgc_event *event,
			 const struct rgc_set *set)
{
	struct applying applying = { cache, event, 0 };

	if (event->kind == EVENT_SPACE) {
		rgc_set_visit_space(set, event->detail, event->range, apply_to_entry, &applying);
		return;
	}
	if (concerns(cache, event, (struct rgc_scope){ 0, REGCACHE_MEMORY_HOST }))
		rgc_set_visit_kind(set, REGCACHE_MEMORY_HOST, event->range, apply_to_entry,
				   &applying);
	if (applying.states & RGC_LIVE)
		rgc_reuse_note(&cache->reuse, applying.states & RGC_REFERENCED);
	for (uint32_t i = 0; i < set->kind_count; i++)
		if (set->kinds[i] != REGCACHE_MEMORY_HOST &&
		    concerns(cache, event, (struct rgc_scope){ 0, set->kinds[i] }))
			rgc_set_visit_kind(set, set->kinds[i], event->range, apply_to_entry,
					   &applying);
}

void rgc_reaper_wake(struct regcache *cache)
{
	uint32_t asleep = RGC_REAPER_ASLEEP;

	if (cache->reaper.sleep_state == asleep &&
	    atomic_compare_exchange_strong(&cache->reaper.sleep_state, &asleep, RGC_REAPER_POLLING))
		rgc_futex_wake(&cache->reaper.sleep_state, 1);
}

void rgc_note_dead(struct regcache *cache)
{
	if (!cache->dead.count || cache->events.pending & RGC_HAS_DEAD || rgc_is_lazy(cache))
		return;
	cache->events.pending |= RGC_HAS_DEAD;
	rgc_reaper_wake(cache);
}

/*
 * Runs inside munmap(), perhaps under the allocator's lock: it must not allocate, log or call a
 * backend. The next caller deregisters what dies here.
 */
static void apply(struct rgc_event_queue *events, const struct rgc_event *event)
{
	struct regcache *cache = RGC_OWNER(events, struct regcache, events);

	RGC_ASSERT_LOCKED(&cache->events.lock);
	for (struct rgc_pending *pending = cache->pending; pending; pending = pending->next)
		if (rgc_range_overlaps(pending->what.range, event->range) &&
		    concerns(cache, event, pending->what.scope))
			pending->invalidated = true;
	/* A precaution ends no key, so it has nothing to say to those that get no hits. */
	if (event->kind != RGC_EVENT_MAYBE)
		apply_to_set(cache, event, &cache->uncached);
	apply_to_set(cache, event, &cache->live);
	rgc_note_dead(cache);
}

/* An owner that has withdrawn a key must be obeyed, even at the cost of other keys. */
static void overflow(struct rgc_event_queue *events, uint32_t kinds_lost, struct rgc_range hull)
{
	struct rgc_event lost = { hull, 0,
				  kinds_lost & EVENT_SPACE ? RGC_EVENT_CHANGED : RGC_EVENT_MAYBE };

	apply(events, &lost);
}

const struct rgc_event_ops rgc_cache_event_ops = { apply, overflow };

static void post(struct regcache *cache, uint32_t kind, uint64_t detail, uintptr_t addr, size_t len)
{
	struct rgc_event event = { rgc_range_of(addr, len), detail, kind };

	if (event.range.start < event.range.end)
		rgc_event_queue_post(&cache->events, &rgc_cache_event_ops, &event);
}

void regcache_invalidate(struct regcache *cache, uint64_t space, uintptr_t addr, size_t len)
{
	if (cache)
		post(cache, EVENT_SPACE, space, addr, len);
}

static void on_event(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	const struct rgc_subscription *subscription = arg;

	post(subscription->cache, event, (uintptr_t)subscription, addr, len);
}

/* Runs inside madvise(), so it does not wait for the lock. */
static bool narrow(void *arg, uintptr_t addr, struct rgc_range *gap)
{
	struct regcache *cache = ((const struct rgc_subscription *)arg)->cache;

	if (!rgc_trylock(&cache->events.lock))
		return false;
	rgc_set_narrow(&cache->live, addr, gap);
	rgc_set_narrow(&cache->uncached, addr, gap);
	for (const struct rgc_pending *pending = cache->pending; pending; pending = pending->next)
		rgc_range_narrow(gap, addr, pending->what.range);
	rgc_cache_unlock(cache);
	return true;
}

void rgc_subscribe(struct regcache *cache, struct rgc_subscription *subscription,
		   struct regcache_monitor *monitor, uint32_t kind)
{
	subscription->subscriber.events = RGC_EVENT_MAYBE | RGC_EVENT_CHANGED | RGC_EVENT_LATE;
	subscription->subscriber.notify = on_event;
	subscription->subscriber.narrow = narrow;
	subscription->subscriber.arg = subscription;
	subscription->cache = cache;
	subscription->monitor = monitor;
	subscription->kind = kind;
	rgc_monitor_subscribe(monitor, &subscription->subscriber);
}

const struct rgc_subscription *rgc_device_subscription(const struct regcache *cache,
						       uint32_t memory)
{
	for (uint32_t i = 0; i < cache->device_count && !cache->config.disabled; i++)
		if (cache->devices[i].kind == REGCACHE_MEMORY_KIND(memory))
			return &cache->devices[i];
	return cache->host.monitor->any_memory ? &cache->host : NULL;
}

struct regcache_monitor *regcache_monitor_of(struct regcache *cache)
{
	return cache ? cache->host.monitor : NULL;
}

int regcache_monitor_attach(struct regcache *cache, uint32_t kind, struct regcache_monitor *monitor)
{
	uint32_t count;
	int err;

	/* A system monitor would vouch for addresses that it cannot see. */
	if (!cache || !monitor || !kind || kind != REGCACHE_MEMORY_KIND(kind) ||
	    kind == REGCACHE_MEMORY_ANY || monitor->gate_mask)
		return -EINVAL;
	rgc_fork_check();
	rgc_lock(&cache->setup);
	count = cache->device_count;
	err = count == RGC_MAX_DEVICE_KINDS ? -ENOSPC : 0;
	for (uint32_t i = 0; i < count; i++)
		if (cache->devices[i].kind == kind)
			err = -EEXIST;
	if (!err) {
		struct rgc_subscription *subscription = &cache->devices[count];

		rgc_subscribe(cache, subscription, monitor, kind);
		cache->device_count = count + 1;
		/* What the host's monitor vouched for until now, it no longer reports. */
		on_event(subscription, RGC_EVENT_MAYBE, 0, SIZE_MAX);
	}
	rgc_unlock(&cache->setup);
	return err;
}

static bool is_valid(const struct regcache_monitor_ops *ops, const struct rgc_entry *entry,
		     struct rgc_range part)
{
	const uint64_t token = rgc_side_of(entry)->token;

	if (ops->valid_part)
		return ops->valid_part(ops->ctx, part.start, rgc_range_len(part), token);
	return !ops->valid || ops->valid(ops->ctx, entry->region.addr, entry->region.len, token);
}

bool rgc_validate(struct regcache *cache, struct rgc_entry *entry, struct rgc_range part)
{
	const struct regcache_monitor *watcher = rgc_entry_watcher(entry);

	RGC_ASSERT_NO_LOCKS();
	if (!watcher || is_valid(&watcher->ops, entry, part))
		return true;
	rgc_cache_lock(cache);
	rgc_entry_invalidate(cache, entry, !watcher->only_doubts);
	rgc_cache_unlock(cache);
	return false;
}

bool rgc_validate_key(struct regcache *cache, struct rgc_entry *entry, uint64_t iova, size_t len)
{
	const struct regcache_monitor *watcher = rgc_entry_watcher(entry);
	const struct regcache_region *region = &entry->region;

	return !watcher || watcher->only_doubts ||
	       rgc_validate(cache, entry, rgc_range_of(region->addr + (iova - region->iova), len));
}
