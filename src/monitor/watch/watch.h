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

int rgc_watch_init(void);
/* Lets go of the descriptor that it keeps. No watch may be under way. */
void rgc_watch_release(void);

enum rgc_watch_result rgc_watch(struct rgc_coverage coverage, struct rgc_watch *watch);
