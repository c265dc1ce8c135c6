/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes room after reg() has said "full", a step at a time: from caches that have more than is
 * fair, from our own idle regions, and then from any cache.
 *
 * Some requests get that answer however much room there is. So once a thorough effort has failed,
 * like requests get only a modest one, until less stands in their way than did then.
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
};

/* These need no lock held. */

/* `optional`: a much shorter range would do, so this one is worth only a modest effort. */
void rgc_effort_begin(struct rgc_effort *effort, struct regcache *cache,
		      const struct rgc_want *what, bool optional);
/* True if reg() should be called again. `done_before`: inflight_ops_done, before its last call. */
bool rgc_effort_step(struct rgc_effort *effort, uint64_t done_before);
void rgc_effort_failed(const struct rgc_effort *effort);
