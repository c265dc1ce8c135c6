/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes the library's calls fail. meson.build lists the symbols that the linker sends here. */
#ifndef INJECT_H
#define INJECT_H

#include <stdbool.h>

/* The calls that have no system-call number. */
enum {
	CALL_REG = -1,
	CALL_DEREG = -2,
	CALL_THREAD_CREATE = -3,
	CALL_ATFORK = -4,
	CALL_KEY_CREATE = -5,
	CALL_SETSPECIFIC = -6,
	CALL_DLOPEN = -7,
};

struct fault {
	long call;
	int err;
	unsigned nth; /* from 1 */
	bool lasts;   /* each later call fails too */
};

/* Counts from 0 again, in this process and in those that it forks. NULL: nothing fails. */
void inject(const struct fault *fault);
/* How often the fault's call has been made since. */
unsigned calls_made(void);
bool fault_has_struck(void);

/* Counts a call. Returns 0, or the negative errno that it is to fail with. */
int failure_of(long call);

/* A thread of the test's own, whose start is not counted. Returns when it has finished. */
void run_on_thread(void *(*run)(void *arg), void *arg);

#endif
