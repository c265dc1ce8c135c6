/* SPDX-License-Identifier: BSD-2-Clause */
/* Statistics, and the list of a cache's regions. */
#pragma once

#include "core/cache.h"

int rgc_print_stats(struct regcache *cache, int fd);
