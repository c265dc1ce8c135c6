/* SPDX-License-Identifier: BSD-2-Clause */
/* The registrations that an adapter passed through, by reason. A cache counts the rest itself. */
#ifndef RGC_HOST_PASSED_H
#define RGC_HOST_PASSED_H

#include <stdatomic.h>
#include <sys/types.h>

#define RGC_PASSED_REASONS 16

struct rgc_passed {
	const char *const *names; /* of the reasons */
	pid_t reporter;		  /* 0: no statistics were asked for */
	atomic_ulong counts[RGC_PASSED_REASONS];
};

/* `passed` starts as zero. */
void rgc_passed_init(struct rgc_passed *passed, const char *const *names);
void rgc_passed_count(struct rgc_passed *passed, unsigned reason);
/* With REGCACHE_STATS, prints a line of what has been counted since the last, if anything has. */
void rgc_passed_print(struct rgc_passed *passed, const char *name);

#endif
