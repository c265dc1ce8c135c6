/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Evidence that a thread of this process is no longer inside a memory call that it may have been
 * in. Time is no evidence: a thread can be kept from running for any length of it.
 */
#pragma once

#include "base/base.h"

/* Zero but for `id` at first. */
struct rgc_task {
	int32_t id;
	bool noted;
	uint64_t user_ns, faults; /* when it was noted */
};

bool rgc_task_has_exited(int32_t id);

/*
 * True if the thread has left whatever call it was in at the first of these looks; with
 * `or_awaits_reader`, also if it waits for a userfaultfd event to be read, since a discard has then
 * yet to change those pages. Each look takes a few system calls.
 */
bool rgc_task_has_moved_on(struct rgc_task *task, bool or_awaits_reader);

/*
 * Lists all the threads that there were at some moment during this call, and perhaps others.
 * Returns their number; -ENOSPC if they do not fit; else another error, which may pass.
 */
long rgc_task_list(struct rgc_task *tasks, size_t room);
