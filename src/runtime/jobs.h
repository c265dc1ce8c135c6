/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs slow jobs side by side: on the caller, and on workers that last only as long as the call. */
#pragma once

#include "os/syscall.h"

/* In the whole process. Jobs wait for devices as well as compute, so cores do not come into it. */
#define RGC_MAX_WORKERS 16

struct rgc_jobs {
	size_t count;
	/* Jobs begin in order, and the caller runs the first. False: begin no more. */
	bool (*run)(void *arg, size_t index);
	/* Whether a job that has not begun is worth a thread. Asked only on the caller. */
	bool (*is_slow)(void *arg, size_t index);
	void *arg;
};

/*
 * Where no worker can start, the caller runs every job. A worker counts as being inside the
 * callbacks that the caller is in. Cancellation is off throughout. Needs no lock held.
 */
void rgc_run_jobs(const struct rgc_jobs *jobs);
/* Workers that have started go on until their call ends. */
void rgc_allow_workers(bool allowed);

/* What one kind of call has cost. While it is all zero, every call counts as slow. */
struct rgc_cost {
	_Atomic size_t quick_len; /* the longest range for which a thread would not pay */
};

static inline bool rgc_cost_is_high(const struct rgc_cost *cost, size_t len)
{
	return len > cost->quick_len;
}

/* Learns from a call for `len` bytes that took `ns`. Returns true if that is slow. */
bool rgc_cost_note(struct rgc_cost *cost, size_t len, uint64_t ns);
