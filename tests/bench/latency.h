/* SPDX-License-Identifier: BSD-2-Clause */
/* The times of single operations in the sample being taken, on one thread. */
#ifndef LATENCY_H
#define LATENCY_H

#include "bench.h"

/* Returns false, and drops the time, when there is no more room. */
bool latency_add(uint64_t ns);
/* Notes p50, p99 and max, forgets the times, and returns their 99.9th percentile. */
double latency_conclude(void);

#endif
