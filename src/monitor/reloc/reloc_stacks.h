/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libc discards or unmaps a thread's stack when the thread ends, by calls that pass no GOT. These
 * find the stacks and report them as uncacheable, so that nothing in them is kept.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef int (*rgc_create_thread_t)(pthread_t *thread, const pthread_attr_t *attr,
				   void *(*run)(void *arg), void *arg);

/* Those of the threads that are running. */
void rgc_stacks_exclude_all(void);
/* That of a new thread, before it runs the host's code. */
int rgc_stacks_create_thread(rgc_create_thread_t create, pthread_t *thread,
			     const pthread_attr_t *attr, void *(*run)(void *arg), void *arg);
/*
 * That of the calling thread, in case the other two have missed it. Cheap when repeated. False
 * while some stack may have been missed, because /proc could not be read.
 */
bool rgc_stacks_exclude_own(void);
