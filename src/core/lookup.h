/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a region that serves a get, and takes hold of it. */
#pragma once

#include "core/cache.h"

struct rgc_lookup {
	struct regcache *cache;
	struct rgc_thread_holds *own; /* may be NULL */
	struct rgc_want want;
	struct rgc_entry *held;
	bool stale; /* `held` is of no use, and must be put */
	/* If nothing covered the range, the set's version then; a miss need not search again. */
	bool saw_nothing;
	uint64_t version;
	struct rgc_trail trail; /* of the last search, which was made at that version or later */
	/* Of the regions that cover the range with the wrong rights: */
	bool wrong_rights;
	uint32_t their_rights;
};

static inline bool rgc_lookup_is_current(const struct rgc_lookup *lookup)
{
	return lookup->version == lookup->cache->live.version;
}

void rgc_lookup_init(struct rgc_lookup *lookup, struct regcache *cache,
		     const struct regcache_request *req);
/* Takes no lock. False may be wrong while the cache is being changed. */
bool rgc_lookup(struct rgc_lookup *lookup);
/* Needs the lock. If it takes hold of anything, rgc_lookup_confirm() must follow without it. */
bool rgc_lookup_locked(struct rgc_lookup *lookup, bool to_the_end);
bool rgc_lookup_confirm(struct rgc_lookup *lookup);
