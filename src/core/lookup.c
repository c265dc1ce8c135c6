/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/lookup.h"

#include "core/invalidate.h"
#include "core/put.h"

/*
 * How many regions that cover a range with the wrong rights a get looks through. After that it
 * registers its own, which starts no earlier than those, and so is the first that the next finds.
 * A get that may not register has no such way out, and searches to the end.
 */
#define MAX_OFFERS 128

/* Field by field: for an initialiser of this size, gcc uses a slow string instruction. */
void rgc_lookup_init(struct rgc_lookup *lookup, struct regcache *cache,
		     const struct regcache_request *req)
{
	lookup->cache = cache;
	lookup->own = rgc_own_holds(&cache->holds);
	if (RGC_UNLIKELY(!lookup->own))
		lookup->own = rgc_thread_holds_make(&cache->holds, cache, cache->plain_mask);
	lookup->want.range = (struct rgc_range){ req->addr, req->addr + req->len };
	lookup->want.scope = (struct rgc_scope){ req->space, req->memory };
	lookup->want.access = req->access;
	lookup->held = NULL;
	lookup->stale = lookup->saw_nothing = lookup->wrong_rights = false;
	lookup->version = 0;
	lookup->trail = (struct rgc_trail){ NULL, NULL };
	lookup->their_rights = 0;
}

static bool covers(const struct rgc_lookup *lookup, const struct rgc_entry *entry)
{
	struct rgc_range range =
		rgc_range_of(RGC_READ_ONCE(&entry->region.addr), RGC_READ_ONCE(&entry->region.len));

	return rgc_range_covers(range, lookup->want.range) && entry->state & RGC_LIVE &&
	       rgc_scope_equal(rgc_entry_scope(entry), lookup->want.scope);
}

static bool has_rights(const struct rgc_lookup *lookup, const struct rgc_entry *entry)
{
	return rgc_rights_suit(lookup->cache, RGC_READ_ONCE(&entry->region.access),
			       lookup->want.access);
}

/* Returns true if it took hold. */
static bool offer(struct rgc_lookup *lookup, struct rgc_entry *entry)
{
	enum rgc_hold_result result;

	if (!covers(lookup, entry))
		return false;
	if (!has_rights(lookup, entry)) {
		lookup->wrong_rights = true;
		lookup->their_rights |= RGC_READ_ONCE(&entry->region.access);
		return false;
	}
	result = rgc_hold_try(lookup->own, entry);
	if (result == RGC_HOLD_FAILED)
		return false;
	lookup->held = entry;
	/* It may have been reused for another range before the hold. */
	lookup->stale =
		result == RGC_HOLD_STALE || !covers(lookup, entry) || !has_rights(lookup, entry);
	return true;
}

static bool offer_found(void *arg, struct rgc_entry *entry)
{
	struct rgc_lookup *lookup = arg;

	lookup->saw_nothing = false;
	return offer(lookup, entry);
}

static bool search(struct rgc_lookup *lookup, size_t max_offers)
{
	return rgc_set_search(&lookup->cache->live, lookup->want.scope, lookup->want.range,
			      max_offers, offer_found, lookup, &lookup->trail);
}

bool rgc_lookup_confirm(struct rgc_lookup *lookup)
{
	if (RGC_LIKELY(!lookup->stale &&
		       (!(lookup->held->state & RGC_SPECIAL) ||
			rgc_validate(lookup->cache, lookup->held, lookup->want.range))))
		return true;
	rgc_put(lookup->cache, lookup->held);
	lookup->held = NULL;
	return false;
}

/* A hit does not wait for the lock: if it is taken, a later one will do this. */
static RGC_NOINLINE void give_hint(struct regcache *cache, const struct rgc_entry *entry)
{
	if (!rgc_trylock(&cache->events.lock))
		return;
	if (entry->state & RGC_LIVE)
		rgc_index_add(&cache->index, &cache->pool, entry);
	rgc_cache_unlock(cache);
}

bool rgc_lookup(struct rgc_lookup *lookup)
{
	struct regcache *cache = lookup->cache;
	size_t guess = rgc_index_guess(&cache->index, lookup->want.range.start +
							      rgc_index_offset(lookup->want.scope));
	enum rgc_indexing indexing;

	if (guess && offer(lookup, rgc_entry_at(&cache->pool, guess)))
		return rgc_lookup_confirm(lookup);
	lookup->version = cache->live.version;
	lookup->saw_nothing = true;
	if (!search(lookup, MAX_OFFERS) || !rgc_lookup_confirm(lookup))
		return false;
	indexing = rgc_indexing_of(lookup->held);
	if (indexing == RGC_UNINDEXED || (indexing == RGC_INDEXED && !guess))
		give_hint(cache, lookup->held);
	return true;
}

bool rgc_lookup_locked(struct rgc_lookup *lookup, bool to_the_end)
{
	RGC_ASSERT_LOCKED(&lookup->cache->events.lock);
	lookup->wrong_rights = false;
	lookup->their_rights = 0;
	if (RGC_LIKELY(lookup->saw_nothing && rgc_lookup_is_current(lookup)))
		return false;
	return search(lookup, to_the_end ? SIZE_MAX : MAX_OFFERS);
}
