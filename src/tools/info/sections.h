/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of the report. */
#ifndef RGC_INFO_SECTIONS_H
#define RGC_INFO_SECTIONS_H

#include <stdbool.h>

enum rgc_exit {
	RGC_EXIT_FINE = 0,
	RGC_EXIT_STALE = 1,
	RGC_EXIT_USAGE = 2, /* also a setting that would fail regcache_open() */
	RGC_EXIT_TROUBLE = 3,
};

/* What the library says: library.c */
void rgc_info_monitors(void);
void rgc_info_one_monitor(const char *name);
void rgc_info_peer_methods(void);
void rgc_info_gpu_runtimes(void);
/* False if they would fail regcache_open(). */
bool rgc_info_settings(void);

/* What the system says: system.c */
void rgc_info_system(void);
void rgc_info_devices(void);
void rgc_info_limits(void);

/* What the kernel and libc allow: platform.c */
void rgc_info_platform(void);

/* --check: check.c. A NULL `monitor` is the environment's choice. */
enum rgc_exit rgc_info_check(const char *monitor);

#endif
