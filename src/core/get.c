/* SPDX-License-Identifier: BSD-2-Clause */
/* The way into a get, and the plain hit. */
#include "base/sized.h"
#include "core/invalidate.h"
#include "core/miss.h"
#include "core/open.h"
#include "core/put.h"
#include "core/reap.h"
#include "core/solo.h"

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

static RGC_FLATTEN int get_any(struct regcache *cache, const struct regcache_request *req,
			       const struct regcache_region **region)
{
	const char *problem = check_request(cache, req);
	const struct rgc_subscription *subscription;
	struct rgc_lookup lookup;
	bool trusted;
	int err;

	if (problem)
		return refuse(cache, req, -EINVAL, problem);
	if (req->access & ~cache->backend.access)
		return refuse(cache, req, -EOPNOTSUPP, "the backend cannot grant those rights");
	err = rgc_cache_enter(cache);
	if (err)
		return err;
	rgc_lookup_init(&lookup, cache, req);

	subscription = rgc_subscription_for(cache, req->memory);
	trusted = subscription && !(req->flags & UNSHARED) &&
		  rgc_monitor_admit(subscription->monitor, lookup.want.range);
	if (cache->inbox.pending)
		rgc_reap(cache);
	if (trusted && rgc_lookup(&lookup))
		rgc_count_hit(&cache->lanes, lookup.lane);
	else
		err = rgc_miss(&lookup, req, subscription ? subscription->monitor : NULL, trusted);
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

	return region ? get_any(cache, &req, region) : -EINVAL;
}

/* Pairs with the store in rgc_place(). */
RGC_INLINE uint64_t seal_of(const struct rgc_entry *entry)
{
	return __atomic_load_n(&entry->seal, __ATOMIC_ACQUIRE);
}

/* No request that check_request() refuses for its length or rights can pass. */
RGC_INLINE bool serves(const struct rgc_entry *entry, uint64_t seal, uint64_t mask, uintptr_t addr,
		       size_t len, uint32_t access)
{
	uint64_t wanted = rgc_seal(access, 0);
	size_t room;

	return RGC_LIKELY(!((seal ^ wanted) & (wanted | mask))) &&
	       RGC_LIKELY(!__builtin_sub_overflow(RGC_GLANCE(&entry->region.len),
						  addr - RGC_GLANCE(&entry->region.addr), &room)) &&
	       RGC_LIKELY(len - 1 < room);
}

/* In the order in which an event passes them; the entry's state is read last. */
RGC_INLINE bool gates_are_open(struct regcache *cache)
{
	return RGC_LIKELY(!(rgc_gate & cache->gate_mask)) && RGC_LIKELY(!cache->inbox.pending);
}

/* Holds an entry that was checked under that seal, by whichever means there is. */
RGC_INLINE bool hold_sealed(struct regcache *cache, struct rgc_lane *lane, struct rgc_entry *entry,
			    uint64_t seal)
{
	enum rgc_grip grip = rgc_hold_try(lane, entry);

	if (RGC_LIKELY(grip == RGC_GRIP_FIRM && seal_of(entry) == seal))
		return true;
	if (grip != RGC_GRIP_NONE)
		rgc_put(cache, entry);
	return false;
}

RGC_INLINE int hit(struct rgc_lane *lane, struct rgc_entry *entry,
		   const struct regcache_region **region)
{
	*region = &entry->region;
	rgc_lane_count_hit(lane);
	return 0;
}

/* The slot is in use, or the entry has not been hit from this lane's group since its last sweep. */
static RGC_NOINLINE int get_guessed(struct rgc_lane *lane, const void *addr, size_t len,
				    uint32_t access, const struct regcache_region **region,
				    struct rgc_entry *entry)
{
	struct regcache *cache = lane->cache;
	uint64_t seal = seal_of(entry);

	if (serves(entry, seal, cache->plain_mask, (uintptr_t)addr, len, access) &&
	    hold_sealed(cache, lane, entry, seal))
		return hit(lane, entry, region);
	return get_slowly(cache, addr, len, access, region);
}

static RGC_NOINLINE int get_by_walking(struct rgc_lane *lane, const void *addr, size_t len,
				       uint32_t access, const struct regcache_region **region)
{
	struct regcache *cache = lane->cache;
	size_t id = rgc_index_guess(&cache->index, (uintptr_t)addr);

	return id ? get_guessed(lane, addr, len, access, region, rgc_pool_entry(&cache->pool, id))
		  : get_slowly(cache, addr, len, access, region);
}

static RGC_NOINLINE int put_and_get_guessed(struct rgc_lane *lane, const void *addr, size_t len,
					    uint32_t access, const struct regcache_region **region,
					    struct rgc_entry *entry)
{
	rgc_put(lane->cache, entry);
	return get_guessed(lane, addr, len, access, region, entry);
}

/* The entry is checked before it is held, so that a wrong guess disturbs nobody. */
int regcache_get(struct regcache *cache, const void *addr, size_t len, uint32_t access,
		 const struct regcache_region **region)
{
	struct rgc_entry *entry;
	struct rgc_lane *lane;
	enum rgc_grip grip;
	uint64_t seal;

	if (RGC_UNLIKELY(!cache))
		return -EINVAL;
	lane = rgc_own_lane(&cache->lanes);
	if (RGC_UNLIKELY(!lane) || !gates_are_open(cache) || RGC_UNLIKELY(!region))
		return get_slowly(cache, addr, len, access, region);
	entry = rgc_pool_entry(&cache->pool,
			       rgc_index_guess_quickly(&cache->index, (uintptr_t)addr));
	seal = seal_of(entry);
	if (!serves(entry, seal, lane->plain_mask, (uintptr_t)addr, len, access))
		return get_by_walking(lane, addr, len, access, region);
	grip = rgc_slot_fill(lane, entry);
	if (grip == RGC_GRIP_NONE)
		return get_guessed(lane, addr, len, access, region, entry);
	if (grip == RGC_GRIP_SLIPPED || RGC_UNLIKELY(seal_of(entry) != seal))
		return put_and_get_guessed(lane, addr, len, access, region, entry);
	RGC_BUMP(&lane->hits);
	*region = &entry->region;
	return 0;
}

/* A hit on host memory in any space, or else NULL. */
RGC_INLINE struct rgc_entry *hit_in_space(struct regcache *cache, struct rgc_lane *lane,
					  const struct regcache_request *req)
{
	const struct rgc_key key = { req->space, REGCACHE_MEMORY_HOST };
	uint64_t mask = req->space ? rgc_seal(cache->exact_rights, 0) : cache->plain_mask, seal;
	struct rgc_entry *entry;

	if (!gates_are_open(cache))
		return NULL;
	entry = rgc_pool_entry(
		&cache->pool,
		rgc_index_guess_quickly(&cache->index, req->addr + rgc_index_offset(key)));
	seal = seal_of(entry);
	if (!serves(entry, seal, mask, req->addr, req->len, req->access) ||
	    (req->space &&
	     (!rgc_key_equal(rgc_entry_key(entry), key) || RGC_PEEK(&rgc_side_of(entry)->watcher))))
		return NULL;
	return hold_sealed(cache, lane, entry, seal) ? entry : NULL;
}

RGC_INLINE int get_whole(struct regcache *cache, const struct regcache_request *req,
			 const struct regcache_region **region)
{
	struct rgc_lane *lane = rgc_own_lane(&cache->lanes);
	bool simple = lane && !req->memory && !(req->flags & ~(uint32_t)REGCACHE_GET_FIND);
	struct rgc_entry *entry = simple ? hit_in_space(cache, lane, req) : NULL;

	return entry ? hit(lane, entry, region) : get_any(cache, req, region);
}

/* For a program that was built with another version's struct. */
static RGC_NOINLINE int get_resized(struct regcache *cache, const struct regcache_request *req,
				    const struct regcache_region **region)
{
	struct regcache_request ours;

	if (rgc_sized_read(&ours, sizeof(ours), req, REQUEST_SIZE_1_0) == 0)
		return get_whole(cache, &ours, region);
	rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
		"a request's size is not set, or it has fields that this version lacks");
	return -EINVAL;
}

int regcache_get_ex(struct regcache *cache, const struct regcache_request *req,
		    const struct regcache_region **region)
{
	if (RGC_UNLIKELY(!cache || !req || !region))
		return -EINVAL;
	return RGC_LIKELY(req->size == sizeof(*req)) ? get_whole(cache, req, region)
						     : get_resized(cache, req, region);
}
