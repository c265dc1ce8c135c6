/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a region by its remote key, for a transport that checks keys in software. */
#include "core/exclusive.h"
#include "core/invalidate.h"
#include "core/open.h"
#include "core/put.h"
#include "core/reap.h"

struct access {
	uint64_t rkey, iova;
	size_t len;
	uint32_t rights;
};

struct key_search {
	const struct access *access;
	int result;
	bool going; /* a region would do, but its key is about to end */
};

/* Holds any entry that has a key, unless its last put is on its way to the lock. */
static bool hold(struct rgc_entry *entry)
{
	uint64_t state = entry->state;

	while (state & RGC_COUNT_MASK)
		if (atomic_compare_exchange_weak(&entry->state, &state, (state + 1) | RGC_USED))
			return true;
	return false;
}

static bool is_within(const struct regcache_region *region, uint64_t iova, size_t len)
{
	uint64_t offset = iova - region->iova;

	return offset <= region->len && len <= region->len - offset;
}

/* Returns true if the other regions with these rights need not be tried. */
static bool try_region(void *arg, struct rgc_node *node)
{
	struct rgc_entry *entry = rgc_entry_at_node(node, RGC_BY_RKEY);
	const struct regcache_region *region = &entry->region;
	struct key_search *search = arg;
	const struct access *access = search->access;

	/* The tree's ranges stop at the top of the address space. */
	if (!is_within(region, access->iova, access->len))
		return false;
	if (access->rights & ~region->access) {
		search->result = -EACCES;
		return true;
	}
	search->going = !hold(entry);
	if (!search->going)
		search->result = 0;
	return !search->going;
}

static int find_and_hold(struct regcache *cache, const struct access *access,
			 struct rgc_entry **held)
{
	const struct rgc_range range = rgc_range_of(access->iova, access->len);
	struct key_search search = { access, -ENOENT, false };
	struct rgc_key key = { .major = access->rkey };
	const struct rgc_tree *bucket;
	struct rgc_trail trail;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	rgc_reuse_never_defer(&cache->reuse);
	if (!cache->keys.buckets &&
	    !rgc_keys_rebuild(&cache->keys, &cache->live, &cache->uncached, cache->entries))
		return -ENOMEM;
	bucket = rgc_keys_bucket(&cache->keys, access->rkey);
	RGC_TREE_FOR_EACH_MINOR (&key, bucket) {
		struct rgc_node *node;

		search.going = false;
		node = rgc_tree_search(bucket, &key, range, SIZE_MAX, try_region, &search, &trail);
		if (!search.result) {
			*held = rgc_entry_at_node(node, RGC_BY_RKEY);
			break;
		}
		if (search.result == -ENOENT && !search.going)
			search.result = -ERANGE;
	}
	return search.result;
}

/*
 * Whether the pages are still the region's. Only the region tells which range to ask the monitor
 * about, so the question comes after the lookup. -ESTALE: it has been revoked since.
 */
static int confirm(struct regcache *cache, struct rgc_entry *entry, const struct access *access)
{
	const struct rgc_subscription *subscription =
		rgc_subscription_for(cache, rgc_entry_scope(entry).memory);
	bool revoked;

	if (subscription && rgc_gate & subscription->monitor->gate_mask) {
		if (!rgc_monitor_admit(subscription->monitor, rgc_entry_range(entry)))
			return -EAGAIN;
	} else if (!rgc_event_queue_pending(&cache->events) && entry->state & RGC_LIVE) {
		return rgc_validate_key(cache, entry, access->iova, access->len) ? 0 : -ESTALE;
	}
	/* Such a call ends the key only once it has succeeded. */
	if (subscription && rgc_monitor_is_changing(subscription->monitor, rgc_entry_range(entry)))
		return -EAGAIN;
	rgc_cache_lock(cache);
	revoked = rgc_stage_of(entry) == RGC_STAGE_REVOKED;
	*rgc_traits_of(entry) &= (uint8_t)~RGC_RACING; /* what it raced with has been reported */
	rgc_cache_unlock(cache);
	return revoked || !rgc_validate_key(cache, entry, access->iova, access->len) ? -ESTALE : 0;
}

static RGC_NOINLINE int get_under_lock(struct regcache *cache, uint64_t rkey, uint64_t iova,
				       size_t len, uint32_t access,
				       const struct regcache_region **region)
{
	const struct access wanted = { rkey, iova, len, access };
	struct rgc_entry *entry = NULL;
	int err;

	if (!cache || !region || !len || access & ~RGC_RIGHTS)
		return -EINVAL;
	err = rgc_cache_enter(cache);
	if (!err && !rgc_own_holds(&cache->holds))
		rgc_thread_holds_make(&cache->holds, cache, cache->plain_mask);
	while (!err) {
		rgc_cache_lock(cache);
		err = find_and_hold(cache, &wanted, &entry);
		rgc_unlock_and_reap(cache);
		if (err)
			break;
		err = confirm(cache, entry, &wanted);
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

/* Only a held entry is constant, and it may have been reused since the guess. */
RGC_INLINE bool allows(const struct regcache_region *region, uint64_t rkey, uint64_t iova,
		       size_t len, uint32_t access)
{
	return region->rkey == rkey && is_within(region, iova, len) && !(access & ~region->access);
}

/* A live region is held as a hit holds it. Whatever else there is to say needs the lock. */
RGC_ALIGNED int regcache_get_key(struct regcache *cache, uint64_t rkey, uint64_t iova, size_t len,
				 uint32_t access, const struct regcache_region **region)
{
	struct rgc_thread_holds *own = cache ? rgc_own_holds(&cache->holds) : NULL;
	enum rgc_hold_result result;
	struct rgc_entry *entry;

	if (RGC_UNLIKELY(!own || !region || !len) || !rgc_gates_are_open(cache))
		return get_under_lock(cache, rkey, iova, len, access, region);
	entry = rgc_keys_guess(&cache->keys, rkey, iova, len, access);
	result = entry ? rgc_hold_try(own, entry) : RGC_HOLD_FAILED;
	if (RGC_LIKELY(
		    result == RGC_HOLD_OK && allows(&entry->region, rkey, iova, len, access) &&
		    (!(entry->state & RGC_SPECIAL) || rgc_validate_key(cache, entry, iova, len)))) {
		*region = &entry->region;
		rgc_count_key_hit(own);
		return 0;
	}
	if (result != RGC_HOLD_FAILED)
		rgc_put(cache, entry);
	return get_under_lock(cache, rkey, iova, len, access, region);
}
