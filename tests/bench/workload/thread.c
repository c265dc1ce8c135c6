/* SPDX-License-Identifier: BSD-2-Clause */
/* Hits on several threads. The figure is the time for a get and a put, on each busy CPU. */
#include "workload.h"

#include <stdatomic.h>

enum {
	WINDOW = 64,
	PARCEL = 64,
	PARCELS = 8
};

static char *area;

/* Regions go from runner 0 to runner 1 by the parcel, so that the queue itself costs little. */
static struct {
	_Alignas(128) atomic_size_t sent;
	_Alignas(128) atomic_size_t taken;
	_Alignas(128) atomic_bool closed;
	_Alignas(128) handle parcels[PARCELS][PARCEL];
} queue;

static void setup_own(void)
{
	area = open_with_buffers(runner_count);
}

static void setup_shared(void)
{
	area = open_with_buffers(workload->count);
}

static void run_own(struct runner *runner, size_t ops)
{
	char *buffer = area + runner->id * STRIDE;

	while (ops--)
		cycle(buffer, BUFFER);
}

static void run_shared(struct runner *runner, size_t ops)
{
	char *buffer = area;

	(void)runner;
	while (ops--)
		cycle(buffer, BUFFER);
}

static void run_many(struct runner *runner, size_t ops)
{
	cycle_at_random(runner, ops, area, workload->count, STRIDE, BUFFER);
}

/* Each runner holds its last WINDOW picks, from the same WINDOW buffers as the others. */
static void run_window(struct runner *runner, size_t ops)
{
	static _Thread_local handle window[WINDOW];
	uint64_t random = runner->random;
	size_t at = runner->cursor;

	for (; at < WINDOW; at++, runner->ops++)
		window[at] = get(area + at * STRIDE, BUFFER);
	for (; ops--; at++) {
		put(window[at % WINDOW]);
		window[at % WINDOW] = get(area + pick(&random, WINDOW) * STRIDE, BUFFER);
	}
	runner->random = random;
	runner->cursor = at;
}

static void send_parcels(struct runner *runner, uint64_t deadline)
{
	uint64_t random = runner->random;
	size_t sent = queue.sent, count = workload->count;

	do {
		while (sent - queue.taken == PARCELS)
			relax();
		for (size_t i = 0; i < PARCEL; i++)
			queue.parcels[sent % PARCELS][i] =
				get(area + pick(&random, count) * STRIDE, BUFFER);
		queue.sent = ++sent;
		runner->ops += PARCEL;
	} while (sent % 64 || now_ns() < deadline);
	runner->random = random;
	queue.closed = true;
}

static void take_parcels(void)
{
	size_t taken = queue.taken;

	while (!queue.closed || taken != queue.sent) {
		if (taken == queue.sent) {
			relax();
			continue;
		}
		for (size_t i = 0; i < PARCEL; i++)
			put(queue.parcels[taken % PARCELS][i]);
		queue.taken = ++taken;
	}
	queue.closed = false;
}

static void run_handoff(struct runner *runner, uint64_t deadline)
{
	if (runner->id == 0)
		send_parcels(runner, deadline);
	else
		take_parcels();
}

const struct workload thread_workloads[] = {
	{ "threads-own", "Threads: own buffers", .threads = THREADS_CHOSEN,
	  .companion = { "threads-own", 1 }, .setup = setup_own, .run = run_own },
	{ "threads-shared", "Threads: one buffer", .threads = THREADS_CHOSEN, .count = 1,
	  .companion = { "threads-shared", 1 }, .setup = setup_shared, .run = run_shared },
	{ "threads-1k", "Threads: 1k shared buffers", .threads = THREADS_CHOSEN, .count = 1000,
	  .setup = setup_shared, .run = run_many },
	{ "threads-window", "Threads: each holds 64 shared buffers", .needs = NEEDS_FULL_CACHE,
	  .threads = THREADS_CHOSEN, .count = WINDOW, .setup = setup_shared, .run = run_window },
	{ "threads-handoff", "Threads: one gets, another puts", .needs = NEEDS_FULL_CACHE,
	  .threads = 2, .count = 1000, .setup = setup_shared, .run_until = run_handoff },
	{ "threads-64", "Threads: own buffers, oversubscribed", .threads = 64, .setup = setup_own,
	  .run = run_own },
	{ "denied-threads-own", "No userfaultfd: threads, own buffers", .denied = true,
	  .threads = THREADS_CHOSEN, .setup = setup_own, .run = run_own },
	{ "denied-threads-shared", "No userfaultfd: threads, one buffer", .denied = true,
	  .threads = THREADS_CHOSEN, .count = 1, .setup = setup_shared, .run = run_shared },
	{ 0 },
};
