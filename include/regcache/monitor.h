/* SPDX-License-Identifier: BSD-2-Clause */
/* Monitors tell caches when the pages behind an address change. */
#ifndef REGCACHE_MONITOR_H
#define REGCACHE_MONITOR_H

#include <regcache.h>

#ifdef __cplusplus
extern "C" {
#endif

struct regcache_listener;

/* Mechanisms */
enum {
	REGCACHE_MECHANISM_HOOKS = 1 << 0, /* libc's system-call sites are patched */
	REGCACHE_MECHANISM_UFFD = 1 << 1,  /* userfaultfd events */
	REGCACHE_MECHANISM_PROBE = 1 << 2, /* every hit asks the kernel */
	REGCACHE_MECHANISM_RELOC = 1 << 3, /* GOT entries are patched */
	REGCACHE_MECHANISM_HOST = 1 << 4,  /* the host's own calls or callbacks */

	/* Since 1.1 */
	REGCACHE_MECHANISM_KDREG2 = 1 << 5, /* the kdreg2 kernel module watches each region */
};

/* Events */
enum {
	REGCACHE_EVENT_MAP = 1 << 0,   /* the range has been mapped */
	REGCACHE_EVENT_UNMAP = 1 << 1, /* the range is losing its pages: unmapped or discarded */
};

/* How an older kernel takes a pinned page from its mapping, and what a monitor does about it */
enum {
	REGCACHE_QUIRK_MPROTECT = 1 << 0, /* a write after mprotect(): that stops hits there */
	REGCACHE_QUIRK_FORK = 1 << 1,	  /* the parent's write after fork(): that stops all hits */
	REGCACHE_QUIRK_READ_ONLY = 1 << 2, /* a write to a page that is pinned only for reading */
	REGCACHE_QUIRK_SWAP = 1 << 3,	   /* swap is on, and can do the same: nothing is kept */
	REGCACHE_QUIRK_NUMA = 1 << 4,	   /* so is NUMA balancing: nothing is kept */
};

struct regcache_monitor_info {
	size_t size;
	char name[16];	  /* what it was opened as */
	uint32_t live;	  /* the mechanisms at work; 0: nothing is kept */
	uint32_t missing; /* those that it wanted and cannot use */
	char reason[512]; /* why they are missing, and the remedy; else empty */

	/* Since 1.1 */
	uint64_t quirks; /* those that this kernel may have; 0 unless it is a system monitor */
};

/*
 * A monitor of the host's own. Each callback is optional, and runs with no library lock held on
 * a thread that may run the cache's dereg().
 */
struct regcache_monitor_ops {
	size_t size;
	void *ctx;
	/* Before a range is registered. An error leaves it unkept. `token` starts at 0. */
	int (*watch)(void *ctx, uintptr_t addr, size_t len, uint64_t *token);
	/* Once for each successful watch(), with the same range. Watches may overlap. */
	void (*unwatch)(void *ctx, uintptr_t addr, size_t len, uint64_t token);
	/* On every hit, with the watched range. Non-zero: its pages are the same as then. */
	int (*valid)(void *ctx, uintptr_t addr, size_t len, uint64_t token);
	void (*close)(void *ctx);
	const char *name;

	/* Since 1.1 */
	/*
	 * Instead of valid(), with only the part of the watched range that is wanted: a get's
	 * request, an access by key, or all of it for regcache_check(). A no ends the whole region.
	 */
	int (*valid_part)(void *ctx, uintptr_t addr, size_t len, uint64_t token);
	/*
	 * For memory that is freed with no event: asked of each kept region now and then, with the
	 * watched range. Non-zero: any of it has been freed. It may run on a thread of the
	 * library's whatever the backend, as may the unwatch() of a region that goes meanwhile. It
	 * must not call the cache.
	 */
	int (*freed)(void *ctx, uintptr_t addr, size_t len, uint64_t token);
	/*
	 * The allocation that holds `addr`: to widen a miss, and to tell a full BAR from a bad
	 * pointer. -ENOTSUP: it is the device's memory, but is not to be widened; others: unknown.
	 */
	int (*extent)(void *ctx, uintptr_t addr, uintptr_t *start, size_t *len);
};

/*
 * "auto", "strict", "uffd", "hooks", "reloc", "kdreg2" (since 1.1), "manual" or "none". NULL:
 * REGCACHE_MONITOR, else "auto". -ENOTSUP if "uffd", "hooks", "reloc" or "kdreg2" cannot work here.
 */
REGCACHE_API int regcache_monitor_open(const char *name, struct regcache_monitor **monitor);
REGCACHE_API int regcache_monitor_create(const struct regcache_monitor_ops *ops,
					 struct regcache_monitor **monitor);
/* -EBUSY while a cache or a listener uses it. */
REGCACHE_API int regcache_monitor_close(struct regcache_monitor *monitor);

/* Safe inside free() and munmap(). No get that starts after it returns hits the range. */
REGCACHE_API void regcache_monitor_notify(struct regcache_monitor *monitor, uintptr_t addr,
					  size_t len);

REGCACHE_API int regcache_monitor_query(struct regcache_monitor *monitor,
					struct regcache_monitor_info *info);
/* Opens, queries and closes. `info` is filled in even for a monitor that cannot be opened. */
REGCACHE_API int regcache_monitor_try(const char *name, struct regcache_monitor_info *info);

/* The cache's monitor of host memory. It stays the cache's. */
REGCACHE_API struct regcache_monitor *regcache_monitor_of(struct regcache *cache);
/*
 * Lets the cache keep one kind of device memory. The monitor is borrowed, and must be "manual"
 * or come from regcache_monitor_create(). -EEXIST if the kind has one.
 */
REGCACHE_API int regcache_monitor_attach(struct regcache *cache, uint32_t kind,
					 struct regcache_monitor *monitor);

/*
 * `notify` runs inside mmap(), munmap() and free(), perhaps in a signal handler, or on the
 * userfaultfd thread, which may have none of the host's descriptors. It must not allocate, unmap,
 * or wait for a lock that is held across those or across any call to this library. An event may be
 * wider than the change, and may come twice.
 */
REGCACHE_API int regcache_monitor_listen(struct regcache_monitor *monitor, uint32_t events,
					 void (*notify)(void *arg, uint32_t event, uintptr_t addr,
							size_t len),
					 void *arg, struct regcache_listener **listener);
/* Returns once `notify` is running nowhere. Not to be called from it. */
REGCACHE_API int regcache_monitor_unlisten(struct regcache_listener *listener);
/*
 * For listeners: 0 if the monitor will report changes to the range; the kernel reports only
 * what it was asked to watch. `flags` may hold REGCACHE_KEEP_SHARED.
 */
REGCACHE_API int regcache_monitor_watch(struct regcache_monitor *monitor, uintptr_t addr,
					size_t len, uint32_t flags);
/*
 * For listeners: returns once every change to the range that has returned to its caller has been
 * reported. -EAGAIN: a change is under way, and nothing remembered of the range can be trusted.
 */
REGCACHE_API int regcache_monitor_sync(struct regcache_monitor *monitor, uintptr_t addr,
				       size_t len);

#ifdef __cplusplus
}
#endif

#endif
