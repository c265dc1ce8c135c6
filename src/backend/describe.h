/* SPDX-License-Identifier: BSD-2-Clause */
/* How a built-in backend fills in its caller's struct regcache_backend. */
#ifndef RGC_BACKEND_DESCRIBE_H
#define RGC_BACKEND_DESCRIBE_H

#include <regcache.h>

#include "base/sized.h"

/* The struct as first released. A shorter one would lose limits that keep the device safe. */
#define RGC_BACKEND_LEAST RGC_SIZE_THROUGH(struct regcache_backend, max_regions)

/* Comes before any side effect, so that rgc_backend_describe() cannot fail. */
static inline int rgc_backend_check(const struct regcache_backend *theirs)
{
	return rgc_sized_check(theirs, RGC_BACKEND_LEAST);
}

static inline void rgc_backend_describe(struct regcache_backend *theirs,
					const struct regcache_backend *ours)
{
	rgc_sized_write(theirs, ours, sizeof(*ours));
}

#endif
