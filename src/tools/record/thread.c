// SPDX-License-Identifier: BSD-2-Clause
#include "thread.h"

#include <link.h>
#include <semaphore.h>
#include <signal.h>

#include "os/placement.h"

/* mlockall() fails if all that is mapped exceeds a limit, which is often that of one usual stack.
 */
#define STACK_NEEDED ((size_t)256 << 10)

/* glibc takes the host's thread-local storage out of the stack. */
static int add_storage(struct dl_phdr_info *object, size_t size, void *stack)
{
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)stack +=
				object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
	return 0;
}

/* On the creator's stack, until the thread has posted. */
struct record_start {
	void (*run)(void);
	sem_t running;
};

static void *begin_thread(void *arg)
{
	struct record_start *start = arg;
	void (*run)(void) = start->run;

	sem_post(&start->running);
	run();
	return NULL;
}

bool rgc_record_start_thread(pthread_t *thread, void (*run)(void))
{
	struct record_start start = { .run = run };
	size_t stack = STACK_NEEDED;
	pthread_attr_t attributes;
	sigset_t all, before;
	int err;

	if (pthread_attr_init(&attributes))
		return false;
	dl_iterate_phdr(add_storage, &stack);
	pthread_attr_setstacksize(&attributes, stack);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	sem_init(&start.running, false, 0);
	err = pthread_create(thread, &attributes, begin_thread, &start);
	if (!err)
		rgc_place_thread(*thread);
	/* A thread may allocate as it starts, and not every allocator survives a fork() meanwhile.
	 */
	while (!err && sem_wait(&start.running))
		;
	sem_destroy(&start.running);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return !err;
}
