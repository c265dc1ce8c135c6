/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * regcache: a cache of memory registrations.
 *
 * Errors:  0 or a negative errno. Outputs are untouched on failure.
 * Structs: those that the caller allocates start with `size`; zero in a field means its
 *          default; an unknown flag or a non-zero unknown tail is -EINVAL.
 * Threads: every call is thread-safe, and a region may be put by any thread.
 */
#ifndef REGCACHE_H
#define REGCACHE_H

#include <stddef.h>
#include <stdint.h>

/* Of these headers. regcache_version() gives that of the library that is running. */
#define REGCACHE_VERSION_MAJOR 1
#define REGCACHE_VERSION_MINOR 1
#define REGCACHE_VERSION_AT_LEAST(major, minor)                                                    \
	(REGCACHE_VERSION_MAJOR * 1000 + REGCACHE_VERSION_MINOR >= (major)*1000 + (minor))

#define REGCACHE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

struct regcache;
struct regcache_monitor;

/* Rights. Local read is always granted. */
enum {
	REGCACHE_LOCAL_WRITE = 1 << 0,
	REGCACHE_REMOTE_READ = 1 << 1,
	REGCACHE_REMOTE_WRITE = 1 << 2,
	REGCACHE_REMOTE_ATOMIC = 1 << 3,
};

/* regcache_config.flags */
enum {
	REGCACHE_MERGE = 1 << 0,	/* a miss may absorb the regions that it overlaps */
	REGCACHE_EXACT_ACCESS = 1 << 1, /* a hit never has more remote rights than asked */
	REGCACHE_NO_IDLE = 1 << 2,	/* share while held, deregister at the last put */
	REGCACHE_KEEP_SHARED = 1 << 3,	/* keep shared and file mappings: nobody truncates them */
	REGCACHE_FI_ENV = 1 << 4,	/* also obey libfabric's FI_MR_CACHE_* variables */
	REGCACHE_TIME_REG = 1 << 5,	/* measure regcache_stats.reg_ns */

	/* Since 1.1 */
	REGCACHE_LAZY_DEREG = 1 << 6, /* only a miss, a flush, a retire or the close runs dereg() */
	REGCACHE_WHOLE_ALLOCATIONS = 1 << 7, /* a miss in device memory widens to its allocation */
	REGCACHE_NO_POLL = 1 << 8,	     /* never ask a device's monitor what has been freed */
};

/* regcache_request.flags */
enum {
	REGCACHE_GET_FIND = 1 << 0,    /* a hit or -ENOENT; never registers */
	REGCACHE_GET_PRIVATE = 1 << 1, /* exact bytes and rights, unshared, gone at its last put */
	REGCACHE_GET_DMABUF = 1 << 2,  /* fd and fd_offset name the memory; PRIVATE unless KEEP */

	/*
	 * Since 1.1. Keep this shared or file mapping: nobody truncates it. With DMABUF: `addr` is
	 * where those bytes are mapped, so keep the region by that address, like any other.
	 */
	REGCACHE_GET_KEEP = 1 << 3,
};

/* regcache_backend.flags */
enum {
	REGCACHE_BACKEND_ANY_THREAD = 1 << 0,	 /* a thread of the library's may run dereg() */
	REGCACHE_BACKEND_FLUSH_ON_FORK = 1 << 1, /* fork() first deregisters the idle regions */

	/* Since 1.1 */
	REGCACHE_BACKEND_FOLLOWS_WRITES = 1 << 2, /* reg() pins for writing, or not at all */
	REGCACHE_BACKEND_VAGUE_ERRORS = 1 << 3,	  /* -EINVAL and -EFAULT may mean "full" */
	REGCACHE_BACKEND_PARALLEL = 1 << 4,  /* our threads may run reg() and dereg() at once */
	REGCACHE_BACKEND_ON_DEMAND = 1 << 5, /* regions of host memory follow page changes */
};

/* Kinds of memory. A host may give its own meaning to those from 128 to 255. */
enum {
	REGCACHE_MEMORY_HOST = 0,
	REGCACHE_MEMORY_CUDA = 1,
	REGCACHE_MEMORY_ROCM = 2,
	REGCACHE_MEMORY_ZE = 3,
	REGCACHE_MEMORY_NEURON = 4,

	/* Since 1.1. For REGCACHE_GET_FIND, and with no device's number: any kind and device. */
	REGCACHE_MEMORY_ANY = 127,
};

/* regcache_request.memory holds a kind and a device's number. */
#define REGCACHE_MEMORY(kind, device) ((uint32_t)(kind) | (uint32_t)(device) << 8)
#define REGCACHE_MEMORY_KIND(memory) (0xffu & (uint32_t)(memory))
#define REGCACHE_MEMORY_DEVICE(memory) ((uint32_t)(memory) >> 8)

/* The levels that regcache_config.log receives */
enum {
	REGCACHE_LOG_ERROR = 1,
	REGCACHE_LOG_WARN = 2,
	REGCACHE_LOG_INFO = 3,
	REGCACHE_LOG_DEBUG = 4, /* each reg() and dereg() */
};

/* regcache_stats.fallbacks: why the cache keeps less, or hits more slowly, than it could */
enum {
	REGCACHE_FALLBACK_DISCARD = 1 << 0, /* a discard that no hook saw may be under way */
	REGCACHE_FALLBACK_CALL = 1 << 1,    /* a hooked memory call has not returned */
	REGCACHE_FALLBACK_PROBE = 1 << 2, /* after an unmap that no hook saw, hits ask the kernel */
	REGCACHE_FALLBACK_VMAS = 1 << 3,  /* our share of vm.max_map_count is spent */
	REGCACHE_FALLBACK_DESCRIPTOR = 1 << 4, /* a monitor's descriptor is lost */
	REGCACHE_FALLBACK_PATCHES = 1 << 5,    /* another library has undone the patches */
	REGCACHE_FALLBACK_WRITABLE = 1 << 6,   /* libc's code is writable: hits check the patches */
	REGCACHE_FALLBACK_SUSPENDED = 1 << 7,  /* by regcache_suspend() */
};

struct regcache_request {
	size_t size;
	uintptr_t addr;
	size_t len;
	uint32_t access;
	uint32_t flags;
	uint64_t space;	 /* part of the key: a peer, an endpoint, an ordering class */
	uint32_t memory; /* part of the key: 0 is host memory, else REGCACHE_MEMORY() */
	int32_t fd;	 /* borrowed for the call */
	uint64_t fd_offset;
	void *arg; /* handed to reg() on a miss */
};

/*
 * Allocated by the library; constant while it is held. Covers the whole request. It never
 * grows, so that it and its state fit one cache line: other properties come from functions.
 */
struct regcache_region {
	uintptr_t addr;
	size_t len;
	uint64_t iova; /* what `addr` is called on the wire, or in our own mapping of a peer */
	uint64_t lkey, rkey;
	void *desc; /* struct ibv_mr *, fi_mr_desc(), ... */
	uint32_t access;
};

/* For a backend made of backends: a region of its own making, to hand to a member. */
struct regcache_region_part {
	struct regcache_region region;
	uint64_t reserved;
};

/*
 * reg() gets the caller's request, and a region with addr, len, access and iova (= addr) filled
 * in. It registers what the region says, which may be wider than the request, and sets iova,
 * the keys and desc; it cannot change the rest. -ENOMEM, -ENOSPC and -EAGAIN mean "evict and try
 * again"; after any other error only a widened request is retried, at its exact range and rights.
 * dereg() runs once for each successful reg().
 *
 * Both run on a thread that called into this cache (but see `flags`), with no library lock held:
 * they may allocate, unmap, flush and invalidate. Without REGCACHE_LAZY_DEREG any get or put may
 * run dereg(), so neither callback may take a lock that the caller holds around those. With
 * REGCACHE_BACKEND_ANY_THREAD the cache also gives up idle regions when another finds its device
 * full; the library's thread deregisters those, never the other cache's caller.
 */
struct regcache_backend {
	size_t size;
	void *ctx;
	int (*reg)(void *ctx, const struct regcache_request *req, struct regcache_region *region);
	int (*dereg)(void *ctx, struct regcache_region *region);
	void (*close)(void *ctx); /* optional; the cache owns the backend once it is open */
	size_t data_size;	  /* for regcache_region_data(); at most 64 KiB */
	size_t align;		  /* what the device needs; 0: nothing */
	size_t max_len;		  /* 0: no limit */
	uint32_t access;	  /* the rights that it can grant; 0: all */
	uint32_t flags;
	size_t max_regions; /* the most that the device can register; 0: no limit */

	/* Since 1.1. Optional: a lower max_len, or 0, for pieces and widening in this scope. */
	size_t (*max_len_for)(void *ctx, uint64_t space, uint32_t memory);
};

struct regcache_config {
	size_t size;
	const char *name; /* for messages; copied */
	uint32_t flags;
	size_t align;	    /* 0: the page size; 1: byte-exact */
	size_t max_regions; /* SIZE_MAX: unlimited. Only idle regions are evicted */
	size_t max_bytes;
	struct regcache_monitor *monitor; /* borrowed. NULL: REGCACHE_MONITOR, else "auto" */
	/* Runs on any thread that may run dereg(), perhaps on several at once. */
	void (*log)(void *arg, int level, const char *message);
	void *log_arg;

	/* Since 1.1 */
	uint64_t max_idle_ms; /* a region that nothing uses for so long goes. UINT64_MAX: never */
	/* For each device. The two limits above are the host's, and the defaults if they are set.
	 */
	size_t max_device_regions;
	size_t max_device_bytes;
};

/* Since 1.1. As in regcache_config; regcache_set_limits() leaves those that are 0 as they are. */
struct regcache_limits {
	size_t size;
	size_t max_regions;
	size_t max_bytes;
	uint64_t max_idle_ms;
	size_t max_device_regions;
	size_t max_device_bytes;
};

struct regcache_stats {
	size_t size;
	uint64_t hits, misses, merges, upgrades, evictions, invalidations;
	uint64_t unwatched; /* registrations that could not be kept safely */
	uint64_t reg_errors, dereg_errors;
	uint64_t regions, bytes; /* kept now */
	uint64_t dead_bytes;	 /* idle and no longer kept, but not yet deregistered */

	/* Why gets missed. These add up to `misses`. */
	uint64_t miss_new, miss_evicted, miss_invalidated, miss_rights, miss_unwatched;
	uint64_t miss_private;

	/* Why registrations could not be kept safely. These add up to `unwatched`. */
	uint64_t unwatched_no_monitor; /* no monitor for that kind of memory */
	uint64_t unwatched_shared;     /* a shared or file mapping */
	uint64_t unwatched_changing;   /* the pages were changing, or can change unannounced */
	uint64_t unwatched_refused;    /* the monitor could not watch the range */

	uint64_t over_limit; /* registrations that were not kept for want of room */
	uint64_t reg_ns;     /* time in reg(), with REGCACHE_TIME_REG or REGCACHE_STATS=1 */

	/* Since 1.1 */
	uint64_t fallbacks; /* the bits of those that are in force now */
	uint64_t misuses;   /* calls on a region that nobody holds, or on the wrong cache */
	uint64_t deferred; /* registrations not kept, since new mappings are being used only once */
	uint64_t expired;  /* the evictions that max_idle_ms caused */
	uint64_t device_regions, device_bytes; /* the part of `regions` and `bytes` in devices */
};

enum regcache_flush {
	REGCACHE_FLUSH_DEAD,   /* the invalidated regions that nobody holds */
	REGCACHE_FLUSH_OLDEST, /* those, and the idle region that is next to be evicted */
	REGCACHE_FLUSH_IDLE,   /* every region that nobody holds */
};

/* `config` may be NULL. After a failure it is the caller who calls the backend's close(). */
REGCACHE_API int regcache_open(const struct regcache_backend *backend,
			       const struct regcache_config *config, struct regcache **cache);
/* -EBUSY, and still usable, while a region is held or anything else uses its own monitor. */
REGCACHE_API int regcache_close(struct regcache *cache);
/*
 * Since 1.1. A close that also logs and deregisters the regions that are held, and returns how many
 * there were. They must not be put or read afterwards. -EBUSY while anything else uses its monitor.
 */
REGCACHE_API int regcache_destroy(struct regcache *cache);

/* Since 1.1. Evicts what is idle and no longer fits. */
REGCACHE_API int regcache_set_limits(struct regcache *cache, const struct regcache_limits *limits);
REGCACHE_API int regcache_read_limits(struct regcache *cache, struct regcache_limits *limits);

REGCACHE_API int regcache_get(struct regcache *cache, const void *addr, size_t len, uint32_t access,
			      const struct regcache_region **region);
REGCACHE_API int regcache_get_ex(struct regcache *cache, const struct regcache_request *req,
				 const struct regcache_region **region);
/*
 * Since 1.1. Gets a range of any length as the fewest regions whose borders lie at multiples of
 * `unit` from its start: all of them, or none. `*count` is the length of `regions` going in, and
 * the number used coming out. -ENOBUFS: they are too few, and `*count` is the number needed.
 */
REGCACHE_API int regcache_get_pieces(struct regcache *cache, const struct regcache_request *req,
				     size_t unit, const struct regcache_region **regions,
				     size_t *count);
/*
 * The target's check of an incoming access. Takes a reference. -ENOENT: no such key; -ERANGE:
 * out of bounds; -EACCES: a right is missing; -EAGAIN: a page change is being reported.
 */
REGCACHE_API int regcache_get_key(struct regcache *cache, uint64_t rkey, uint64_t iova, size_t len,
				  uint32_t access, const struct regcache_region **region);
/* One more reference to a region that the caller holds. */
REGCACHE_API void regcache_hold(struct regcache *cache, const struct regcache_region *region);
REGCACHE_API void regcache_put(struct regcache *cache, const struct regcache_region *region);

/* The backend's data_size zeroed bytes; they never move. */
REGCACHE_API void *regcache_region_data(const struct regcache_region *region);
/* Since 1.1. The `space` and `memory` of its request; either may be NULL. -EINVAL for a part. */
REGCACHE_API int regcache_region_scope(const struct regcache_region *region, uint64_t *space,
				       uint32_t *memory);
/* Makes regcache_region_data(&part->region) return `data`, which has an even address. */
REGCACHE_API void regcache_region_part_init(struct regcache_region_part *part, void *data);
/*
 * Since 1.1. Non-zero while this thread runs reg() or dereg() for any cache. A cache in a lower
 * layer should then stand aside, so that nothing is kept twice.
 */
REGCACHE_API int regcache_in_callback(void);
/* 0 if gets may hit a held region and its pages are known to be unchanged, else -ESTALE. */
REGCACHE_API int regcache_check(struct regcache *cache, const struct regcache_region *region);

/*
 * A put that also revokes the region. 0: the key is dead. -EINPROGRESS: others hold the
 * region, and the last of them will deregister it. Anything else is dereg()'s error.
 */
REGCACHE_API int regcache_retire(struct regcache *cache, const struct regcache_region *region);
/* Revokes the regions that overlap the range. Safe in free(): the next call deregisters them. */
REGCACHE_API void regcache_invalidate(struct regcache *cache, uint64_t space, uintptr_t addr,
				      size_t len);
/* Returns how many regions it deregistered. */
REGCACHE_API int regcache_flush(struct regcache *cache, enum regcache_flush what);
REGCACHE_API int regcache_read_stats(struct regcache *cache, struct regcache_stats *stats);

/*
 * Since 1.1. For a checkpoint: deregisters the idle regions of every cache, and ends the threads
 * and closes the descriptors of every cache and monitor. Until regcache_resume() gets work, but
 * nothing is kept. -EALREADY: it is so already; -EBUSY: either call is under way.
 */
REGCACHE_API int regcache_suspend(void);
REGCACHE_API int regcache_resume(void);

#ifdef __cplusplus
}
#endif

#endif
