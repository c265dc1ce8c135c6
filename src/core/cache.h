/* SPDX-License-Identifier: BSD-2-Clause */
/* A cache, as the files of this folder share it. docs/architecture.md gives the picture. */
#pragma once

#include <errno.h>

#include "core/config.h"
#include "core/store/holds.h"
#include "core/store/index.h"
#include "core/store/keys.h"
#include "core/store/partition.h"
#include "core/store/polled.h"
#include "core/store/reuse.h"
#include "monitor/monitor.h"
#include "runtime/jobs.h"
#include "sync/event_queue.h"

#define RGC_REMOTE_RIGHTS                                                                          \
	((uint32_t)(REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE | REGCACHE_REMOTE_ATOMIC))
#define RGC_RIGHTS (RGC_REMOTE_RIGHTS | REGCACHE_LOCAL_WRITE)

#define RGC_MAX_DEVICE_KINDS 8

/* In `warned`, above the bits for each rgc_watch_result. */
#define RGC_WARNED_OF_SPLITS (1u << RGC_WATCH_RESULTS)

/* In events.pending, so that a hit reads one word for this and for queued events. */
#define RGC_HAS_DEAD UINT64_C(1)

struct rgc_subscription {
	struct rgc_subscriber subscriber;
	struct regcache *cache;
	struct regcache_monitor *monitor;
	uint32_t kind; /* of memory */
};

/* What a get wants. */
struct rgc_want {
	struct rgc_range range;
	struct rgc_scope scope;
	uint32_t access;
};

struct rgc_waiter {
	struct rgc_waiter *next;
	_Atomic uint32_t released;
};

/* A miss between its watch and its publication. It lives on that thread's stack. */
struct rgc_pending {
	struct rgc_pending *next;
	struct rgc_want what;
	bool invalidated; /* its pages may have changed */
	struct rgc_waiter *waiters;
};

/* Entries that nobody holds or can find, on their way to dereg(). Linked by `next`. */
struct rgc_batch {
	uint32_t first, count;
};

/* rgc_reaper.sleep_state */
enum {
	RGC_REAPER_POLLING,
	RGC_REAPER_ASLEEP,
	RGC_REAPER_STOPPING
};

struct rgc_reaper {
	pthread_t thread;
	_Atomic uint32_t phase, sleep_state;
	/* Under the cache's lock: the regions that it has taken, and the bytes of its last batch.
	 */
	uint64_t taken;
	size_t bytes;
	_Atomic uint64_t done; /* of those regions */
};

/* What a cache cannot evict or have evicted: in itself, and then in all the others. */
struct rgc_obstacles {
	size_t regions[2], bytes[2];
};

/* A request that reg() refused after a thorough effort. */
struct rgc_failure {
	struct rgc_want what;
	struct rgc_obstacles obstacles;
	size_t evicted, memlock;
	uint64_t until_ns;
	bool unforeseen; /* no earlier failure was like it */
};

#define RGC_FAILURES 16

/* For core/room.c */
struct rgc_futility {
	struct rgc_failure failures[RGC_FAILURES]; /* a ring */
	uint32_t last;
	uint32_t spent_seq; /* while the cache's `seq` is this, */
	size_t spent;	    /* so many bytes of room were made in vain, and are unused */
};

/* For core/give_way.c */
struct rgc_sharing {
	uint64_t alone_until_ns; /* what others gave up did not help */
	uint32_t grants;	 /* by those that had more */
	size_t regions, bytes;	 /* kept, when their effect was last checked */
	uint64_t miss_evicted;	 /* when it last found the device full */
	uint64_t gets;		 /* when another cache last asked it for room */
	uint32_t unused_for;	 /* so many of those requests */
};

/* For core/splits.c */
struct rgc_splits {
	uint64_t next_sample; /* in stats.misses */
	_Atomic uint32_t evidence;
	size_t share; /* the most regions that it may keep on that evidence; 0: any number */
};

/* For core/poll.c */
struct rgc_poll {
	struct rgc_polled ring;
	bool asking;
	uint64_t answers;
	/* The one in question. Whichever of the asker and dereg() finds it cleared frees it. */
	struct rgc_entry *_Atomic entry;
};

struct regcache {
	/* Constant while it is open, and a forked child inherits them. */
	uint32_t gate_mask;
	uint32_t exact_rights; /* those that a hit must not have unasked */
	uint64_t plain_mask;   /* the same in access_seq, and the bit that says "not plain" */
	struct regcache_backend backend;
	struct rgc_config config; /* but its limits and the next field change, under the lock */
	size_t max_regions_asked;
	struct rgc_subscription host;
	bool owns_monitor, checks_forks;
	bool needs_no_watch; /* of host memory */

	/* Inherited too. Each change is a single store, so a fork finds them whole. */
	struct rgc_subscription devices[RGC_MAX_DEVICE_KINDS];
	_Atomic uint32_t device_count;
	uint32_t generation; /* of the processes that have used it */
	_Atomic uint32_t warned;
	struct rgc_trust trust;
	struct regcache *_Atomic next_in_process;

	/* From here on, fork leaves zeroes, and the child's first call starts afresh. */
	struct rgc_holds holds;
	struct rgc_entry_pool pool;
	alignas(RGC_LINE) struct rgc_index index;
	alignas(RGC_LINE) atomic_bool ready;
	struct rgc_lock setup;	   /* for getting ready, and for attaching monitors */
	_Atomic uint32_t visitors; /* threads in rgc_for_each_cache() that are at work on it */
	struct rgc_reaper reaper;

	/* Its lock is "the cache's lock". Nothing that allocates or unmaps runs under it. */
	struct rgc_event_queue events;
	struct rgc_set live;	 /* what gets may hit */
	struct rgc_set uncached; /* apart, so that no get or precaution meets them */
	struct rgc_pending *pending;
	struct rgc_batch dead;
	uint32_t seq;	/* for entries' access_seq */
	size_t entries; /* in use, and not yet in a batch */
	size_t bytes;	/* of those that have been published */
	struct rgc_keys keys;
	struct rgc_futility futility;
	struct rgc_sharing sharing;
	struct rgc_splits splits;
	struct rgc_reuse reuse;
	struct regcache_stats stats; /* but for those that regcache_read_stats() adds */
	uint64_t inflight_ops_begun; /* work on the cache by threads that hold nothing */
	_Atomic uint64_t inflight_ops_done, dereg_errors, misuses;
	struct rgc_cost piece_cost, dereg_cost; /* with REGCACHE_BACKEND_PARALLEL */
	struct rgc_poll poll;
	struct rgc_partitions partitions;
};

#define RGC_CACHE_INHERITED offsetof(struct regcache, holds)

/* Then the dead regions wait for a miss or a flush, and nobody is told of them. */
static inline bool rgc_is_lazy(const struct regcache *cache)
{
	return RGC_UNLIKELY(cache->config.flags & REGCACHE_LAZY_DEREG);
}

/* These need the lock. */
static inline struct rgc_totals rgc_kept(const struct regcache *cache)
{
	return rgc_totals_of(&cache->partitions);
}

static inline struct rgc_queues *rgc_queues_of(struct regcache *cache,
					       const struct rgc_entry *entry)
{
	return &rgc_partition_of(&cache->partitions, entry)->queues;
}

static inline size_t rgc_max_regions_of(const struct regcache *cache,
					const struct rgc_partition *part)
{
	return RGC_UNLIKELY(part->memory) ? cache->config.max_device_regions
					  : cache->config.max_regions;
}

static inline size_t rgc_max_bytes_of(const struct regcache *cache,
				      const struct rgc_partition *part)
{
	return RGC_UNLIKELY(part->memory) ? cache->config.max_device_bytes
					  : cache->config.max_bytes;
}

static inline bool rgc_is_private(const struct regcache_request *req)
{
	return RGC_UNLIKELY(req->flags & (REGCACHE_GET_PRIVATE | REGCACHE_GET_DMABUF)) &&
	       !(req->flags & REGCACHE_GET_KEEP);
}

static inline bool rgc_is_polled(const struct regcache *cache, const struct rgc_entry *entry)
{
	const struct regcache_monitor *watcher = rgc_entry_watcher(entry);

	return watcher && watcher->ops.freed && !(cache->config.flags & REGCACHE_NO_POLL);
}

/* False in a forked child, until its first get. */
static inline bool rgc_cache_is_ready(const struct regcache *cache)
{
	if (RGC_UNLIKELY(cache->checks_forks))
		rgc_fork_check();
	return cache->ready;
}

/* True for a region that was got before a fork, which is the parent's to deregister. */
static inline bool rgc_is_inherited(const struct regcache *cache, const struct rgc_entry *entry)
{
	return !rgc_cache_is_ready(cache) ||
	       (cache->generation > 1 && rgc_chunk_of(entry)->generation != cache->generation);
}

/* In the order in which an event passes them. The caller reads the entry's state afterwards. */
RGC_INLINE bool rgc_gates_are_open(struct regcache *cache)
{
	return RGC_LIKELY(!(rgc_gate & cache->gate_mask)) && RGC_LIKELY(!cache->events.pending);
}

/* Calls the backend, so it needs no lock held. */
static inline size_t rgc_max_len_for(const struct regcache *cache,
				     const struct regcache_request *req)
{
	const struct regcache_backend *backend = &cache->backend;
	size_t lower = 0;

	if (RGC_UNLIKELY(backend->max_len_for))
		lower = backend->max_len_for(backend->ctx, req->space, req->memory);
	return lower ? rgc_min(backend->max_len, lower) : backend->max_len;
}

static inline bool rgc_rights_suit(const struct regcache *cache, uint32_t has, uint32_t wanted)
{
	return !((has ^ wanted) & (wanted | cache->exact_rights));
}
