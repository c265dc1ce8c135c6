/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/loader.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "os/vma.h"
#include "runtime/fork.h"
#include "runtime/thread.h"
#include "sync/lock.h"

#define TIMEOUT_NS UINT64_C(2000000000)

enum health {
	UNKNOWN,
	SOUND,
	LOST
};

/* What we know of the loader's lock in this process. */
struct loader_lock {
	_Atomic uint32_t health, forking, inside;
	struct rgc_lock trial;
};

struct job {
	void (*run)(const struct dl_phdr_info *program, void *arg);
	void *arg;
};

/* Atomics, which a forked child inherits. It finds `*lock` wiped. */
static struct loader_state {
	struct loader_lock *_Atomic lock;
	pthread_once_t handlers_once;
	atomic_bool have_handlers, forked_with_threads;
} loader = { .handlers_once = PTHREAD_ONCE_INIT };

static int run_job(struct dl_phdr_info *program, size_t size, void *arg)
{
	const struct job *job = arg;

	(void)size;
	if (job)
		job->run(program, job->arg);
	return 1;
}

/* The wait is bounded, since the thread that is inside may be this one, in a signal handler. */
static void before_fork(void)
{
	uint64_t deadline = rgc_now_ns() + TIMEOUT_NS;
	struct loader_lock *state = loader.lock;

#ifdef __GLIBC__
	if (!rgc_is_single_threaded())
		loader.forked_with_threads = true;
#endif
	state->forking++;
	while (state->inside && rgc_now_ns() < deadline)
		rgc_nap(RGC_NAP_NS);
}

static void after_fork_in_parent(void)
{
	loader.lock->forking--;
}

static void install_handlers(void)
{
	loader.have_handlers = pthread_atfork(before_fork, after_fork_in_parent, NULL) == 0;
}

static void *try_lock(void *arg)
{
	struct loader_lock *state = arg;

	dl_iterate_phdr(run_job, NULL);
	state->health = SOUND;
	return NULL;
}

/* The lock cannot be tried, so a thread that we can afford to lose waits for it. */
static void examine(struct loader_lock *state)
{
	uint64_t deadline = rgc_now_ns() + TIMEOUT_NS;
	uint32_t unknown = UNKNOWN;
	pthread_t thread;

	if (!loader.forked_with_threads) {
		state->health = SOUND;
	} else if (rgc_thread_start(&thread, try_lock, state) == 0) {
		while (state->health == UNKNOWN && rgc_now_ns() < deadline)
			rgc_nap(RGC_NAP_NS);
		if (state->health == SOUND)
			pthread_join(thread, NULL);
		else
			pthread_detach(thread);
	}
	atomic_compare_exchange_strong(&state->health, &unknown, LOST);
}

static RGC_NOINLINE int prepare(void)
{
	struct loader_lock *state;

	if (rgc_fork_was_raw())
		return -EDEADLK;
	state = RGC_WIPED_ONCE(loader.lock);
	if (!state)
		return -ENOMEM;
	pthread_once(&loader.handlers_once, install_handlers);
	if (!loader.have_handlers)
		return -ENOMEM;
	rgc_lock(&state->trial);
	if (state->health == UNKNOWN)
		examine(state);
	rgc_unlock(&state->trial);
	return state->health == SOUND ? 0 : -EDEADLK;
}

int rgc_loader_hold(void (*run)(const struct dl_phdr_info *program, void *arg), void *arg)
{
	struct job job = { run, arg };
	struct loader_lock *state = loader.lock;
	int err = state && state->health == SOUND ? 0 : prepare();

	if (err)
		return err;
	state = loader.lock;
	state->inside++;
	/* Waiting could deadlock: a later fork handler may want a lock that our caller holds. */
	if (state->forking)
		err = -EAGAIN;
	else
		dl_iterate_phdr(run_job, &job);
	state->inside--;
	return err;
}

bool rgc_loader_has_relocated(struct rgc_range extent, struct rgc_range relro)
{
#if defined(DLFO_STRUCT_HAS_EH_DBASE)
	struct dl_find_object found;

	(void)relro;
	return _dl_find_object((void *)extent.start, &found) == 0;
#elif defined(__GLIBC__)
	struct rgc_vma vma;

	(void)extent;
	return relro.start == relro.end ||
	       (rgc_vma_find(NULL, relro.start, &vma) == 0 && !(vma.prot & PROT_WRITE));
#else
	/* musl's list is walked under a lock that dlopen() holds until it has relocated. */
	(void)extent;
	(void)relro;
	return true;
#endif
}
