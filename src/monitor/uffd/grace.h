/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A discard's event comes before its pages go, and only a hook can tell when they have. After one
 * that no hook announced, the range is uncacheable for a grace period: until every thread has been
 * seen to have moved on. The userfaultfd thread looks at a few of them between events.
 */
#pragma once

#include "os/task.h"

#define RGC_GRACE_FIRST_ROOM 512

/* All zero at first. */
struct rgc_grace {
	uint64_t due_ns;   /* of the next step; 0: nothing has been discarded */
	uint64_t began_ns; /* 0: between periods */
	uint64_t spent_ns; /* since the last pause */
	size_t count, next;
	struct rgc_task first[RGC_GRACE_FIRST_ROOM];
};

void rgc_grace_request(struct rgc_grace *grace);
/* Does a little, if any is due. */
void rgc_grace_step(struct rgc_grace *grace);
