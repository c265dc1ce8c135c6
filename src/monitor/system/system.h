/* SPDX-License-Identifier: BSD-2-Clause */
/* The monitors that watch the process by themselves. */
#ifndef RGC_SYSTEM_H
#define RGC_SYSTEM_H

#include "monitor/track/class.h"

/*
 * These complete a zeroed monitor that has its name. After -ENOTSUP it can still be queried, and
 * must be closed.
 */
int rgc_auto_open(struct regcache_monitor *monitor);
int rgc_strict_open(struct regcache_monitor *monitor);
int rgc_uffd_open(struct regcache_monitor *monitor);
int rgc_hooks_open(struct regcache_monitor *monitor);
int rgc_reloc_open(struct regcache_monitor *monitor);

#endif
