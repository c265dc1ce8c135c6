/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A seeded, differential soak. One random program of memory calls, mallocs, forks, signals, gets
 * and puts runs on several threads, with a cache and without. Each round is a storm, and then a
 * recovery. It checks:
 *
 *  1. No pin is stale.
 *  2. Every system call has the same result.
 *  3. A held key is valid until its pages change, and is refused from then on.
 *  4. After each storm, reused buffers hit again, and VMAs, descriptors and memory are in bounds.
 *  5. reg() and dereg() run only where the flags of the backend and the cache allow.
 *
 * REGCACHE_MONITOR names the monitor. The seed fixes each thread's calls, but not their timing.
 * This file is the driver, which starts the two processes and keeps the plain one a round ahead.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "soak.h"

#define WATCHDOG_SECONDS (4 * PATIENCE_SECONDS)
#define POLL_NS 20000000
#define NS_PER_S 1000000000

static const char usage[] =
	"usage: test_soak [--seconds S] [--seed N] [--round N] [--trace N] [--without NAME,...]\n"
	"  --round    start at this round\n"
	"  --trace    how many of the thread's last calls a failure shows\n"
	"  --without  leave out these operations, to narrow a failure down: see program.c\n";

struct soak soak;

static pid_t pids[SIDES];

static bool parse_option(const char *name, const char *value)
{
	struct options *options = &soak.options;
	char *end;

	if (strcmp(name, "--without") == 0) {
		options->without = value;
		return are_operations(value);
	}
	errno = 0;
	if (strcmp(name, "--seconds") == 0)
		options->seconds = strtod(value, &end);
	else if (strcmp(name, "--seed") == 0)
		options->seed = strtoull(value, &end, 0);
	else if (strcmp(name, "--round") == 0)
		options->first_round = strtoul(value, &end, 0);
	else if (strcmp(name, "--trace") == 0)
		options->trace = strtoul(value, &end, 0);
	else
		return false;
	return *value >= '0' && *value <= '9' && !*end && !errno;
}

/* The kernel fills a gap from its ends, so the middle of a wide one stays the program's. */
static char *choose_addresses(void)
{
	const size_t gap = 16 * GIB;
	char *start = mmap(NULL, gap, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);

	assert_ptr_not_equal(start, MAP_FAILED);
	assert_int_equal(munmap(start, gap), 0);
	return start + gap / 2 - (uintptr_t)start % RGC_HUGE_PAGE;
}

static void set_up(void)
{
	/* There is no cmocka test for an assertion or a skip to return to. */
	in_scenario = true;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	/* An inherited SIG_IGN would throw the children's status away. */
	signal(SIGCHLD, SIG_DFL);
	soak.page = page_size();
	soak.board = mmap(NULL, sizeof(*soak.board), RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(soak.board, MAP_FAILED);
	soak.base = choose_addresses();
	sem_init(&soak.board->ring, true, 1);
	for (enum side side = 0; side < SIDES; side++) {
		sem_init(&soak.board->sides[side].go, true, 0);
		sem_init(&soak.board->sides[side].done, true, 0);
	}
}

static _Noreturn void end_all(int status)
{
	for (enum side side = 0; side < SIDES; side++) {
		if (pids[side] > 0) {
			kill(pids[side], SIGKILL);
			waitpid(pids[side], NULL, 0);
		}
	}
	exit(status);
}

static _Noreturn void fail_process(enum side side, const char *how)
{
	if (!soak.board->reported) {
		fprintf(stderr, "FAILED: the %s process ended early or hung: %s\n",
			side == PLAIN ? "plain" : "cached", how);
		for (unsigned i = 0; i < WORKERS; i++)
			print_position(side, i);
	}
	end_all(1);
}

static bool has_posted(enum side side)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += POLL_NS;
	until.tv_sec += until.tv_nsec / NS_PER_S;
	until.tv_nsec %= NS_PER_S;
	return sem_timedwait(&soak.board->sides[side].done, &until) == 0;
}

/* Until the process is ready for a round or, if it was told to stop, has exited. */
static void wait_for(enum side side)
{
	double deadline = seconds_now() + WATCHDOG_SECONDS;
	int status;

	while (!has_posted(side)) {
		if (soak.board->reported)
			end_all(1);
		if (seconds_now() > deadline)
			fail_process(side, "it hung");
		if (waitpid(pids[side], &status, WNOHANG) != pids[side])
			continue;
		pids[side] = 0;
		if (WIFSIGNALED(status))
			fail_process(side, strsignal(WTERMSIG(status)));
		if (WEXITSTATUS(status) == EXIT_SKIPPED)
			end_all(EXIT_SKIPPED);
		if (status || !soak.board->sides[side].stop)
			fail_process(side, "it exited");
		return;
	}
}

static void start_process(enum side side)
{
	pids[side] = fork();
	if (!pids[side])
		run_process(side);
	assert_true(pids[side] > 0);
	wait_for(side);
}

static void start_round(enum side side, unsigned long round)
{
	soak.board->sides[side].round = round;
	sem_post(&soak.board->sides[side].go);
}

static void stop_process(enum side side)
{
	soak.board->sides[side].stop = true;
	sem_post(&soak.board->sides[side].go);
	wait_for(side);
}

static void print_tallies(unsigned long rounds)
{
	static const char *const names[TALLIES] = {
		"steps",   "results",	"pins",	   "valid keys", "ended keys", "signals",
		"jumps",   "forks",	"trusted", "found",	 "pieces",     "calls on workers",
		"expired", "destroyed",
	};

	printf("seed %llu passed: %lu rounds", (unsigned long long)soak.options.seed, rounds);
	for (unsigned tally = 0; tally < TALLIES; tally++) {
		unsigned long sum = 0;

		for (unsigned i = 0; i < WORKERS; i++)
			sum += soak.board->sides[CACHED].positions[i].tallies[tally];
		printf(", %lu %s", sum, names[tally]);
	}
	printf("\n");
}

int main(int argc, char **argv)
{
	unsigned long round;
	double deadline;

	soak.options = (struct options){ .seconds = 5, .seed = 1, .trace = 20, .without = "" };
	for (int i = 1; i < argc; i += 2) {
		if (i + 1 == argc || !parse_option(argv[i], argv[i + 1])) {
			fputs(usage, stderr);
			return 2;
		}
	}
	set_up();
	/* It goes first, because the program depends on what its monitor can see. */
	start_process(CACHED);
	start_process(PLAIN);

	deadline = seconds_now() + soak.options.seconds;
	round = soak.options.first_round;
	start_round(PLAIN, round);
	wait_for(PLAIN);
	do {
		start_round(CACHED, round++);
		start_round(PLAIN, round);
		wait_for(CACHED);
		wait_for(PLAIN);
	} while (seconds_now() < deadline);
	stop_process(PLAIN);
	stop_process(CACHED);
	print_tallies(round - soak.options.first_round);
	return 0;
}
