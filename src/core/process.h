/* SPDX-License-Identifier: BSD-2-Clause */
/* What the open caches do when the process forks or exits. */
#pragma once

#include "core/cache.h"

int rgc_process_add(struct regcache *cache);
void rgc_process_remove(struct regcache *cache);
