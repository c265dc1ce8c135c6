/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/memory.h"
#include "os/placement.h"
#include "runtime/fork.h"
#include "sync/lock.h"
#include "sync/rseq.h"

/* mlockall() fails if all that is mapped exceeds a limit, which is often that of one usual stack.
 */
#define STACK_NEEDED ((size_t)448 << 10)
#define FIRST_STACK ((size_t)512 << 10)
#define MOST_STACK ((size_t)1 << 30)

enum {
	START_CREATED,
	START_PLACED,
	START_RUNNING,
	START_CRAMPED
};

/* On the creator's stack, until the thread has answered. */
struct start {
	void *(*run)(void *arg);
	void *arg;
	bool is_worker; /* else libc makes its stack */
	struct rgc_worker *worker;
	uintptr_t stack_bottom; /* 0: not known */
	_Atomic uint32_t phase;
};

RGC_TLS struct rgc_thread rgc_thread;

extern void rgc_tsan_init(void) __asm__("__tsan_init") __attribute__((weak));

/* Atomic, or set once. A forked child inherits it, so the threads that it lacks keep numbers. */
static struct threads_state {
	_Atomic pid_t last_starter;
	_Atomic uint32_t unjoined;
	_Atomic size_t stack_size; /* the last that left room enough */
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

static void *begin_thread(void *arg)
{
	struct start *start = arg;
	void *(*run)(void *arg) = start->run;
	bool has_room;

	arg = start->arg;
	while (start->phase == START_CREATED)
		rgc_futex_wait(&start->phase, START_CREATED, 0);
	has_room = (uintptr_t)__builtin_frame_address(0) - start->stack_bottom >= STACK_NEEDED;
	start->phase = has_room ? START_RUNNING : START_CRAMPED;
	rgc_futex_wake(&start->phase, 1); /* harmless if the creator has already left */
	return has_room ? run(arg) : NULL;
}

static uintptr_t stack_bottom_of(pthread_t thread)
{
	pthread_attr_t attributes;
	void *bottom = NULL;
	size_t size;

	if (pthread_getattr_np(thread, &attributes) == 0) {
		pthread_attr_getstack(&attributes, &bottom, &size);
		pthread_attr_destroy(&attributes);
	}
	return (uintptr_t)bottom;
}

/* EINVAL: the host's thread-local storage, which glibc takes out of the stack, leaves too little.
 */
static int start_with_stack(pthread_t *thread, struct start start, size_t size)
{
	pthread_attr_t attributes;
	int err = pthread_attr_init(&attributes);

	if (err)
		return err;
	err = start.is_worker ? pthread_attr_setstack(&attributes, start.worker->stack, size)
			      : pthread_attr_setstacksize(&attributes, size);
	if (!err)
		err = pthread_create(thread, &attributes, begin_thread, &start);
	pthread_attr_destroy(&attributes);
	if (err)
		return err;
	if (!start.is_worker)
		rgc_place_thread(*thread);
	start.stack_bottom = stack_bottom_of(*thread);
	start.phase = START_PLACED;
	rgc_futex_wake(&start.phase, 1);
	while (start.phase == START_PLACED)
		rgc_futex_wait(&start.phase, START_PLACED, 0);
	if (start.phase == START_RUNNING)
		return 0;
	pthread_join(*thread, NULL);
	return EINVAL;
}

/* Through libc, since a callback may have had a buffer there kept. */
static void unmap_stack(const struct rgc_worker *worker)
{
	munmap(worker->stack - rgc_page_size(), worker->stack_size + 2 * rgc_page_size());
}

/* libc would keep a stack of its own making mapped, and after mlockall() locked, for good. */
static int start_on_own_stack(pthread_t *thread, struct start start, size_t size)
{
	int err;

	start.worker->stack = rgc_map_fenced(size);
	start.worker->stack_size = size;
	if (!start.worker->stack)
		return ENOMEM;
	err = start_with_stack(thread, start, size);
	if (err)
		unmap_stack(start.worker);
	return err;
}

static int launch(pthread_t *thread, struct start start)
{
	sigset_t all, before;
	int err = EINVAL, saved = errno;

	if (!rgc_thread_may_start())
		return -ECHILD;
	threads.last_starter = getpid();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	rgc_cancel_off();
	for (size_t size = rgc_max(threads.stack_size, FIRST_STACK);
	     err == EINVAL && size <= MOST_STACK; size *= 2) {
		err = (start.is_worker ? start_on_own_stack : start_with_stack)(thread, start,
										size);
		if (!err)
			threads.stack_size = size;
	}
	rgc_cancel_restore();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	threads.unjoined += !err;
	errno = saved;
	return -err;
}

int rgc_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	return launch(thread, (struct start){ .run = run, .arg = arg });
}

int rgc_worker_start(struct rgc_worker *worker, void *(*run)(void *arg), void *arg)
{
	return launch(
		&worker->thread,
		(struct start){ .run = run, .arg = arg, .is_worker = true, .worker = worker });
}

void rgc_thread_join(pthread_t thread)
{
	rgc_cancel_off();
	pthread_join(thread, NULL);
	threads.unjoined--;
	rgc_cancel_restore();
}

void rgc_worker_join(const struct rgc_worker *worker)
{
	rgc_thread_join(worker->thread);
	unmap_stack(worker);
}
