/* SPDX-License-Identifier: BSD-2-Clause */
/* For REGCACHE_MEMORY_ANY: the kinds and devices that have a region at an address. */
#pragma once

#include "core/cache.h"

/* Starts as zero. */
struct rgc_candidates {
	bool guessed;
	uint64_t next; /* the least `memory` that the search under the lock has yet to give */
};

/*
 * Sets `req->memory` to that of a region which covers the request in its space. False if there are
 * no more. The first is found without the lock if it can be, and may then come again.
 */
bool rgc_next_candidate(struct regcache *cache, struct rgc_candidates *candidates,
			struct regcache_request *req);
