/* SPDX-License-Identifier: BSD-2-Clause */
/* Where and how a thread of ours runs. It is inline, since the backends' libraries need it too. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RGC_CPU_SETS 8 /* 8,192 processors */

/*
 * A new thread has its creator's processors and policy. Behind a real-time poller it would never
 * run, and the host would wait for it. It gets the first process's processors, which leave out the
 * isolated ones; or all that the cpuset allows, if those add none to the creator's. A call that
 * would change nothing is not made, since a service's seccomp filter may kill for it.
 */
static inline void rgc_place_thread(pthread_t thread)
{
	cpu_set_t ours[RGC_CPU_SETS] = { 0 }, usual[RGC_CPU_SETS] = { 0 }, both[RGC_CPU_SETS];
	struct sched_param ordinary = { 0 };

	sched_getaffinity(0, sizeof(ours), ours);
	sched_getaffinity(1, sizeof(usual), usual);
	CPU_OR_S(sizeof(both), both, ours, usual);
	if (CPU_COUNT_S(sizeof(ours), ours) < sysconf(_SC_NPROCESSORS_ONLN) &&
	    (CPU_EQUAL_S(sizeof(both), both, ours) ||
	     pthread_setaffinity_np(thread, sizeof(usual), usual))) {
		memset(usual, 0xff, sizeof(usual));
		pthread_setaffinity_np(thread, sizeof(usual), usual);
	}
	if (syscall(SYS_sched_getscheduler, 0) > SCHED_OTHER)
		pthread_setschedparam(thread, SCHED_OTHER, &ordinary);
}
