/* SPDX-License-Identifier: BSD-2-Clause */
/* How regcache-run speaks to the libraries that it preloads. */
#ifndef RGC_TOOLS_VARIABLES_H
#define RGC_TOOLS_VARIABLES_H

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define RGC_RUN_PID "REGCACHE_RUN_PID"
#define RGC_RUN_REPORT "REGCACHE_RUN_REPORT" /* an absolute path */
#define RGC_RUN_TRACE "REGCACHE_RUN_TRACE"   /* bytes */
/* Random. Containers and later jobs repeat host names and pids, but not this. */
#define RGC_RUN_ID "REGCACHE_RUN_ID"

/* Whether this is the command's own process, and not one of its children. */
static inline bool rgc_run_is_command(void)
{
	const char *pid = secure_getenv(RGC_RUN_PID);

	return pid && strtol(pid, NULL, 10) == getpid();
}

#endif
