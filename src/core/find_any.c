/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/find_any.h"

#include "core/invalidate.h"

/* Many spaces may have a region at one address. The search under the lock meets only its own. */
#define MAX_OFFERS 16

struct guess {
	const struct regcache *cache;
	struct regcache_request *req;
};

static bool take_memory(void *arg, struct rgc_entry *entry)
{
	const struct guess *guess = arg;
	const struct rgc_scope scope = rgc_entry_scope(entry);
	struct regcache_request *req = guess->req;

	if (scope.space != req->space ||
	    !rgc_rights_suit(guess->cache, RGC_READ_ONCE(&entry->region.access), req->access))
		return false;
	req->memory = scope.memory;
	return true;
}

static bool next_locked(struct regcache *cache, struct rgc_candidates *candidates,
			struct regcache_request *req)
{
	struct rgc_scope scope = { req->space, 0 };
	bool found;

	rgc_cache_lock(cache);
	found = rgc_set_find_memory(&cache->live, &scope, candidates->next,
				    rgc_range_of(req->addr, req->len));
	rgc_cache_unlock(cache);
	req->memory = scope.memory;
	candidates->next = scope.memory + UINT64_C(1);
	return found;
}

bool rgc_next_candidate(struct regcache *cache, struct rgc_candidates *candidates,
			struct regcache_request *req)
{
	bool found = !candidates->guessed &&
		     rgc_set_search_all(&cache->live, rgc_range_of(req->addr, req->len), MAX_OFFERS,
					take_memory, &(struct guess){ cache, req });

	candidates->guessed = true;
	/* Alignment can give our own host memory a region at NULL, which no get may ask for. */
	if (!req->addr && !req->space) {
		found = found && req->memory;
		candidates->next = rgc_max(candidates->next, 1);
	}
	return found || next_locked(cache, candidates, req);
}
