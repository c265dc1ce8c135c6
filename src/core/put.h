/* SPDX-License-Identifier: BSD-2-Clause */
/* What a holder can do with a region. */
#pragma once

#include "core/cache.h"

void rgc_put(struct regcache *cache, struct rgc_entry *entry);
