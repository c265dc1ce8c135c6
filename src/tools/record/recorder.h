/* SPDX-License-Identifier: BSD-2-Clause */
/* The process's one report, and when it is sampled and written. */
#ifndef RGC_RECORD_RECORDER_H
#define RGC_RECORD_RECORDER_H

#include "figures.h"

/*
 * Takes the recorder's lock, or returns NULL if this process has no report. The caches' locks are
 * taken inside it. It is held across no callback, and across no writing.
 */
struct rgc_figures *rgc_recorder_lock(void);
void rgc_recorder_unlock(void);
/* Sees to it that the figures get written. The thread runs while a cache is open. */
void rgc_recorder_unlock_after_change(void);
void rgc_recorder_suspend(bool suspended);

#endif
