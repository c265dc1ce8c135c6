/* SPDX-License-Identifier: BSD-2-Clause */
/* A fork, while the other threads go on. The child takes some steps of its own with the cache. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "operations.h"

static _Noreturn void run_child(struct worker *w, uint64_t seed)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	soak.forked = true;
	w->random = seed;
	/* Or a pin of the parent's page could show the stamp that the parent writes next. */
	w->stamp += UINT64_C(1) << 48;
	for (unsigned i = 0; i < HOLDS; i++)
		release(&w->holds[i]);
	for (unsigned i = 0; i < ANCHORS; i++) {
		struct hold *anchor = &w->anchors[i];

		/* Its address is kept in the parent, with the parent's pages. */
		take_hold(w, anchor, anchor->buf, anchor->len);
	}
	run_child_steps(w);

	/* The ring is the parent's too, and would keep our pins. */
	for (unsigned i = 0; i < HOLDS; i++)
		release(&w->holds[i]);
	for (unsigned i = 0; i < ANCHORS; i++)
		release(&w->anchors[i]);
	put_pieces(w);
	if (soak.side == CACHED)
		regcache_flush(soak.pins.cache, REGCACHE_FLUSH_IDLE);
	if (soak.second)
		regcache_flush(soak.second, REGCACHE_FLUSH_IDLE);
	_exit(0);
}

void op_fork(struct worker *w)
{
	uint64_t seed = next_random(&w->random) | 1;
	int status;
	pid_t pid;

	record(w, 0, "fork");
	/* The child must not inherit the oracle's own lock from a thread that it lacks. */
	if (soak.side == CACHED)
		lock_ring();
	pid = fork();
	if (!pid)
		run_child(w, seed);
	if (soak.side == CACHED)
		unlock_ring();
	assert_true(pid > 0);
	while (waitpid(pid, &status, 0) < 0)
		assert_int_equal(errno, EINTR);
	w->at->operation = "fork";
	if (status)
		fail_check(w, CHECK_RESULTS, "the child ended with status %#x", status);
	record(w, 0, "the child's exit");
	w->at->tallies[FORKS]++;
	op_keys(w);
}
