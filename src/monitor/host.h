/* SPDX-License-Identifier: BSD-2-Clause */
/* The monitors that take the host's word: "manual", "none", and those made of its callbacks. */
#pragma once

#include "monitor/track/class.h"

enum {
	RGC_HOST_NONE,
	RGC_HOST_MANUAL,
	RGC_HOST_CUSTOM, /* the caller fills in `ops` */
};

/* Completes a zeroed monitor. Returns 0. */
int rgc_host_open(struct regcache_monitor *monitor, int which);
