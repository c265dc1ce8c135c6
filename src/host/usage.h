/* SPDX-License-Identifier: BSD-2-Clause */
/* How the adapters tell `regcache-run --stats` whether a program used them. */
#ifndef RGC_HOST_USAGE_H
#define RGC_HOST_USAGE_H

enum rgc_usage {
	RGC_USAGE_REACHED = 1 << 0, /* the transport opened a domain, or created an rcache */
	RGC_USAGE_PASSED = 1 << 1,  /* a registration went round the cache */
	RGC_USAGE_SERVED = 1 << 2,  /* a registration went through it */
};

/* Defined by the library that regcache-run preloads, and otherwise absent. */
__attribute__((weak, visibility("default"))) void rgc_run_note(enum rgc_usage usage);

#endif
