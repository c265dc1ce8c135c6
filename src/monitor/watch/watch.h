/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides whether memory can be kept, and has the kernel watch it. */
#pragma once

#include "monitor/track/class.h"

/* What the asking monitor can see. */
struct rgc_coverage {
	bool uffd;
	bool calls; /* the program's calls to the mmap family */
	bool brk;
	bool probes; /* it asks the kernel on each hit, which only a registered range can answer */
};

/* Lets go of the descriptors that it keeps. Needs the watch set's lock, but not in a forked child.
 */
void rgc_watch_release(void);

enum rgc_watch_result rgc_watch(struct rgc_coverage coverage, struct rgc_watch *watch);
/*
 * Asks the kernel whether a range that the set has as registered still is: SysV segments come and
 * go with no event. Reports what has gone. False if a change is under way, or no answer came.
 */
bool rgc_watch_verify(struct rgc_range range);
