/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/jobs.h"

#include <sys/prctl.h>

#include "runtime/fork.h"
#include "runtime/node.h"
#include "runtime/thread.h"
#include "sync/lock.h"

/* A few times what it takes to start and join a thread. */
#define SLOW_NS UINT64_C(200000)

/* On the caller's stack, until it has joined the workers. */
struct team {
	const struct rgc_jobs *jobs;
	_Atomic size_t next;
	uint16_t callbacks;
	int node;
	unsigned size;
	struct rgc_worker workers[RGC_MAX_WORKERS];
};

/* Atomic. A forked child inherits it, and finds `*running` wiped, as it has none of the workers. */
static struct workers_state {
	_Atomic unsigned *_Atomic running;
	atomic_bool forbidden;
} workers;

/* Returns the next job's number. From `count` on there is none. */
static size_t take_job(struct team *team)
{
	return team->next++;
}

static void run_job(struct team *team, size_t index)
{
	if (!team->jobs->run(team->jobs->arg, index))
		team->next = team->jobs->count;
}

static void *run_worker(void *arg)
{
	struct team *team = arg;

	RGC_SYSCALL(SYS_prctl, PR_SET_NAME, "regcache-worker");
	rgc_prefer_node(team->node);
	/* The caller waits for us, so we must not wait for what it has begun. */
	rgc_thread.callbacks = team->callbacks;
	/* It takes no number, which would leave slots and a spare entry in the cache. */
	rgc_thread.asked = true;
	for (size_t index; (index = take_job(team)) < team->jobs->count;)
		run_job(team, index);
	return NULL;
}

static bool reserve_worker(void)
{
	unsigned running;

	if (workers.forbidden || !rgc_thread_may_start() || !RGC_WIPED_ONCE(workers.running))
		return false;
	for (running = *workers.running; running < RGC_MAX_WORKERS;)
		if (atomic_compare_exchange_weak(workers.running, &running, running + 1))
			return true;
	return false;
}

static bool add_worker(struct team *team)
{
	if (!reserve_worker())
		return false;
	if (!team->size)
		team->node = rgc_first_touch_node();
	if (rgc_worker_start(&team->workers[team->size], run_worker, team)) {
		--*workers.running;
		return false;
	}
	team->size++;
	return true;
}

static bool wants_worker(struct team *team)
{
	const struct rgc_jobs *jobs = team->jobs;
	const size_t next = team->next;

	/* One that has just started may not have taken its job yet. */
	return next < jobs->count && team->size < rgc_min(jobs->count - 1, RGC_MAX_WORKERS) &&
	       jobs->is_slow(jobs->arg, next);
}

void rgc_run_jobs(const struct rgc_jobs *jobs)
{
	struct team team = { .jobs = jobs, .callbacks = rgc_thread.callbacks };

	RGC_ASSERT_NO_LOCKS();
	rgc_cancel_off();
	/* Before each job: the last may have proved slow, or another call's workers have ended. */
	for (size_t index; (index = take_job(&team)) < jobs->count;) {
		while (wants_worker(&team) && add_worker(&team))
			;
		run_job(&team, index);
	}
	while (team.size) {
		rgc_worker_join(&team.workers[--team.size]);
		--*workers.running;
	}
	rgc_cancel_restore();
}

void rgc_allow_workers(bool allowed)
{
	workers.forbidden = !allowed;
}

/*
 * A range that is n times as long takes at most n times as long. So a quick call vouches for
 * longer ranges, and a slow one casts doubt on shorter ones. Threads may lose each other's updates.
 */
bool rgc_cost_note(struct rgc_cost *cost, size_t len, uint64_t ns)
{
	const bool slow = ns > SLOW_NS;
	const size_t known = cost->quick_len;
	size_t quick_len;

	if (slow)
		quick_len = len / (ns / SLOW_NS + 1);
	else if (__builtin_mul_overflow(len, SLOW_NS / rgc_max(ns, 1), &quick_len))
		quick_len = SIZE_MAX;
	if (slow ? quick_len < known : quick_len > known)
		cost->quick_len = quick_len;
	return slow;
}
