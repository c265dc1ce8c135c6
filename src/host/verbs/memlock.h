/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_HOST_VERBS_MEMLOCK_H
#define RGC_HOST_VERBS_MEMLOCK_H

/*
 * Queues count against RLIMIT_MEMLOCK too, and the adapter cannot make room when one is created. So
 * the open caches share half of it, but for any limit that the user has set.
 */
void rgc_verbs_share_memlock(void);

#endif
