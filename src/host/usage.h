/* SPDX-License-Identifier: BSD-2-Clause */
/* What the adapters tell the libraries that `regcache-run --stats` and `--report` preload. */
#ifndef RGC_HOST_USAGE_H
#define RGC_HOST_USAGE_H

enum rgc_usage {
	RGC_USAGE_REACHED = 1 << 0, /* the transport opened a domain, or created an rcache */
	RGC_USAGE_PASSED = 1 << 1,  /* a registration went round the cache */
	RGC_USAGE_SERVED = 1 << 2,  /* a registration went through it */
};

/* Each is absent unless its library is there. `reason` must last as long as the process. */
__attribute__((weak, visibility("default"))) void rgc_run_note(enum rgc_usage usage);
__attribute__((weak, visibility("default"))) void rgc_record_passed(const char *reason);

#endif
