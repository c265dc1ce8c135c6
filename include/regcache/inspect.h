/* SPDX-License-Identifier: BSD-2-Clause */
/* Looking inside the library and a running cache. */
#ifndef REGCACHE_INSPECT_H
#define REGCACHE_INSPECT_H

#include <regcache.h>

#ifdef __cplusplus
extern "C" {
#endif

/* regcache_region_info.flags */
enum {
	REGCACHE_REGION_KEPT = 1 << 0, /* gets may hit it; else it goes at its last put */
	REGCACHE_REGION_HOT = 1 << 1,  /* it has proved itself, and scans do not evict it */
};

/* Allocated by the library, and valid during the callback. Fields may be appended. */
struct regcache_region_info {
	size_t size;
	struct regcache_region region;
	uint64_t space;
	uint32_t memory;
	uint32_t holds;
	uint32_t flags;
	uint32_t reserved;
};

/* Allocated by the library, and valid during the callback. Fields may be appended. */
struct regcache_setting {
	size_t size;
	const char *name;    /* the variable: "REGCACHE_MAX_BYTES" */
	const char *value;   /* in force; or, with a problem, as it was typed */
	const char *origin;  /* "default", "program", or the name of the variable that set it */
	const char *problem; /* NULL, or what is wrong with it and what is accepted */
};

/* "MAJOR.MINOR.PATCH" of the library that is running. */
REGCACHE_API const char *regcache_version(void);

/*
 * Visits a snapshot of the regions whose keys are valid, by address, with no lock held. A
 * non-zero result of `visit` ends the walk and is returned.
 */
REGCACHE_API int regcache_walk(struct regcache *cache,
			       int (*visit)(void *arg, const struct regcache_region_info *info),
			       void *arg);
/* Writes the statistics and then each region, as lines of name=value pairs. */
REGCACHE_API int regcache_dump(struct regcache *cache, int fd);

/*
 * Visits each setting as regcache_open() would read it, and each unknown REGCACHE_ variable.
 * `config` may be NULL. -EINVAL, after visiting them all, if the open would fail.
 */
REGCACHE_API int
regcache_list_settings(const struct regcache_config *config,
		       void (*visit)(void *arg, const struct regcache_setting *setting), void *arg);

#ifdef __cplusplus
}
#endif

#endif
