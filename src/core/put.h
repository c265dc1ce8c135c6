/* SPDX-License-Identifier: BSD-2-Clause */
/* What a holder can do with a region. */
#ifndef RGC_PUT_H
#define RGC_PUT_H

#include "core/cache.h"

void rgc_put(struct regcache *cache, struct rgc_entry *entry);

#endif
