/* SPDX-License-Identifier: BSD-2-Clause */
/* The monitors that take the host's word: "manual", "none", and those made of its callbacks. */
#ifndef RGC_HOST_H
#define RGC_HOST_H

#include "monitor/track/class.h"

/* These complete a zeroed monitor that has its name. */
int rgc_manual_open(struct regcache_monitor *monitor);
int rgc_none_open(struct regcache_monitor *monitor);
void rgc_custom_open(struct regcache_monitor *monitor, const struct regcache_monitor_ops *ops);

#endif
