/* SPDX-License-Identifier: BSD-2-Clause */
/* A cache, and what its parts call in one another. docs/architecture.md gives the picture. */
#ifndef RGC_CACHE_H
#define RGC_CACHE_H

#include <errno.h>

#include "core/config.h"
#include "core/ghosts.h"
#include "core/holds.h"
#include "core/index.h"
#include "monitor/inbox.h"
#include "monitor/monitor.h"

#define RGC_REMOTE_RIGHTS                                                                          \
	((uint32_t)(REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE | REGCACHE_REMOTE_ATOMIC))
#define RGC_RIGHTS (RGC_REMOTE_RIGHTS | REGCACHE_LOCAL_WRITE)

#define RGC_MAX_DEVICE_KINDS 8

/* In inbox.pending, so that a hit reads one word for this and for queued events. */
#define RGC_HAS_DEAD UINT64_C(1)

/* rgc_event.kind */
enum {
	RGC_EVENT_SPACE = 1 << 0,   /* the detail is a space */
	RGC_EVENT_MONITOR = 1 << 1, /* the detail is the subscription that heard it */
};

struct rgc_subscription {
	struct rgc_hearer hearer;
	struct regcache *cache;
	struct regcache_monitor *monitor;
	uint32_t kind; /* of memory */
};

/* What a get wants. */
struct rgc_want {
	struct rgc_range range;
	struct rgc_key key;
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
	bool spoiled; /* its pages may have changed */
	struct rgc_waiter *waiters;
};

/* Entries that nobody holds or can find, on their way to dereg(). Linked by `next`. */
struct rgc_batch {
	uint32_t first, count;
};

struct rgc_queue {
	uint32_t head, tail;
	size_t regions, bytes; /* parked ones included */
};

struct rgc_keys {
	uint32_t *buckets; /* NULL until the first regcache_get_key() */
	size_t size, count;
};

struct rgc_reaper {
	pthread_t thread;
	_Atomic uint32_t phase, mood;
};

struct regcache {
	/* Constant while it is open, and a forked child inherits them. */
	uint32_t gate_mask;
	uint32_t exact_rights; /* those that a hit must not have unasked */
	uint64_t plain_mask;   /* the same in a seal, and the bit that says "not plain" */
	struct regcache_backend backend;
	struct rgc_config config;
	struct rgc_subscription host;
	bool owns_monitor;

	/* Inherited too. Each change is a single store, so a fork finds them whole. */
	struct rgc_subscription devices[RGC_MAX_DEVICE_KINDS];
	_Atomic uint32_t device_count;
	uint32_t generation; /* of the processes that have used it */
	_Atomic uint32_t warned;
	struct regcache *_Atomic next_in_process;

	/* From here on, fork leaves zeroes, and the child's first call starts afresh. */
	struct rgc_lanes lanes;
	struct rgc_pool pool;
	alignas(RGC_LINE) struct rgc_index index;
	alignas(RGC_LINE) atomic_bool ready;
	struct rgc_lock setup; /* for getting ready, and for attaching monitors */
	_Atomic uint32_t visitors;
	struct rgc_reaper reaper;

	/* Its lock is "the cache's lock". Nothing that allocates or unmaps runs under it. */
	struct rgc_inbox inbox;
	struct rgc_tree tree;
	struct rgc_queue queues[2];
	struct rgc_pending *pending;
	struct rgc_batch dead;
	uint32_t serial; /* for seals */
	size_t entries;	 /* in use, and not yet in a batch */
	struct rgc_ghosts ghosts;
	struct rgc_keys keys;
	struct regcache_stats stats;
	uint64_t errands_begun; /* work on the cache by threads that hold nothing */
	_Atomic uint64_t errands_done, dereg_errors;
};

#define RGC_CACHE_INHERITED offsetof(struct regcache, lanes)

/* invalidate.c */

extern RGC_HIDDEN const struct rgc_inbox_ops rgc_cache_inbox_ops;

static inline void rgc_cache_lock(struct regcache *cache)
{
	rgc_inbox_lock(&cache->inbox, &rgc_cache_inbox_ops, cache);
}

static inline void rgc_cache_unlock(struct regcache *cache)
{
	rgc_inbox_unlock(&cache->inbox, &rgc_cache_inbox_ops, cache);
}

void rgc_subscribe(struct regcache *cache, struct rgc_subscription *subscription,
		   struct regcache_monitor *monitor, uint32_t kind);
/* The subscription whose monitor vouches for this memory, or NULL. */
const struct rgc_subscription *rgc_device_subscription(const struct regcache *cache,
						       uint32_t memory);

static inline const struct rgc_subscription *rgc_subscription_for(const struct regcache *cache,
								  uint32_t memory)
{
	return REGCACHE_MEMORY_KIND(memory) ? rgc_device_subscription(cache, memory) : &cache->host;
}

/* Asks the monitor of a held entry, if it is one that must be asked. Bars the entry if it says no.
 */
bool rgc_validate(struct regcache *cache, struct rgc_entry *entry);

/* open.c */

int rgc_cache_start(struct regcache *cache);

/* Readies the cache for use in this process. */
static inline int rgc_cache_enter(struct regcache *cache)
{
	return RGC_LIKELY(cache->ready) ? 0 : rgc_cache_start(cache);
}

/* True for a region that was got before a fork, which is the parent's to deregister. */
static inline bool rgc_is_inherited(const struct regcache *cache, const struct rgc_entry *entry)
{
	return !cache->ready ||
	       (cache->generation > 1 && rgc_chunk_of(entry)->generation != cache->generation);
}

/* process.c */

int rgc_process_add(struct regcache *cache);
void rgc_process_remove(struct regcache *cache);

/* lookup.c */

struct rgc_lookup {
	struct regcache *cache;
	struct rgc_lane *lane; /* may be NULL */
	struct rgc_want want;
	struct rgc_entry *held;
	bool slipped; /* `held` is of no use, and must be put */
	/* If nothing covered the range, the tree's version then; a miss need not search again. */
	bool saw_nothing;
	uint64_t version;
	struct rgc_trail trail; /* of the last search, which was made at that version or later */
	/* Of the regions that cover the range with the wrong rights: */
	bool wrong_rights;
	uint32_t their_rights;
};

void rgc_lookup_init(struct rgc_lookup *lookup, struct regcache *cache,
		     const struct regcache_request *req);
/* Takes no lock. False may be wrong while the cache is being changed. */
bool rgc_lookup(struct rgc_lookup *lookup);
/* Needs the lock. If it takes hold of anything, rgc_lookup_confirm() must follow without it. */
bool rgc_lookup_locked(struct rgc_lookup *lookup);
bool rgc_lookup_confirm(struct rgc_lookup *lookup);

static inline bool rgc_rights_suit(const struct regcache *cache, uint32_t has, uint32_t wanted)
{
	return !((has ^ wanted) & (wanted | cache->exact_rights));
}

/* put.c */

void rgc_put(struct regcache *cache, struct rgc_entry *entry);

/* miss.c */

/* `monitor` may be NULL. `trusted`: it has admitted the get, so what is cached may be used. */
int rgc_miss(struct rgc_lookup *lookup, const struct regcache_request *req,
	     struct regcache_monitor *monitor, bool trusted);

/* widen.c */

enum rgc_widening {
	RGC_WIDENED_BY_MERGE = 1 << 0,
	RGC_WIDENED_BY_UPGRADE = 1 << 1,
};

/* These need the lock. */

/* Adds the ranges and rights of the regions that `what` may replace. Returns how. */
uint32_t rgc_widen(const struct rgc_lookup *lookup, struct rgc_want *what);
/* Stops keeping the regions that `what` replaces. */
void rgc_supersede(struct regcache *cache, const struct rgc_want *what, struct rgc_batch *batch);

/* register.c */

struct rgc_tally {
	uint64_t errors, ns;
};

/* Calls reg() for a fresh entry, evicting for as long as that may help. Needs no lock held. */
int rgc_register(struct regcache *cache, const struct regcache_request *req,
		 const struct rgc_want *what, struct rgc_entry *entry, struct rgc_tally *tally);
void rgc_explain_failure(struct regcache *cache, const struct rgc_want *what, int err);

/* place.c: the life of an entry. All of these need the lock. */

/* Puts a fresh entry in the tree, where everything passes it by until rgc_place(). */
void rgc_plant(struct regcache *cache, struct rgc_entry *entry, const struct rgc_lookup *lookup);
/* Makes it findable, before the lock is dropped. The caller has its one hold. */
void rgc_place(struct regcache *cache, struct rgc_entry *entry, enum rgc_place place);
/* Stops hits on an entry. If it is held its key stays valid; if not it joins the batch. */
void rgc_loosen(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
/* The same, but its key dies too. */
void rgc_bar(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
/* For an entry whose count has reached 0, and can never rise again. */
void rgc_condemn(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);

static inline bool rgc_is_kept(const struct rgc_entry *entry)
{
	return rgc_place_of(entry) <= RGC_PLACE_PARKED_MAIN;
}

/* evict.c: all of these need the lock. */

void rgc_queue_join(struct regcache *cache, struct rgc_entry *entry);
void rgc_queue_leave(struct regcache *cache, struct rgc_entry *entry);
/* For a parked entry whose count has reached 0. */
void rgc_unpark(struct regcache *cache, struct rgc_entry *entry);
/* Evicts what it must to keep a new region. Returns its place, which is loose if it cannot. */
enum rgc_place rgc_make_room(struct regcache *cache, const struct rgc_want *what,
			     struct rgc_ghost ghost, struct rgc_batch *batch);
/* Evicts up to that many idle regions. */
void rgc_evict(struct regcache *cache, size_t count, struct rgc_batch *batch);

/* reap.c */

/* Needs the lock; safe inside a hook. Call it after adding to the dead list. */
void rgc_note_dead(struct regcache *cache);
/* Needs the lock. Returns the dead list, for rgc_unlock_and_bury(). */
static inline struct rgc_batch rgc_take_dead(struct regcache *cache)
{
	struct rgc_batch batch = cache->dead;

	if (batch.count) {
		cache->dead = (struct rgc_batch){ 0 };
		cache->stats.dead_bytes = 0;
		cache->inbox.pending &= ~RGC_HAS_DEAD;
	}
	return batch;
}

/* Drops the lock, and then deregisters the batch. Returns the first error. */
int rgc_unlock_and_bury(struct regcache *cache, struct rgc_batch batch);
void rgc_reap(struct regcache *cache);
/* Ends the entry's watch, if it has one. */
void rgc_unwatch(struct rgc_entry *entry, struct rgc_range range);

/* Starts the reaper, if the backend allows one and it has not been tried. */
void rgc_reaper_start(struct regcache *cache);
void rgc_reaper_stop(struct regcache *cache);

/* keys.c: these need the lock. */

void rgc_keys_add(struct regcache *cache, struct rgc_entry *entry);
void rgc_keys_remove(struct regcache *cache, struct rgc_entry *entry);
void rgc_keys_destroy(struct rgc_keys *keys);

/* inspect.c */

int rgc_print_stats(struct regcache *cache, int fd);

#endif
