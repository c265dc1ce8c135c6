/* SPDX-License-Identifier: BSD-2-Clause */
/* What the core sees of a monitor. */
#pragma once

#include "monitor/track/class.h"
#include "monitor/track/gate.h"
#include "runtime/fork.h"

#define RGC_MONITOR_NAMES "auto, strict, uffd, hooks, reloc, kdreg2, manual or none"
#define RGC_MONITOR_NONE "none"

/* The proper name of a monitor, however it was typed; NULL if there is no such monitor. */
const char *rgc_monitor_name(const char *text);

/* Fills in `info` if the monitor exists, even when it cannot be opened. */
int rgc_monitor_open(const char *name, struct regcache_monitor_info *info,
		     struct regcache_monitor **monitor);

/* A cache that subscribes to a monitor keeps it from being closed. */
void rgc_monitor_subscribe(struct regcache_monitor *monitor, struct rgc_subscriber *cache);
void rgc_monitor_unsubscribe(struct regcache_monitor *monitor, struct rgc_subscriber *cache);

static inline void rgc_monitor_reinit_after_fork(struct regcache_monitor *monitor)
{
	rgc_fork_check();
	if (monitor->class->reinit_after_fork)
		monitor->class->reinit_after_fork();
}

/* Then each of its watches belongs to one region, which must hand the token back. */
static inline bool rgc_monitor_has_tokens(const struct regcache_monitor *monitor)
{
	const struct regcache_monitor_ops *ops = &monitor->ops;

	return ops->valid || ops->unwatch || ops->valid_part || ops->freed;
}

static inline bool rgc_monitor_admit(struct regcache_monitor *monitor, struct rgc_range range)
{
	return !(rgc_gate & monitor->gate_mask) || monitor->class->admit(monitor, range);
}

static inline bool rgc_monitor_is_changing(const struct regcache_monitor *monitor,
					   struct rgc_range range)
{
	return monitor->class->is_changing && monitor->class->is_changing(range);
}
