/* SPDX-License-Identifier: BSD-2-Clause */
/* The process's open caches, and the figures that they add up to. */
#ifndef RGC_RECORD_CACHES_H
#define RGC_RECORD_CACHES_H

#include "figures.h"

/* A cache's own backend, and the place where its calls are counted. */
struct rgc_recorded {
	struct regcache_backend backend;
	struct rgc_figures *figures;
	struct rgc_account *_Atomic account; /* NULL in a forked child: it is the parent's */

	/* Under the recorder's lock */
	bool taken;
	struct regcache *cache; /* NULL while it opens or closes */
	struct regcache_stats counted;
};

/* All of these need the recorder's lock. */

/* NULL if too many are open. `name` may be NULL. */
struct rgc_recorded *rgc_caches_reserve(struct rgc_figures *figures, const char *name);
void rgc_caches_release(struct rgc_recorded *recorded);
struct rgc_recorded *rgc_caches_find(const struct regcache *cache);
/* Its number in a trace. */
unsigned rgc_caches_id(const struct rgc_recorded *recorded);
/* Brings its account up to date. */
void rgc_caches_count(struct rgc_recorded *recorded);
void rgc_caches_count_all(void);
bool rgc_caches_any_open(void);
void rgc_caches_disown(void);

#endif
