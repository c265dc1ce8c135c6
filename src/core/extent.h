/* SPDX-License-Identifier: BSD-2-Clause */
/* How far a miss may widen: out to its allocation, and no further than its dmabuf. */
#pragma once

#include "core/cache.h"

struct rgc_extent {
	struct rgc_range allocation; /* as much of it as one region can cover; empty: unknown */
	struct rgc_range dmabuf;     /* everything, if the request names none */
};

static inline bool rgc_extent_matters(const struct regcache_request *req)
{
	return RGC_UNLIKELY(req->memory | req->flags) &&
	       (REGCACHE_MEMORY_KIND(req->memory) || req->flags & REGCACHE_GET_DMABUF);
}

/* These need no lock held. */

/* Whether a monitor that has extent() knows the range to be its device's memory. */
bool rgc_extent_is_allocated(const struct regcache_monitor *monitor, struct rgc_range range);
/* reg() has refused this widened range. For a while nothing of its device is widened as far. */
void rgc_extent_note_refusal(struct regcache *cache, const struct rgc_want *what);
struct rgc_extent rgc_extent_find(const struct regcache *cache, const struct regcache_request *req,
				  const struct regcache_monitor *monitor, size_t widest);

/* Needs the lock. `what` has been widened from `exact` in the other ways. */
void rgc_extent_apply(struct regcache *cache, const struct rgc_extent *extent,
		      struct rgc_range exact, struct rgc_want *what);
