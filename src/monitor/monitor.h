/* SPDX-License-Identifier: BSD-2-Clause */
/* What the core sees of a monitor. */
#ifndef RGC_MONITOR_H
#define RGC_MONITOR_H

#include <regcache/monitor.h>

#include "monitor/audience.h"

enum rgc_verdict {
	RGC_WATCHED,
	RGC_UNWATCHED_NO_MONITOR,
	RGC_UNWATCHED_SHARED,
	RGC_UNWATCHED_CHANGING,
	RGC_UNWATCHED_REFUSED,
	RGC_VERDICTS,
};

/* rgc_gate */
enum {
	RGC_GATE_ALWAYS = 1 << 0,
	RGC_GATE_REPORTING = 1 << 1, /* a thread may have resumed before its change is reported */
	RGC_GATE_SUSPECT = 1 << 2,   /* something has lately been unmapping behind libc's back */
	RGC_GATE_PATCHES = 1 << 3,   /* the patches should be checked */
	RGC_GATE_DEGRADED = 1 << 4,  /* the hooks or userfaultfd are not at work */
};

/* While any bit of a monitor's gate_mask is set here, a lookup must first be admitted. */
extern RGC_HIDDEN _Atomic uint32_t rgc_gate;

struct rgc_watch {
	struct rgc_range range;
	bool keep_shared;
	bool padded;	  /* it has whole pages that nobody asked for */
	size_t page_size; /* out: the largest at either end of the range, if it is known */
	uint64_t token;	  /* out */
};

struct rgc_monitor_class {
	/* Before each use in a new process. Optional. */
	void (*revive)(struct regcache_monitor *monitor);
	/* Returns once finished changes have been reported. False: trust nothing. Optional. */
	bool (*admit)(struct regcache_monitor *monitor, struct rgc_range range);
	/* The caller must already be noting reports of the range. */
	enum rgc_verdict (*watch)(struct regcache_monitor *monitor, struct rgc_watch *watch);
	void (*notify)(struct regcache_monitor *monitor, struct rgc_range range);
	void (*query)(struct regcache_monitor *monitor, struct regcache_monitor_info *info);
	void (*close)(struct regcache_monitor *monitor);
};

struct regcache_monitor {
	const struct rgc_monitor_class *class;
	struct rgc_audience *audience;
	uint32_t gate_mask;
	bool any_memory;		 /* it vouches for devices' memory as well as the host's */
	const void *mode;		 /* the class's */
	struct regcache_monitor_ops ops; /* zero unless it is the host's own */
	char name[16];
	_Atomic size_t users; /* caches and listeners */
	struct rgc_audience own_audience;
};

#define RGC_MONITOR_NAMES "auto, strict, uffd, hooks, reloc, manual or none"
#define RGC_MONITOR_NONE "none"

/* The proper name of a monitor, however it was typed; NULL if there is no such monitor. */
const char *rgc_monitor_name(const char *text);

/* Fills in `info` if the monitor exists, even when it cannot be opened. */
int rgc_monitor_open(const char *name, struct regcache_monitor_info *info,
		     struct regcache_monitor **monitor);

/* A cache that hears a monitor keeps it from being closed. */
void rgc_monitor_subscribe(struct regcache_monitor *monitor, struct rgc_hearer *cache);
void rgc_monitor_unsubscribe(struct regcache_monitor *monitor, struct rgc_hearer *cache);

static inline void rgc_monitor_revive(struct regcache_monitor *monitor)
{
	if (monitor->class->revive)
		monitor->class->revive(monitor);
}

static inline bool rgc_monitor_admit(struct regcache_monitor *monitor, struct rgc_range range)
{
	return !(rgc_gate & monitor->gate_mask) || monitor->class->admit(monitor, range);
}

#endif
