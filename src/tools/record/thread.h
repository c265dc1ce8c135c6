/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_RECORD_THREAD_H
#define RGC_RECORD_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* As the library's own are: with a small stack and no signals, and off the caller's processor. */
bool rgc_record_start_thread(pthread_t *thread, void (*run)(void));

#endif
