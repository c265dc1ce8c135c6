/* SPDX-License-Identifier: BSD-2-Clause */
/* The trace: records in memory, which go to their file whenever the report is written. */
#ifndef RGC_RECORD_TRACE_H
#define RGC_RECORD_TRACE_H

#include <stdbool.h>

#include <regcache.h>

#include "trace_format.h"

struct rgc_traced;

/* Before a cache has been opened; and in a forked child, which starts an empty trace. */
void rgc_trace_reset(size_t bytes);
/* Appends what is new. Returns 0 or a negative errno. One thread at a time. */
int rgc_trace_write(const char *path);

/* All of these do nothing without a trace. `id` is below RGC_TRACE_CACHES. */
void rgc_trace_open(unsigned id, struct regcache *cache, const struct regcache_config *config);
void rgc_trace_limits(struct regcache *cache);
/*
 * Around a close, which a listener would refuse, and during which another cache may get this one's
 * address. The result of the first goes to the second.
 */
struct rgc_traced *rgc_trace_before_close(const struct regcache *cache);
void rgc_trace_after_close(struct rgc_traced *traced, struct regcache *cache, bool closed);
/* From the backend's reg(), so that the get knows that it missed. */
void rgc_trace_note_reg(void);

/* For libregcache-trace.so. The result of the first goes to the second, after the get. */
REGCACHE_API unsigned rgc_trace_before_get(void);
REGCACHE_API void rgc_trace_after_get(struct regcache *cache, const struct regcache_request *req,
				      const struct regcache_region *region, unsigned before);
REGCACHE_API void rgc_trace_add(struct regcache *cache, struct rgc_trace_record record);

#endif
