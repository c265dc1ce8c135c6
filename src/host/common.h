/* SPDX-License-Identifier: BSD-2-Clause */
/* What the adapters share. */
#ifndef RGC_HOST_COMMON_H
#define RGC_HOST_COMMON_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include <regcache.h>

#include "usage.h"

#define RGC_HOST_NAME_SIZE 64

/* The kinds of memory that have a monitor are those below this. */
#define RGC_HOST_KINDS (REGCACHE_MEMORY_ZE + 1)

#ifndef container_of
#define container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))
#endif

/* "rank3/TRANSPORT/DEVICE", as one word. Outside a parallel job there is no rank. */
void rgc_host_name(const char *transport, const char *device, char name[RGC_HOST_NAME_SIZE]);
/* For regcache_backend.flags. */
uint32_t rgc_host_backend_flags(void);
/* Whether the user has given this variable a value. */
bool rgc_host_setting_is_set(const char *name);
/* Whether REGCACHE_STATS is on, however that was spelt. */
bool rgc_host_wants_stats(void);
/*
 * Lets the cache keep a kind of device memory, or returns false. Its runtime is left unloaded until
 * this is called. `kept` is where the cache's monitor is kept, and starts NULL.
 */
bool rgc_host_watch_device(struct regcache *cache, uint32_t kind,
			   struct regcache_monitor *_Atomic *kept);
/* Closes both, or returns false if a region is still held. */
bool rgc_host_close(struct regcache *cache, struct regcache_monitor *cuda);

static inline void rgc_host_note(enum rgc_usage usage)
{
	if (rgc_run_note)
		rgc_run_note(usage);
}

#endif
