/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A scenario is a cmocka test that has a process to itself, under a watchdog. It may hang, crash,
 * patch libc or install a filter; it need release nothing; and any of its threads may assert.
 */
#ifndef SCENARIO_H
#define SCENARIO_H

#include <pthread.h>
#include <sys/types.h>

#include <regcache/monitor.h>

#include "check/call.h"
#include "support.h"

enum { /* The monitors to run a scenario under, each through REGCACHE_MONITOR */
	UNDER_AUTO = 1 << 0,
	UNDER_STRICT = 1 << 1,
	UNDER_UFFD = 1 << 2,
	UNDER_HOOKS = 1 << 3,
	UNDER_RELOC = 1 << 4,
	UNDER_KDREG2 = 1 << 5, /* only in a program that is linked with its stand-in */

	UNDER_EVENTS = UNDER_AUTO | UNDER_STRICT | UNDER_UFFD,
	UNDER_ALL = UNDER_EVENTS | UNDER_HOOKS | UNDER_RELOC,
	UNDER_DEFAULT = 0, /* once, with the variable unset, even if no monitor works */
};

struct scenario {
	const char *name;
	void (*run)(void);
	unsigned monitors;
};

#define SCENARIO(function, under)                                                                  \
	{                                                                                          \
		.name = #function, .run = (function), .monitors = (under)                          \
	}

/*
 * A test program's main(). It takes `[--seconds S] [PATTERN]...`: how long each loop of
 * keep_going() lasts, and which tests to run, by shell patterns for "NAME/MONITOR".
 */
int run_scenarios(const struct scenario *scenarios, size_t count, int argc, char **argv);

extern const bool sanitized;

/* Whether the running scenario is under one of these monitors. */
bool under(unsigned monitors);
/* Skips unless the monitor has every mechanism that it wants; `auto`, that this kernel has. */
void require_monitor(const char *name);

double seconds_now(void);
/* True for a stress loop's time, counted from the first call; and for its first `least` rounds. */
bool keep_going(unsigned long round, unsigned long least);

pthread_t start_thread(void *(*run)(void *arg), void *arg);
/* Asserts that the child exits with 0. */
void join_child(pid_t pid);

#endif
