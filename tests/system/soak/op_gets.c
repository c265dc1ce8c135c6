/* SPDX-License-Identifier: BSD-2-Clause */
/* Gets, puts and keys. */
#include <errno.h>
#include <string.h>

#include "operations.h"

#define INTRUSIONS 64

void op_use(struct worker *w)
{
	struct range range = pick_writable(w, pick_zone(w, ZONE_POOL));

	if (range.count)
		use_range(w, range);
}

void op_put(struct worker *w)
{
	struct hold *hold = &w->holds[draw(w, HOLDS)];

	check_hold(w, hold);
	release(hold);
}

void op_keys(struct worker *w)
{
	check_keys(w);
	check_hold(w, &w->holds[draw(w, HOLDS)]);
	check_hold(w, &w->anchors[draw(w, ANCHORS)]);
}

/*
 * Gets the pages that other threads are changing. It may pin either the old or the new ones, but
 * the old must not be kept, as the owner's next get will tell.
 */
void op_intrude(struct worker *w)
{
	for (unsigned i = 0; soak.side == CACHED && i < INTRUSIONS; i++) {
		struct worker *owner = &soak.workers[below(&w->timing, WORKERS)];
		/* Relaxed, as the owner's store is. */
		char *page = atomic_load_explicit(&owner->changing, memory_order_relaxed);
		const struct regcache_region *region;
		int err = regcache_get(soak.pins.cache, page, soak.page, REGCACHE_LOCAL_WRITE,
				       &region);

		if (!err)
			regcache_put(soak.pins.cache, region);
		else if (err != -EFAULT)
			fail_check(w, CHECK_PINS, "a get of thread %u's page gave \"%s\"",
				   owner->id, strerror(-err));
	}
}

/* Returns false if there is no region. If there is, it must have the buffer's pages. */
static bool find_in_any(struct worker *w, struct regcache_request req, uint32_t *memory)
{
	const struct regcache_region *region;
	uint64_t space;
	int err;

	req.flags = REGCACHE_GET_FIND;
	req.memory = REGCACHE_MEMORY_ANY;
	err = regcache_get_ex(soak.pins.cache, &req, &region);
	if (err == -ENOENT)
		return false;
	if (err || regcache_region_scope(region, &space, memory) || space != req.space)
		fail_check(w, CHECK_PINS, "a find at %s gave \"%s\", or another space's region",
			   name_of((void *)req.addr).text, strerror(-err));
	check_pin(w, region, (char *)req.addr, req.len);
	regcache_put(soak.pins.cache, region);
	w->at->tallies[FOUND]++;
	return true;
}

/* Looks a buffer up by its address alone: before and while it has a region of another kind. */
void op_find(struct worker *w)
{
	struct range range = pick_writable(w, pick_zone(w, ZONE_POOL));
	struct regcache_request req = request_for(start_of(range), len_of(range), 0);
	const struct regcache_region *tagged;
	uint32_t memory;

	req.space = draw(w, 2);
	req.memory = REGCACHE_MEMORY(TAGGED_KIND, draw(w, 4));
	fill_buffer(w, start_of(range), len_of(range));
	record(w, 0, "fill and find(%s, %u)", name_of(start_of(range)).text, range.count);
	if (soak.side == PLAIN || !range.count)
		return;
	if (find_in_any(w, req, &memory) && (memory || req.space))
		fail_check(w, CHECK_PINS, "a find gave memory %#x, which was invalidated", memory);

	tagged = get_requested(w, req);
	/* Space 0 may have a region of host memory there too. */
	if (find_in_any(w, req, &memory) ? memory != req.memory && (memory || req.space)
					 : !regcache_check(soak.pins.cache, tagged))
		fail_check(w, CHECK_KEYS, "a find at %s passed over the region that is held there",
			   name_of(start_of(range)).text);
	regcache_put(soak.pins.cache, tagged);
	regcache_monitor_notify(soak.tagged, req.addr, req.len);
}
