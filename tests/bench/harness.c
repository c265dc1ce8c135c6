/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a workload's runners side by side, times them, and checks that they hit or missed. */
#include "bench.h"
#include "device.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Long enough that reading the clock once a batch costs under 0.1%. */
#define BATCH_NS 100000

const struct workload *workload;
size_t runner_count, cpu_count, counted_ops;

static struct runner *runners;
static cpu_set_t allowed;
static pthread_barrier_t barrier;
static atomic_size_t arrived;
static _Atomic uint64_t started;
static uint64_t duration;
static char notes[512];

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void relax(void)
{
	if (runner_count > cpu_count)
		sched_yield();
}

char *map_area(size_t len)
{
	size_t fence = (size_t)sysconf(_SC_PAGESIZE);
	char *base = mmap(NULL, len + 2 * fence, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (base == MAP_FAILED || mprotect(base + fence, len, PROT_READ | PROT_WRITE))
		skip("cannot map %zu bytes: %s", len, strerror(errno));
	return base + fence;
}

void note(const char *name, double value)
{
	size_t used = strlen(notes);

	snprintf(notes + used, sizeof(notes) - used, "\t%s=%.6g", name, value);
}

void open_subject(void)
{
	subject.open(workload->limit, runner_count > 1);
}

/*
 * A sample is too short for the scheduler to spread its runners. Threads that the subject started
 * when it was opened keep every CPU.
 */
static void pin_runner(const struct runner *runner)
{
	size_t skipped = runner->id % cpu_count;
	cpu_set_t one;

	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed) && skipped-- == 0) {
			CPU_ZERO(&one);
			CPU_SET(cpu, &one);
			sched_setaffinity(0, sizeof(one), &one);
			return;
		}
	}
}

/* Waking takes long enough for the first runner to run alone, so the last to arrive starts all. */
static uint64_t start_together(void)
{
	if (++arrived == runner_count)
		started = now_ns();
	while (!started)
		relax();
	return started;
}

static void run_batches(struct runner *runner, uint64_t deadline)
{
	uint64_t before = now_ns();
	size_t batch = 1;

	do {
		uint64_t after;

		workload->run(runner, batch);
		runner->ops += batch;
		after = now_ns();
		if (after - before < BATCH_NS)
			batch *= 2;
		before = after;
	} while (before < deadline);
}

/* Callgrind is told to count inside this function alone, by its name. */
static __attribute__((noinline)) void run_counted(struct runner *runner)
{
	workload->run(runner, counted_ops);
	runner->ops += counted_ops;
}

/* A timed sample is long enough to hide the first hit on each region, which may do more work. */
static void warm_up(struct runner *runner)
{
	workload->run(runner, counted_ops + (workload->max_misses > 0 ? 0 : 8 * workload->count));
}

static double run_runner(struct runner *runner)
{
	struct device_calls before;
	uint64_t deadline;
	double value = 0;

	if (runner_count > 1)
		pin_runner(runner);
	if (counted_ops)
		warm_up(runner);
	before = device_calls;
	runner->ops = 0;
	deadline = start_together() + duration;
	if (counted_ops)
		run_counted(runner);
	else if (workload->measure)
		value = workload->measure(runner);
	else if (workload->run_until)
		workload->run_until(runner, deadline);
	else
		run_batches(runner, deadline);
	runner->end = now_ns();
	runner->regs = device_calls.regs - before.regs;
	runner->deregs = device_calls.deregs - before.deregs;
	return value;
}

static void *runner_main(void *runner)
{
	for (;;) {
		pthread_barrier_wait(&barrier);
		run_runner(runner);
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

static void *idle_main(void *arg)
{
	for (;;)
		pause();
	return arg;
}

static void start_thread(void *(*body)(void *), void *arg)
{
	pthread_t thread;
	int err = pthread_create(&thread, NULL, body, arg);

	if (err)
		skip("cannot start %zu threads: %s", runner_count, strerror(err));
}

void start_runners(size_t count)
{
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		fail("sched_getaffinity: %s", strerror(errno));
	cpu_count = (size_t)CPU_COUNT(&allowed);
	runner_count = count;
	runners = (struct runner *)map_area(count * sizeof(*runners));
	pthread_barrier_init(&barrier, NULL, (unsigned)count);
	for (size_t i = 0; i < count; i++) {
		runners[i].id = i;
		runners[i].random = (i + 1) * UINT64_C(0x9e3779b97f4a7c15);
		if (i)
			start_thread(runner_main, &runners[i]);
	}
	/* glibc skips its locking in a process with one thread, and no real host has only one. */
	start_thread(idle_main, NULL);
}

static void check_misses(const struct runner *sum)
{
	double least = workload->min_misses, most = workload->max_misses;

	if (subject.lacks & NEEDS_MEMORY && !workload->getless)
		least = most = 1;
	if (!sum->ops)
		fail("no operation was done");
	/* A policy may keep a cacheful through a lap, and a short sample may meet it all. */
	if ((double)(sum->regs + workload->limit) < least * (double)sum->ops ||
	    (double)sum->regs > most * (double)sum->ops)
		fail("%" PRIu64 " registrations in %" PRIu64 " operations; expected %g%% to %g%%",
		     sum->regs, sum->ops, 100 * least, 100 * most);
}

void take_sample(uint64_t duration_ns)
{
	size_t busy = runner_count < cpu_count ? runner_count : cpu_count;
	struct runner sum = { 0 };
	double value;

	duration = duration_ns * (workload->stretch ? workload->stretch : 1);
	arrived = 0;
	started = 0;
	notes[0] = '\0';
	pthread_barrier_wait(&barrier);
	value = run_runner(&runners[0]);
	pthread_barrier_wait(&barrier);

	for (size_t i = 0; i < runner_count; i++) {
		/* A runner that only disturbs the others counts no operations. */
		if (!runners[i].ops)
			continue;
		sum.ops += runners[i].ops;
		sum.regs += runners[i].regs;
		sum.deregs += runners[i].deregs;
		if (runners[i].end > sum.end)
			sum.end = runners[i].end;
	}
	if (workload->denied && subject.check_denied)
		subject.check_denied();
	check_misses(&sum);
	if (workload->after)
		workload->after();
	if (workload->conclude)
		value = workload->conclude();
	else if (!workload->measure)
		value = (double)(sum.end - started) * (double)busy / (double)sum.ops;
	printf("sample\t%s\tvalue=%.6g\tops=%" PRIu64 "\tregs=%" PRIu64 "\tderegs=%" PRIu64 "%s\n",
	       subject.version(), value, sum.ops, sum.regs, sum.deregs, notes);
}
