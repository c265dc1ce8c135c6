/* SPDX-License-Identifier: BSD-2-Clause */
/* The monitors that watch the process by themselves. */
#pragma once

#include "monitor/track/class.h"

enum {
	RGC_SYSTEM_AUTO,
	RGC_SYSTEM_STRICT,
	RGC_SYSTEM_UFFD,
	RGC_SYSTEM_HOOKS,
	RGC_SYSTEM_RELOC,
	RGC_SYSTEM_KDREG2,
};

/* Completes a zeroed monitor. After -ENOTSUP it can still be queried, and must be closed. */
int rgc_system_open(struct regcache_monitor *monitor, int which);
