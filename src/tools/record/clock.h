/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_RECORD_CLOCK_H
#define RGC_RECORD_CLOCK_H

#include <stdint.h>
#include <time.h>

#define RGC_NS_PER_MS 1000000

static inline uint64_t rgc_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000 * RGC_NS_PER_MS + (uint64_t)now.tv_nsec;
}

#endif
