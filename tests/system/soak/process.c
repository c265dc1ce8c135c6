/* SPDX-License-Identifier: BSD-2-Clause */
/* One of the two processes: its threads, and the order of things in a round. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "operations.h"

#define ANCHOR_WORDS 64

_Thread_local struct worker *this_worker;

static void wait_for_all(void)
{
	pthread_barrier_wait(&soak.barrier);
}

static void set_operation(const char *name)
{
	for (unsigned i = 0; i < WORKERS; i++)
		soak.workers[i].at->operation = name;
}

/* They lie among pages that do change. No wider region exists yet, for one of them to hit. */
static void take_anchors(struct worker *w, uint64_t *on_stack)
{
	static uint64_t in_bss[WORKERS][ANCHOR_WORDS];
	const size_t len = sizeof(in_bss[0]);
	char *const buffers[ANCHORS] = {
		[IN_POOL] = spare_page(w, 0),
		[IN_BSS] = (char *)in_bss[w->id],
		[ON_STACK] = (char *)on_stack,
		[ON_HEAP] = malloc(len),
	};
	uint64_t random = w->random;

	w->at->operation = "anchors";
	for (unsigned i = 0; i < ANCHORS; i++) {
		assert_non_null(buffers[i]);
		take_hold(w, &w->anchors[i], buffers[i], len);
	}
	/* A round must be the same whether or not it is the first. */
	w->random = random;
	wait_for_all();
}

static void take_part(struct worker *w, uint64_t *on_stack)
{
	if (soak.round == soak.options.first_round) {
		start_signals(w);
		take_anchors(w, on_stack);
	}
	run_storm(w);
	wait_for_all();
}

static void *run_thread(void *arg)
{
	uint64_t on_stack[ANCHOR_WORDS];

	this_worker = arg;
	for (;;) {
		wait_for_all();
		take_part(arg, on_stack);
	}
	return NULL;
}

static void check_all_holds(void)
{
	for (struct worker *w = soak.workers; w < soak.workers + WORKERS; w++) {
		for (unsigned i = 0; i < HOLDS; i++)
			check_hold(w, &w->holds[i]);
		for (unsigned i = 0; i < ANCHORS; i++)
			check_hold(w, &w->anchors[i]);
	}
}

static void end_round(void)
{
	set_operation("recovery");
	check_all_holds();
	if (soak.side == CACHED) {
		destroy_second_cache();
		close_paged_cache();
		check_and_restore_limits();
		check_hits();
	}
	check_all_holds();
	for (struct worker *w = soak.workers; w < soak.workers + WORKERS; w++) {
		for (unsigned i = 0; i < HOLDS; i++)
			release(&w->holds[i]);
		free_blocks(w, 0);
	}
	unmap_zones();
	trim_heap();
	set_operation("bounds");
	check_bounds();
}

/* Tells the driver that we are ready, and waits for its word. */
static bool next_round(void)
{
	sem_post(&soak.board->sides[soak.side].done);
	while (sem_wait(&soak.board->sides[soak.side].go))
		assert_int_equal(errno, EINTR);
	if (soak.board->sides[soak.side].stop)
		return false;
	soak.round = soak.board->sides[soak.side].round;
	return true;
}

static void set_up(void)
{
	const char *monitor = getenv("REGCACHE_MONITOR");

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A pin in a huge page counts in full against RLIMIT_MEMLOCK. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	create_file();
	if (soak.side == CACHED) {
		require_monitor(monitor && *monitor ? monitor : "auto");
		open_soak_cache();
		soak.board->mechanisms = live_mechanisms(soak.pins.cache);
	}
	tune_heap();
	map_pool();
	assert_int_equal(pthread_barrier_init(&soak.barrier, NULL, WORKERS), 0);
	for (unsigned i = 0; i < WORKERS; i++) {
		soak.workers[i].id = i;
		soak.workers[i].at = &soak.board->sides[soak.side].positions[i];
		/* The first is the main thread, whose heap grows by brk(). */
		if (i)
			start_thread(run_thread, &soak.workers[i]);
	}
}

void run_process(enum side side)
{
	uint64_t on_stack[ANCHOR_WORDS];

	soak.side = side;
	this_worker = soak.workers;
	set_up();
	while (next_round()) {
		reset_zones();
		for (unsigned i = 0; i < WORKERS; i++)
			map_files(&soak.workers[i]);
		plan_round();
		wait_for_all();
		take_part(soak.workers, on_stack);
		end_round();
	}
	set_operation("the last close");
	for (unsigned i = 0; i < WORKERS * ANCHORS; i++)
		release(&soak.workers[i / ANCHORS].anchors[i % ANCHORS]);
	if (side == CACHED)
		check_close();
	_exit(0);
}
