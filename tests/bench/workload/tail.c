/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The latency of hits on runner 0, which polls, while runner 1 keeps the cache busy. Each figure
 * includes one reading of the clock, which the subject "none" shows.
 */
#include "interrupts.h"
#include "latency.h"
#include "workload.h"

#include <sched.h>
#include <stdatomic.h>

enum {
	/* Back to back, the hits between two stalls would push the stalls out of any percentile. */
	HIT_INTERVAL_NS = 2000,
	/* So hits that are back to back are timed this many at once. */
	BURST = 256,
	HITS_PER_ANSWER = 64,
	SLOW_REG_NS = 1000000,
	REST_NS = 100000,
	FRESH_BUFFERS = 1 << 20,
	LIMIT = 1 << 14,
	MISSES_PER_QUESTION = 1024,
	/* A cache may wait to see a buffer reused before it keeps it. */
	GETS_TO_KEEP = 3,
};

static char *area, *fresh;
static size_t fresh_used;

/* Runner 1 asks, and runner 0 answers between its hits, after it has hit `buffer` if there is one.
 */
static struct {
	_Alignas(128) atomic_bool open;
	char *buffer;
} question;

static void setup_tail(void)
{
	area = open_with_buffers(workload->count);
	fresh = map_area(FRESH_BUFFERS * STRIDE);
}

static uint64_t spin_until(uint64_t when)
{
	uint64_t now;

	do
		now = now_ns();
	while (now < when);
	return now;
}

/* Returns false if the sample ends with no answer. */
static bool ask(uint64_t deadline)
{
	question.open = true;
	while (question.open) {
		if (now_ns() >= deadline)
			return false;
		relax();
	}
	return true;
}

static void answer(struct runner *runner)
{
	if (!question.open)
		return;
	if (question.buffer) {
		cycle(question.buffer, BUFFER);
		runner->ops++;
	}
	question.open = false;
}

static void time_paced_hits(struct runner *runner, uint64_t deadline)
{
	uint64_t start = 0, end;

	do {
		char *buffer = area + pick(&runner->random, workload->count) * STRIDE;

		if (++runner->ops % HITS_PER_ANSWER == 0)
			answer(runner);
		start = spin_until(start + HIT_INTERVAL_NS);
		cycle(buffer, BUFFER);
		end = now_ns();
	} while (latency_add(end - start) && end < deadline);
}

static void time_bursts(struct runner *runner, uint64_t deadline)
{
	uint64_t start, end;

	do {
		answer(runner);
		start = now_ns();
		cycle_at_random(runner, BURST, area, workload->count, STRIDE, BUFFER);
		end = now_ns();
		runner->ops += BURST;
	} while (latency_add(end - start) && end < deadline);
}

static void miss(void)
{
	cycle(fresh + fresh_used++ % FRESH_BUFFERS * STRIDE, BUFFER);
}

static void register_slowly(uint64_t deadline)
{
	device_delay_ns = SLOW_REG_NS;
	do
		miss();
	while (spin_until(now_ns() + REST_NS) < deadline);
}

static void unmap_steadily(uint64_t deadline)
{
	do
		map_cycle_unmap(BUFFER);
	while (now_ns() < deadline);
}

static void setup_full(void)
{
	setup_tail();
	for (size_t i = 0; i < (size_t)2 * LIMIT; i++) {
		miss();
		cycle(area + i % workload->count * STRIDE, BUFFER);
	}
	if (device_calls.regs - device_calls.deregs > LIMIT + LIMIT / 2)
		fail("the cache does not keep to its limit");
}

/* It waits for a runner 0 that has lost its CPU, or any policy would evict that one's regions. */
static void evict_steadily(uint64_t deadline)
{
	while (ask(deadline)) {
		for (size_t i = 0; i < MISSES_PER_QUESTION; i++)
			miss();
	}
}

static void keep_shared_buffer(void)
{
	for (size_t i = 0; i < GETS_TO_KEEP; i++)
		cycle(question.buffer, BUFFER);
}

static void setup_shared_buffer(void)
{
	setup_tail();
	question.buffer = map_area(BUFFER);
	keep_shared_buffer();
}

static void discard(char *buffer)
{
	if (madvise(buffer, BUFFER, MADV_DONTNEED))
		skip("madvise: %s", strerror(errno));
}

static void map_again(char *buffer)
{
	munmap(buffer, BUFFER);
	if (mmap(buffer, BUFFER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
	    buffer)
		skip("the buffer's address was taken");
}

/* Runner 0 gets the buffer only when asked, so its gets all hit. */
static void change_steadily(uint64_t deadline, void (*change)(char *buffer))
{
	while (ask(deadline)) {
		uint64_t regs = device_calls.regs;

		change(question.buffer);
		keep_shared_buffer();
		if (device_calls.regs == regs)
			fail("a get after a page change was a hit");
	}
}

static void invalidate_steadily(uint64_t deadline)
{
	change_steadily(deadline, map_again);
}

static void discard_steadily(uint64_t deadline)
{
	change_steadily(deadline, discard);
}

static void poll_and_count(struct runner *runner, uint64_t deadline,
			   void (*time_hits)(struct runner *runner, uint64_t deadline))
{
	int cpu = sched_getcpu();
	int64_t before = 0, after = 0;
	bool counted = count_interruptions(cpu, &before);
	uint64_t start = now_ns();
	double seconds;

	time_hits(runner, deadline);
	seconds = (double)(now_ns() - start) / 1e9;
	/* One interrupt can bring several shootdowns. */
	if (counted && count_interruptions(cpu, &after))
		note("interruptions", after > before ? (double)(after - before) / seconds : 0);
}

#define RUN(name, time_hits, disturb)                                                              \
	static void run_##name(struct runner *runner, uint64_t deadline)                           \
	{                                                                                          \
		if (runner->id == 0)                                                               \
			poll_and_count(runner, deadline, time_hits);                               \
		else                                                                               \
			disturb(deadline);                                                         \
	}

RUN(slow_reg, time_paced_hits, register_slowly)
RUN(storm, time_paced_hits, unmap_steadily)
RUN(evict, time_paced_hits, evict_steadily)
RUN(evict_burst, time_bursts, evict_steadily)
RUN(invalidate, time_paced_hits, invalidate_steadily)
RUN(invalidate_burst, time_bursts, invalidate_steadily)
RUN(discard, time_paced_hits, discard_steadily)

#define TAIL .needs = NEEDS_MONITOR, .threads = 2, .count = 16, .conclude = latency_conclude
/* A few interruptions a second do not show in a short sample. */
#define EVICT TAIL, .stretch = 10, .limit = LIMIT, .setup = setup_full
#define INVALIDATE TAIL, .stretch = 10, .setup = setup_shared_buffer

const struct workload tail_workloads[] = {
	{ "tail-slow-reg", "Hit, 99.9th percentile: beside 1 ms registrations", TAIL,
	  .setup = setup_tail, .run_until = run_slow_reg },
	{ "tail-munmap", "Hit, 99.9th percentile: beside an munmap storm", TAIL,
	  .setup = setup_tail, .run_until = run_storm },
	{ "tail-evict", "Hit, 99.9th percentile: beside steady eviction", EVICT,
	  .run_until = run_evict },
	{ "tail-evict-burst", "256 hits back to back, 99.9th percentile: beside steady eviction",
	  EVICT, .run_until = run_evict_burst },
	{ "tail-invalidate", "Hit, 99.9th percentile: beside unmaps of a shared buffer", INVALIDATE,
	  .run_until = run_invalidate },
	{ "tail-invalidate-burst",
	  "256 hits back to back, 99.9th percentile: beside unmaps of a shared buffer", INVALIDATE,
	  .run_until = run_invalidate_burst },
	{ "tail-discard", "Hit, 99.9th percentile: beside discards of a shared buffer", INVALIDATE,
	  .run_until = run_discard },
	{ 0 },
};
