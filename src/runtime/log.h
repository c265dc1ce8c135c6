/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, for those who asked for them. Never from a hook, the userfaultfd thread or a lock. */
#pragma once

#include <regcache.h>

#include "base/text.h"

struct rgc_log {
	void (*callback)(void *arg, int level, const char *message); /* NULL: standard error */
	void *arg;
	int level; /* the most detailed one to pass on; 0: none */
	char name[64];
};

RGC_PRINTF(3, 4) void rgc_log(const struct rgc_log *log, int level, const char *format, ...);

/* For the path of a miss, which must not pay for a call. */
#define RGC_LOG_DEBUG(log, ...)                                                                    \
	(RGC_UNLIKELY((log)->level >= REGCACHE_LOG_DEBUG)                                          \
		 ? rgc_log(log, REGCACHE_LOG_DEBUG, __VA_ARGS__)                                   \
		 : (void)0)
