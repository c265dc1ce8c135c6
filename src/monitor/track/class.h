/* SPDX-License-Identifier: BSD-2-Clause */
/* What every kind of monitor provides. */
#pragma once

#include <regcache/monitor.h>

#include "monitor/track/subscribers.h"

#define RGC_TRUST_PINS "REGCACHE_TRUST_PINS"

enum rgc_watch_result {
	RGC_WATCHED,
	RGC_UNWATCHED_NO_MONITOR,
	RGC_UNWATCHED_SHARED,
	RGC_UNWATCHED_CHANGING,
	RGC_UNWATCHED_REFUSED,
	RGC_UNWATCHED_DEFERRED,	 /* until its mapping is used again */
	RGC_UNWATCHED_READ_ONLY, /* these two are the core's own */
	RGC_UNWATCHED_SUSPENDED,
	RGC_WATCH_RESULTS,
};

/* Which of the watch set's bits says that a cache trusts a mapping. 0: it has none. */
struct rgc_trust {
	_Atomic uint32_t bit;
};

struct rgc_watch {
	struct rgc_range range;
	bool keep_shared;
	/* Shared pages are trusted if they are in `vouched`, or were for an earlier watch. */
	struct rgc_range vouched;
	struct rgc_trust *trust; /* the cache's; NULL: none */
	bool padded;		 /* it has whole pages that nobody asked for */
	bool may_defer;		 /* the first use of a new mapping need not be watched */
	bool no_token;		 /* for listeners: nobody will validate it, or end it */
	bool reused;		 /* out: one that was deferred is wanted again */
	size_t page_size;	 /* out: the largest at either end of the range, if it is known */
	bool needs_write; /* out: a write may separate pages that are pinned only for reading */
	uint64_t token;	  /* out */
};

struct rgc_monitor_class {
	/* Before each use in a new process. Optional. */
	void (*reinit_after_fork)(void);
	/* Returns once finished changes have been reported. False: trust nothing. Optional. */
	bool (*admit)(struct regcache_monitor *monitor, struct rgc_range range);
	/* The caller must already be noting reports of the range. */
	enum rgc_watch_result (*watch)(struct regcache_monitor *monitor, struct rgc_watch *watch);
	/* True while a call that may change the range is under way. Optional. */
	bool (*is_changing)(struct rgc_range range);
	/* The REGCACHE_FALLBACK_* that are in force. Optional. */
	uint32_t (*fallbacks)(struct regcache_monitor *monitor);
	void (*notify)(struct regcache_monitor *monitor, struct rgc_range range);
	void (*query)(struct regcache_monitor *monitor, struct regcache_monitor_info *info);
	void (*close)(struct regcache_monitor *monitor);
};

struct regcache_monitor {
	const struct rgc_monitor_class *class;
	struct rgc_subscribers *subscribers;
	uint32_t gate_mask;
	bool any_memory;  /* it vouches for devices' memory as well as the host's */
	bool trusts_pins; /* it keeps regions despite the quirks that it cannot see */
	bool only_doubts; /* a no from ops.valid() is a precaution, which ends no key */
	int mode;	  /* the class's */
	struct regcache_monitor_ops ops; /* a custom monitor's, or kdreg2's; else zero */
	char name[16];
	_Atomic size_t users; /* caches and listeners */
	struct rgc_subscribers own_subscribers;
};
