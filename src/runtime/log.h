/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, for those who asked for them. Never from a hook or the userfaultfd thread. */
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
