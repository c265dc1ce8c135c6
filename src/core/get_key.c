/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a region by its remote key, for a transport that checks keys in software. */
#include "core/invalidate.h"
#include "core/open.h"
#include "core/put.h"
#include "core/reap.h"

struct access {
	uint64_t rkey, iova;
	size_t len;
	uint32_t rights;
};

static int check_access(const struct regcache_region *region, const struct access *access)
{
	uint64_t offset = access->iova - region->iova;

	if (region->rkey != access->rkey)
		return -ENOENT;
	if (access->iova < region->iova || offset > region->len ||
	    access->len > region->len - offset)
		return -ERANGE;
	return access->rights & ~region->access ? -EACCES : 0;
}

/* Holds any entry in the tree, unless its last put is on its way to the lock. */
static bool hold(struct rgc_entry *entry)
{
	uint64_t state = entry->state;

	while (state & RGC_COUNT_MASK)
		if (atomic_compare_exchange_weak(&entry->state, &state, (state + 1) | RGC_USED))
			return true;
	return false;
}

static int find_and_hold(struct regcache *cache, const struct access *access,
			 struct rgc_entry **held)
{
	struct rgc_entry *entry;
	int result = -ENOENT;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	if (!cache->keys.buckets && !rgc_keys_rebuild(&cache->keys, &cache->tree, cache->entries))
		return -ENOMEM;
	for (uint32_t id = *rgc_keys_bucket(&cache->keys, access->rkey); id;
	     id = rgc_side_of(entry)->next_with_key) {
		int err;

		entry = rgc_entry_at(&cache->pool, id);
		err = check_access(&entry->region, access);
		if (!err && hold(entry)) {
			*held = entry;
			return 0;
		}
		if (err && err != -ENOENT && result != -EACCES)
			result = err;
	}
	return result;
}

/*
 * Whether the pages are still the region's. Only the region tells which range to ask the monitor
 * about, so the question comes after the lookup. -ESTALE: it has been revoked since.
 */
static int confirm(struct regcache *cache, struct rgc_entry *entry)
{
	const struct rgc_subscription *subscription =
		rgc_subscription_for(cache, rgc_entry_scope(entry).memory);
	bool revoked;

	if (subscription && rgc_gate & subscription->monitor->gate_mask) {
		if (!rgc_monitor_admit(subscription->monitor, rgc_entry_range(entry)))
			return -EAGAIN;
	} else if (!rgc_event_queue_pending(&cache->events) && entry->state & RGC_LIVE) {
		return rgc_validate(cache, entry) ? 0 : -ESTALE;
	}
	/* Such a call ends the key only once it has succeeded. */
	if (subscription && rgc_monitor_is_changing(subscription->monitor, rgc_entry_range(entry)))
		return -EAGAIN;
	rgc_cache_lock(cache);
	revoked = rgc_stage_of(entry) == RGC_STAGE_REVOKED;
	rgc_cache_unlock(cache);
	return revoked || !rgc_validate(cache, entry) ? -ESTALE : 0;
}

int regcache_get_key(struct regcache *cache, uint64_t rkey, uint64_t iova, size_t len,
		     uint32_t access, const struct regcache_region **region)
{
	const struct access wanted = { rkey, iova, len, access };
	struct rgc_entry *entry = NULL;
	int err;

	if (!cache || !region || !len || access & ~RGC_RIGHTS)
		return -EINVAL;
	err = rgc_cache_enter(cache);
	while (!err) {
		rgc_cache_lock(cache);
		err = find_and_hold(cache, &wanted, &entry);
		rgc_unlock_and_dereg(cache, rgc_take_dead(cache));
		if (err)
			break;
		err = confirm(cache, entry);
		if (!err) {
			*region = &entry->region;
			return 0;
		}
		rgc_put(cache, entry);
		if (err == -ESTALE) /* another region may have the key by now */
			err = 0;
	}
	return err;
}
