/* SPDX-License-Identifier: BSD-2-Clause */
/* What every call does, and the driver's life from cuInit() to exit. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "internal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int options[STANDIN_CUDA_OPTIONS];
static bool initialised, forked;
static unsigned long all_calls, undefined_queries;
static _Thread_local unsigned long calls;

void lock_standin(void)
{
	pthread_mutex_lock(&lock);
}

void unlock_standin(void)
{
	pthread_mutex_unlock(&lock);
}

int option(enum standin_cuda_option which)
{
	return options[which];
}

int end_call(int result)
{
	unlock_standin();
	return result;
}

int begin_call(void)
{
	calls++;
	if (forked)
		return RGC_CU_NOT_INITIALIZED;
	lock_standin();
	all_calls++;
	if (option(STANDIN_CUDA_SHUT_DOWN))
		return end_call(RGC_CU_DEINITIALIZED);
	return initialised ? RGC_CU_SUCCESS : end_call(RGC_CU_NOT_INITIALIZED);
}

int begin_call_in_context(void)
{
	int ret = begin_call();

	if (ret)
		return ret;
	if (!current_context())
		return end_call(RGC_CU_INVALID_CONTEXT);
	return current_context()->refs ? RGC_CU_SUCCESS : end_call(RGC_CU_CONTEXT_IS_DESTROYED);
}

void undefined_query(rgc_cu_ptr ptr)
{
	undefined_queries++;
	if (option(STANDIN_CUDA_COUNT_UNDEFINED))
		return;
	fprintf(stderr, "libcuda stand-in: asked about %#llx after cuMemFreeAsync()\n", ptr);
	abort();
}

static void after_fork_in_child(void)
{
	forked = true;
}

/* As in the real driver, this runs before the exit handlers that the program registered earlier. */
static void shut_down(void)
{
	options[STANDIN_CUDA_SHUT_DOWN] = 1;
}

int cuInit(unsigned flags)
{
	if (flags || forked)
		return flags ? RGC_CU_INVALID_VALUE : RGC_CU_NOT_INITIALIZED;
	lock_standin();
	if (!initialised && (pthread_atfork(NULL, NULL, after_fork_in_child) || atexit(shut_down)))
		return end_call(RGC_CU_OUT_OF_MEMORY);
	initialised = true;
	return end_call(option(STANDIN_CUDA_SHUT_DOWN) ? RGC_CU_DEINITIALIZED : RGC_CU_SUCCESS);
}

int cuDriverGetVersion(int *version)
{
	*version = driver_version;
	return RGC_CU_SUCCESS;
}

void standin_cuda_set(enum standin_cuda_option option, int value)
{
	options[option] = value;
}

unsigned long standin_cuda_calls(void)
{
	return calls;
}

static unsigned long read_locked(const unsigned long *counter)
{
	unsigned long value;

	lock_standin();
	value = *counter;
	unlock_standin();
	return value;
}

unsigned long standin_cuda_all_calls(void)
{
	return read_locked(&all_calls);
}

unsigned long standin_cuda_undefined_queries(void)
{
	return read_locked(&undefined_queries);
}
