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
