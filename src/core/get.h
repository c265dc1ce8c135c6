/* SPDX-License-Identifier: BSD-2-Clause */
/* The way into a get, and the plain hit. */
#pragma once

#include "core/cache.h"

/* These log what is wrong with a request, and return a negative errno. */

int rgc_request_read(const struct regcache *cache, const struct regcache_request *theirs,
		     struct regcache_request *ours);
/* If the request is a good one, readies the cache for use in this process. */
int rgc_check_and_enter(struct regcache *cache, const struct regcache_request *req);
