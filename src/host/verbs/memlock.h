/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_HOST_VERBS_MEMLOCK_H
#define RGC_HOST_VERBS_MEMLOCK_H

#include <regcache.h>

/*
 * Queues count against RLIMIT_MEMLOCK too, and the adapter cannot make room when one is created.
 * So unless the user has set a limit, a cache keeps at most half of that.
 */
void rgc_verbs_fit_memlock(struct regcache *cache);

#endif
