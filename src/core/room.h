/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes room after reg() has said "full", a step at a time: from caches that have more than is
 * fair, from our own idle regions, and then from any cache.
 *
 * Some requests get that answer however much room there is. So once a thorough effort has failed,
 * like requests get only a modest one, until less stands in their way than did then.
 *
 * An error that only may mean "full" gets a wary effort. That evicts a set amount, and nothing once
 * it has failed for a like request.
 */
#pragma once

#include "core/give_way.h"

struct rgc_effort {
	struct rgc_plea plea;
	const struct rgc_want *what;
	struct rgc_obstacles obstacles; /* when it gave up */
	bool doubted;			/* a like request has failed lately */
	bool rebalancing;		/* the last step took from those that had more */
	bool has_room;			/* it has been made, and nobody else has had it */
	uint32_t steps, pleas;
	uint32_t seq; /* the cache's, at the last step */
	size_t count; /* of our own regions, for the next step */

	/* Of a wary effort */
	size_t portion;	   /* bytes for each step; 0: it is not one */
	uint32_t portions; /* what it may take, besides one for each rival */
	uint32_t taken, rechecks;
	uint32_t device; /* as in a plea */
};

/* These need no lock held. */

/* `optional`: a much shorter range would do, so this one is worth only a modest effort. */
void rgc_effort_begin(struct rgc_effort *effort, struct regcache *cache,
		      const struct rgc_want *what, bool optional);
/* True if reg() should be called again. `done_before`: inflight_ops_done, before its last call. */
bool rgc_effort_step(struct rgc_effort *effort, uint64_t done_before);
void rgc_effort_failed(const struct rgc_effort *effort);

/*
 * `part` is what reg() refuses of the miss for `what`: all of it, or even a byte. `same_memory`:
 * the limit would be that of the memory's own device, such as a GPU's BAR.
 */
void rgc_wary_begin(struct rgc_effort *effort, struct regcache *cache, const struct rgc_want *what,
		    const struct rgc_want *part, bool same_memory);
/* As rgc_effort_step(). This and the next remember a failure themselves. */
bool rgc_wary_step(struct rgc_effort *effort, uint64_t done_before);
/* Instead of a step, when the device has just shown room. True if that may have been a race. */
bool rgc_wary_recheck(struct rgc_effort *effort, uint64_t done_before);
