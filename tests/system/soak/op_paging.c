/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cache that lasts for one round, on a stand-in for a device with on-demand paging. Beside the
 * caches that watch, its regions must outlast every change to their pages.
 */
#include "operations.h"

#define PAGED_ZONES (ZONE_RAW + 1)

static struct counter counter;
static struct regcache *cache;
static uint64_t keys[WORKERS][PAGED_ZONES];

/* Nothing is mapped in these zones yet. */
void open_paged_cache(void)
{
	struct regcache_backend backend = counting_backend(&counter);

	backend.flags |= REGCACHE_BACKEND_ON_DEMAND;
	cache = open_cache(backend, NULL);
	for (unsigned i = 0; i < WORKERS; i++)
		for (unsigned kind = 0; kind < PAGED_ZONES; kind++)
			keys[i][kind] = cycle(cache, soak.workers[i].zones[kind].base,
					      ZONE_PAGES * soak.page, 0);
}

void op_paging(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, PAGED_ZONES - 1));

	if (cache &&
	    cycle(cache, start_of(range), len_of(range), 0) != keys[w->id][range.zone->kind])
		fail_check(w, CHECK_KEYS, "%u pages at %s have lost their on-demand region",
			   range.count, name_of(start_of(range)).text);
}

void close_paged_cache(void)
{
	if (cache)
		assert_int_equal(regcache_close(cache), 0);
	cache = NULL;
	assert_int_equal(counter.deregs, counter.regs);
}
