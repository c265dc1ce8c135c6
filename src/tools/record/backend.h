/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_RECORD_BACKEND_H
#define RGC_RECORD_BACKEND_H

#include "caches.h"

/* A backend that times and counts the calls which it passes on to `recorded->backend`. */
struct regcache_backend rgc_counting_backend(struct rgc_recorded *recorded);

#endif
