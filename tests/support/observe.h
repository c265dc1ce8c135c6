/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library says, and what it costs its process. */
#ifndef OBSERVE_H
#define OBSERVE_H

#include "support.h"

/* For regcache_config.log, on one thread. It remembers the warnings and errors. */
void record_log(void *arg, int level, const char *message);
/* How many of those contain the text, in any case. */
unsigned times_logged(const char *text);

size_t count_vmas(void);
/* A number from /proc/self/status, such as "RssAnon" (in KiB) or "Threads". It does not allocate.
 */
long process_status(const char *field);

/* The mechanisms at work for the cache. */
uint32_t live_mechanisms(struct regcache *cache);
/* Whether regcache_get_key() finds the held region. */
bool key_is_valid(struct regcache *cache, const struct regcache_region *region);
/* Whether a get would hit. */
bool is_cached(struct regcache *cache, const void *addr, size_t len);

/* Whether any of these REGCACHE_FALLBACK_* is. */
bool in_force(struct regcache *cache, uint64_t fallback);
void await_end_of(struct regcache *cache, uint64_t fallback);
/* How many VMAs have this among their VmFlags in /proc/self/smaps, such as "uw". */
size_t count_vmas_with(const char *flag);

#endif
