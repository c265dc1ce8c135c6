/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/thread.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "runtime/fork.h"
#include "sync/rseq.h"

RGC_TLS struct rgc_thread rgc_thread;

extern void rgc_tsan_init(void) __asm__("__tsan_init") __attribute__((weak));

/* Atomic, or set once. A forked child inherits it, so the threads that it lacks keep numbers. */
static struct threads_state {
	_Atomic pid_t last_starter;
	_Atomic uint32_t unjoined;
	atomic_bool taken[RGC_THREAD_NUMBERS], have_key;
	pthread_once_t key_once;
	pthread_key_t exit_key;
} threads = { .key_once = PTHREAD_ONCE_INIT };

static void give_number_back(void *flag)
{
	rgc_thread.number = 0;
	atomic_store((atomic_bool *)flag, false);
}

static void make_key(void)
{
	threads.have_key = pthread_key_create(&threads.exit_key, give_number_back) == 0;
}

uint32_t rgc_thread_number(void)
{
	if (rgc_thread.asked)
		return rgc_thread.number;
	rgc_thread.asked = true;
	/* A number comes with the permits of the thread that had it before. */
	if (rgc_rseq_is_withheld())
		return 0;
	pthread_once(&threads.key_once, make_key);
	for (uint32_t number = 1; threads.have_key && number < RGC_THREAD_NUMBERS; number++) {
		if (threads.taken[number] || atomic_exchange(&threads.taken[number], true))
			continue;
		rgc_thread.number = number;
		/* pthread_setspecific() may allocate. */
		if (!rgc_fork_was_raw() &&
		    pthread_setspecific(threads.exit_key, &threads.taken[number]))
			give_number_back(&threads.taken[number]);
		break;
	}
	return rgc_thread.number;
}

bool rgc_thread_may_start(void)
{
	/* It kills the child of a threaded process for starting one, and ours made it threaded. */
	bool sanitizer_objects =
		rgc_tsan_init && threads.unjoined && threads.last_starter != getpid();

	return !rgc_fork_was_raw() && !sanitizer_objects;
}

int rgc_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	sigset_t all, before;
	int err;

	if (!rgc_thread_may_start())
		return -ECHILD;
	threads.last_starter = getpid();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	threads.unjoined += !err;
	return -err;
}

void rgc_thread_join(pthread_t thread)
{
	rgc_cancel_off();
	pthread_join(thread, NULL);
	threads.unjoined--;
	rgc_cancel_restore();
}
