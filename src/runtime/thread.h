/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library keeps for each thread, and the threads that it starts. */
#pragma once

#include <pthread.h>

#include "os/assert.h"

#define RGC_THREAD_NUMBERS 1024

struct rgc_thread {
	uint32_t number;	/* no two living threads have the same one, other than 0 */
	uint16_t callbacks;	/* how many of a backend's callbacks it is inside */
	bool asked;		/* for a number */
	uint32_t uncancellable; /* how many sections it is inside */
	int cancel_state;	/* outside them */
	uint32_t stack_round;	/* in which reloc last excluded its stack */
	int32_t id, id_process; /* the kernel's number for it, and the process where that holds */
	uint32_t mark_slot;	/* of its last interruptible mark */
	uint32_t forks, fork_mark; /* the marked fork() calls that it is in, and their mark */
	uint32_t in_watchset;	   /* not 0 while others may be waiting for it to edit that */
	bool has_turn;		   /* in a hooked call, which another hook may pass on */
	void *selftest;		   /* set while it runs a self-test */
};

extern RGC_HIDDEN RGC_TLS struct rgc_thread rgc_thread;

/* This thread's number, which passes to another when it exits. 0 if there are none left. */
uint32_t rgc_thread_number(void);

/* Around calls that may be cancellation points: unwinding would leave our lists half changed. */
static inline void rgc_cancel_off(void)
{
	if (RGC_LIKELY(!rgc_thread.uncancellable++))
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &rgc_thread.cancel_state);
}

static inline void rgc_cancel_restore(void)
{
	RGC_ASSERT(rgc_thread.uncancellable > 0);
	if (RGC_LIKELY(!--rgc_thread.uncancellable))
		pthread_setcancelstate(rgc_thread.cancel_state, NULL);
}

void rgc_thread_join(pthread_t thread);

/* False in a forked child where that would be unsafe. */
bool rgc_thread_may_start(void);
/* Starts a thread that takes no signals, on a small stack. Returns 0 or a negative errno. */
int rgc_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg);

/* Such a thread for the caller's own work, with its processors and priority. It leaves no stack. */
struct rgc_worker {
	pthread_t thread;
	char *stack;
	size_t stack_size;
};

int rgc_worker_start(struct rgc_worker *worker, void *(*run)(void *arg), void *arg);
void rgc_worker_join(const struct rgc_worker *worker);
