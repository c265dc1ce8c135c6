/* SPDX-License-Identifier: BSD-2-Clause */
/* The way into a get, and the plain hit. */
#include "core/cache.h"
#include "os/sized.h"

#define REQUEST_SIZE_1_0 RGC_SIZE_THROUGH(struct regcache_request, len)
#define UNSHARED ((uint32_t)(REGCACHE_GET_PRIVATE | REGCACHE_GET_DMABUF))

/* Returns NULL, or what is wrong. */
static const char *check_request(const struct regcache *cache, const struct regcache_request *req)
{
	if (!req->len)
		return "its length is 0";
	if (!req->addr && !req->space && !req->memory && !(req->flags & REGCACHE_GET_DMABUF))
		return "its address is NULL";
	if (req->len > UINTPTR_MAX - req->addr)
		return "it wraps round the address space";
	if (req->len > cache->backend.max_len)
		return "it is longer than the backend can register";
	if (req->access & ~RGC_RIGHTS)
		return "it asks for unknown rights";
	if (req->flags & ~(UNSHARED | REGCACHE_GET_FIND))
		return "it has unknown flags";
	if (req->flags & REGCACHE_GET_FIND && req->flags & UNSHARED)
		return "it asks to find a region that is never shared";
	if (req->flags & REGCACHE_GET_DMABUF && req->fd < 0)
		return "its dmabuf has no descriptor";
	return NULL;
}

static RGC_NOINLINE int refuse(const struct regcache *cache, const struct regcache_request *req,
			       int err, const char *problem)
{
	rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
		"a get of %zu bytes at %#lx with rights %#x is refused: %s", req->len,
		(unsigned long)req->addr, req->access, problem);
	return err;
}

static int get_any(struct regcache *cache, const struct regcache_request *req,
		   const struct regcache_region **region)
{
	const char *problem = check_request(cache, req);
	const struct rgc_subscription *subscription;
	struct rgc_lookup lookup = {
		.cache = cache,
		.want = { { req->addr, req->addr + req->len },
			  { req->space, req->memory },
			  req->access },
	};
	bool trusted;
	int err;

	if (problem)
		return refuse(cache, req, -EINVAL, problem);
	if (req->access & ~cache->backend.access)
		return refuse(cache, req, -EOPNOTSUPP, "the backend cannot grant those rights");
	err = rgc_cache_enter(cache);
	if (err)
		return err;
	lookup.lane = cache->lanes.of[rgc_thread.number];
	if (RGC_UNLIKELY(!lookup.lane))
		lookup.lane = rgc_lane_make(&cache->lanes);

	subscription = rgc_subscription_for(cache, req->memory);
	trusted = subscription && !(req->flags & UNSHARED) &&
		  rgc_monitor_admit(subscription->monitor, lookup.want.range);
	if (cache->inbox.pending)
		rgc_reap(cache);
	if (trusted && rgc_lookup(&lookup))
		rgc_count_hit(&cache->lanes, lookup.lane);
	else
		err = rgc_miss(&lookup, req, trusted);
	if (!err)
		*region = &lookup.held->region;
	return err;
}

static RGC_NOINLINE int get_slowly(struct regcache *cache, const void *addr, size_t len,
				   uint32_t access, const struct regcache_region **region)
{
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)addr,
		.len = len,
		.access = access,
	};

	return cache && region ? get_any(cache, &req, region) : -EINVAL;
}

static RGC_NOINLINE int put_and_get_slowly(struct regcache *cache, const void *addr, size_t len,
					   uint32_t access, const struct regcache_region **region,
					   struct rgc_entry *entry)
{
	rgc_put(cache, entry);
	return get_slowly(cache, addr, len, access, region);
}

/* No request that check_request() refuses for its length or rights can pass. */
RGC_INLINE bool serves(const struct regcache *cache, const struct rgc_entry *entry, uintptr_t addr,
		       size_t len, uint32_t access)
{
	size_t room;

	return !__builtin_sub_overflow(RGC_PEEK(&entry->region.len),
				       addr - RGC_PEEK(&entry->region.addr), &room) &&
	       len - 1 < room && rgc_rights_suit(cache, RGC_PEEK(&entry->region.access), access);
}

RGC_INLINE bool is_plain_and_ours(const struct rgc_lane *lane, struct rgc_entry *entry)
{
	return (entry->state & lane->group_or_special) == lane->group;
}

/*
 * The gates are read in the order in which an event passes them: the monitor's, the inbox, and
 * last the entry. The entry is checked before it is held, so that a wrong guess disturbs nobody,
 * and again after, since only a hold keeps it from being reused.
 */
int regcache_get(struct regcache *cache, const void *addr, size_t len, uint32_t access,
		 const struct regcache_region **region)
{
	struct rgc_entry *entry;
	struct rgc_lane *lane;
	uint64_t empty = 0;

	if (RGC_UNLIKELY(!cache || !region || !addr))
		return get_slowly(cache, addr, len, access, region);
	lane = cache->lanes.of[rgc_thread.number];
	if (RGC_UNLIKELY(!lane || rgc_gate & cache->gate_mask || cache->inbox.pending))
		return get_slowly(cache, addr, len, access, region);
	entry = rgc_pool_entry(&cache->pool, rgc_index_guess(&cache->index, (uintptr_t)addr));
	if (RGC_UNLIKELY(!serves(cache, entry, (uintptr_t)addr, len, access) ||
			 !atomic_compare_exchange_strong(rgc_slot_for(lane, entry), &empty,
							 rgc_slot_tag(entry) + 1)))
		return get_slowly(cache, addr, len, access, region);
	if (RGC_UNLIKELY(!is_plain_and_ours(lane, entry) ||
			 !serves(cache, entry, (uintptr_t)addr, len, access)))
		return put_and_get_slowly(cache, addr, len, access, region, entry);
	rgc_count_hit(&cache->lanes, lane);
	*region = &entry->region;
	return 0;
}

int regcache_get_ex(struct regcache *cache, const struct regcache_request *req,
		    const struct regcache_region **region)
{
	struct regcache_request ours;

	if (!cache || !req || !region)
		return -EINVAL;
	if (req->size == sizeof(ours))
		return get_any(cache, req, region);
	if (rgc_sized_read(&ours, sizeof(ours), req, REQUEST_SIZE_1_0)) {
		rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
			"a request's size is not set, or it has fields that this version lacks");
		return -EINVAL;
	}
	return get_any(cache, &ours, region);
}
