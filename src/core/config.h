/* SPDX-License-Identifier: BSD-2-Clause */
/* A cache's settings: the program's, then the environment's, then the defaults. */
#pragma once

#include <regcache.h>

#include "runtime/log.h"

struct rgc_config {
	struct rgc_log log;
	uint32_t flags;
	size_t align; /* 0: the size of the pages in question */
	size_t max_regions, max_bytes;
	size_t max_device_regions, max_device_bytes; /* for each */
	uint64_t max_idle_ms;			     /* UINT64_MAX: no region ages */
	struct regcache_monitor *monitor;	     /* the program's, or NULL */
	const char *monitor_name;		     /* otherwise */
	bool disabled, print_stats;
};

/* `config` may be NULL. Logs what is wrong, and then fails with -EINVAL. */
int rgc_config_read(const struct regcache_config *config, struct rgc_config *ours);
