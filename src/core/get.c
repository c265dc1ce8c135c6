/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/get.h"

#include "base/sized.h"
#include "core/exclusive.h"
#include "core/find_any.h"
#include "core/invalidate.h"
#include "core/miss.h"
#include "core/open.h"
#include "core/put.h"
#include "core/reap.h"

#define REQUEST_SIZE_1_0 RGC_SIZE_THROUGH(struct regcache_request, len)
#define HIT_FLAGS ((uint32_t)(REGCACHE_GET_FIND | REGCACHE_GET_KEEP))

/* Returns NULL, or what is wrong. */
static const char *check_request(const struct regcache *cache, const struct regcache_request *req)
{
	if (!req->len)
		return "its length is 0";
	if (RGC_UNLIKELY(!req->addr) && !req->space && !req->memory &&
	    !(req->flags & REGCACHE_GET_DMABUF))
		return "its address is NULL";
	if (req->len > UINTPTR_MAX - req->addr)
		return "it wraps round the address space";
	if (req->len > cache->backend.max_len)
		return "it is longer than the backend can register";
	if (req->access & ~RGC_RIGHTS)
		return "it asks for unknown rights";
	if (RGC_UNLIKELY(REGCACHE_MEMORY_KIND(req->memory) == REGCACHE_MEMORY_ANY) &&
	    (req->memory != REGCACHE_MEMORY_ANY || !(req->flags & REGCACHE_GET_FIND)))
		return "REGCACHE_MEMORY_ANY needs REGCACHE_GET_FIND, and takes no device";
	if (RGC_LIKELY(!req->flags))
		return NULL;
	if (req->flags & ~(HIT_FLAGS | REGCACHE_GET_PRIVATE | REGCACHE_GET_DMABUF))
		return "it has unknown flags";
	if (req->flags & REGCACHE_GET_KEEP && req->flags & REGCACHE_GET_PRIVATE)
		return "it asks to keep a region that is never shared";
	if (req->flags & REGCACHE_GET_FIND && rgc_is_private(req))
		return "it asks to find a region that is never shared";
	if (!(req->flags & REGCACHE_GET_DMABUF))
		return NULL;
	if (req->fd < 0 && !(req->flags & REGCACHE_GET_FIND))
		return "its dmabuf has no descriptor";
	if (req->flags & REGCACHE_GET_KEEP && !req->addr)
		return "it asks to keep a dmabuf, which needs the address where that is mapped";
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

int rgc_check_and_enter(struct regcache *cache, const struct regcache_request *req)
{
	const char *problem = check_request(cache, req);

	if (RGC_UNLIKELY(problem))
		return refuse(cache, req, -EINVAL, problem);
	if (RGC_UNLIKELY(req->access & ~cache->backend.access))
		return refuse(cache, req, -EOPNOTSUPP, "the backend cannot grant those rights");
	return rgc_cache_enter(cache);
}

static RGC_FLATTEN int get_any(struct regcache *cache, const struct regcache_request *req,
			       const struct regcache_region **region)
{
	const struct rgc_subscription *subscription;
	struct rgc_lookup lookup;
	bool admitted;
	int err = rgc_check_and_enter(cache, req);

	if (err)
		return err;
	rgc_lookup_init(&lookup, cache, req);

	subscription = rgc_subscription_for(cache, req->memory);
	/* A private get too, or the report of an earlier change would end its key. */
	admitted = subscription && rgc_monitor_admit(subscription->monitor, lookup.want.range);
	if (RGC_UNLIKELY(cache->events.pending))
		rgc_reap(cache);
	if (RGC_LIKELY(admitted && !rgc_is_private(req)) && RGC_UNLIKELY(rgc_lookup(&lookup)))
		rgc_count_hit(&cache->holds, lookup.own);
	else
		err = rgc_miss(&lookup, req, subscription ? subscription->monitor : NULL, admitted);
	if (RGC_LIKELY(!err))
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

/* Pairs with the store in rgc_entry_publish(). */
RGC_INLINE uint64_t access_seq_of(const struct rgc_entry *entry)
{
	return __atomic_load_n(&entry->access_seq, __ATOMIC_ACQUIRE);
}

/* No request that check_request() refuses for its length or rights can pass. */
RGC_INLINE bool serves(const struct rgc_entry *entry, uint64_t access_seq, uint64_t mask,
		       uintptr_t addr, size_t len, uint32_t access)
{
	uint64_t wanted = rgc_access_seq(access, 0);
	size_t room;

	return RGC_LIKELY(!((access_seq ^ wanted) & (wanted | mask))) &&
	       RGC_LIKELY(!__builtin_sub_overflow(RGC_READ_RACY(&entry->region.len),
						  addr - RGC_READ_RACY(&entry->region.addr),
						  &room)) &&
	       RGC_LIKELY(len - 1 < room);
}

/* Holds an entry that was checked under that access_seq, by whichever means there is. */
RGC_INLINE bool hold_checked(struct regcache *cache, struct rgc_thread_holds *own,
			     struct rgc_entry *entry, uint64_t access_seq)
{
	enum rgc_hold_result result = rgc_hold_try(own, entry);

	if (RGC_LIKELY(result == RGC_HOLD_OK && access_seq_of(entry) == access_seq))
		return true;
	if (result != RGC_HOLD_FAILED)
		rgc_put(cache, entry);
	return false;
}

RGC_INLINE int hit(struct rgc_thread_holds *own, struct rgc_entry *entry,
		   const struct regcache_region **region)
{
	*region = &entry->region;
	rgc_count_own_hit(own);
	return 0;
}

/* The slot is in use, or the entry has not been hit from this thread's group since its sweep. */
static RGC_NOINLINE int get_guessed(struct rgc_thread_holds *own, const void *addr, size_t len,
				    uint32_t access, const struct regcache_region **region,
				    struct rgc_entry *entry)
{
	struct regcache *cache = own->cache;
	uint64_t access_seq = access_seq_of(entry);

	if (serves(entry, access_seq, cache->plain_mask, (uintptr_t)addr, len, access) &&
	    hold_checked(cache, own, entry, access_seq))
		return hit(own, entry, region);
	return get_slowly(cache, addr, len, access, region);
}

static RGC_NOINLINE int get_by_walking(struct rgc_thread_holds *own, const void *addr, size_t len,
				       uint32_t access, const struct regcache_region **region)
{
	struct regcache *cache = own->cache;
	size_t id = rgc_index_guess(&cache->index, (uintptr_t)addr);

	return id ? get_guessed(own, addr, len, access, region, rgc_entry_at(&cache->pool, id))
		  : get_slowly(cache, addr, len, access, region);
}

static RGC_NOINLINE int put_and_get_guessed(struct rgc_thread_holds *own, const void *addr,
					    size_t len, uint32_t access,
					    const struct regcache_region **region,
					    struct rgc_entry *entry)
{
	rgc_put(own->cache, entry);
	return get_guessed(own, addr, len, access, region, entry);
}

/* The entry is checked before it is held, so that a wrong guess disturbs nobody. */
RGC_ALIGNED int regcache_get(struct regcache *cache, const void *addr, size_t len, uint32_t access,
			     const struct regcache_region **region)
{
	struct rgc_entry *entry;
	struct rgc_thread_holds *own;
	enum rgc_hold_result result;
	uint64_t access_seq;

	if (RGC_UNLIKELY(!cache))
		return -EINVAL;
	own = rgc_own_holds(&cache->holds);
	if (RGC_UNLIKELY(!own) || !rgc_gates_are_open(cache) || RGC_UNLIKELY(!region))
		return get_slowly(cache, addr, len, access, region);
	entry = rgc_entry_at(&cache->pool, rgc_index_guess_quickly(&cache->index, (uintptr_t)addr));
	access_seq = access_seq_of(entry);
	if (!serves(entry, access_seq, own->plain_mask, (uintptr_t)addr, len, access))
		return get_by_walking(own, addr, len, access, region);
	result = rgc_slot_fill(own, entry);
	if (result == RGC_HOLD_FAILED)
		return get_guessed(own, addr, len, access, region, entry);
	if (result == RGC_HOLD_STALE || RGC_UNLIKELY(access_seq_of(entry) != access_seq))
		return put_and_get_guessed(own, addr, len, access, region, entry);
	RGC_BUMP(&own->hits);
	*region = &entry->region;
	return 0;
}

/* A hit on host memory in any space, or else NULL. */
RGC_INLINE struct rgc_entry *hit_in_space(struct regcache *cache, struct rgc_thread_holds *own,
					  const struct regcache_request *req)
{
	const struct rgc_scope scope = { req->space, REGCACHE_MEMORY_HOST };
	uint64_t mask = req->space ? rgc_access_seq(cache->exact_rights, 0) : cache->plain_mask,
		 access_seq;
	struct rgc_entry *entry;

	if (!rgc_gates_are_open(cache))
		return NULL;
	entry = rgc_entry_at(
		&cache->pool,
		rgc_index_guess_quickly(&cache->index, req->addr + rgc_index_offset(scope)));
	access_seq = access_seq_of(entry);
	if (!serves(entry, access_seq, mask, req->addr, req->len, req->access) ||
	    (req->space && (!rgc_scope_equal(rgc_entry_scope(entry), scope) ||
			    RGC_READ_ONCE(&rgc_side_of(entry)->watcher))))
		return NULL;
	return hold_checked(cache, own, entry, access_seq) ? entry : NULL;
}

/* Each candidate is got as if the caller had named it, so that its own monitor is asked. */
static RGC_NOINLINE int find_in_any_memory(struct regcache *cache,
					   const struct regcache_request *req,
					   const struct regcache_region **region)
{
	struct rgc_candidates candidates = { 0 };
	struct regcache_request one = *req;
	int err = rgc_check_and_enter(cache, req);

	if (err)
		return err;
	for (err = -ENOENT; err == -ENOENT && rgc_next_candidate(cache, &candidates, &one);)
		err = get_any(cache, &one, region);
	return err;
}

RGC_INLINE int get_whole(struct regcache *cache, const struct regcache_request *req,
			 const struct regcache_region **region)
{
	struct rgc_thread_holds *own = rgc_own_holds(&cache->holds);
	bool simple = own && !(req->flags & ~HIT_FLAGS) &&
		      (RGC_LIKELY(!req->memory) ||
		       (req->memory == REGCACHE_MEMORY_ANY && req->flags & REGCACHE_GET_FIND));
	struct rgc_entry *entry = simple ? hit_in_space(cache, own, req) : NULL;

	if (entry)
		return hit(own, entry, region);
	return RGC_UNLIKELY(req->memory == REGCACHE_MEMORY_ANY)
		       ? find_in_any_memory(cache, req, region)
		       : get_any(cache, req, region);
}

int rgc_request_read(const struct regcache *cache, const struct regcache_request *theirs,
		     struct regcache_request *ours)
{
	if (rgc_sized_read(ours, sizeof(*ours), theirs, REQUEST_SIZE_1_0) == 0)
		return 0;
	rgc_log(&cache->config.log, REGCACHE_LOG_ERROR,
		"a request's size is not set, or it has fields that this version lacks");
	return -EINVAL;
}

/* For a program that was built with another version's struct. */
static RGC_NOINLINE int get_resized(struct regcache *cache, const struct regcache_request *req,
				    const struct regcache_region **region)
{
	struct regcache_request ours;

	return rgc_request_read(cache, req, &ours) ? -EINVAL : get_whole(cache, &ours, region);
}

int regcache_get_ex(struct regcache *cache, const struct regcache_request *req,
		    const struct regcache_region **region)
{
	if (RGC_UNLIKELY(!cache || !req || !region))
		return -EINVAL;
	return RGC_LIKELY(req->size == sizeof(*req)) ? get_whole(cache, req, region)
						     : get_resized(cache, req, region);
}
