/* SPDX-License-Identifier: BSD-2-Clause */
/* A bounded, lossy memory of the regions that have gone. It needs the cache's lock. */
#ifndef RGC_GHOSTS_H
#define RGC_GHOSTS_H

#include "core/entry.h"

enum rgc_fate {
	RGC_FATE_UNKNOWN,
	RGC_FATE_INVALIDATED,
	RGC_FATE_EVICTED,
	RGC_FATE_EVICTED_UNPROVEN, /* before any hit */
};

struct rgc_ghost {
	enum rgc_fate fate;
	uint32_t age; /* evictions of unproven regions since */
};

struct rgc_ghosts {
	uint64_t *table;
	size_t size;
	uint32_t clock;
};

/* Makes room, if it can, to remember about as many as there are regions. */
void rgc_ghosts_fit(struct rgc_ghosts *ghosts, size_t regions);
void rgc_ghosts_destroy(struct rgc_ghosts *ghosts);

/* Safe inside a hook. */
void rgc_ghosts_note(struct rgc_ghosts *ghosts, struct rgc_key key, uintptr_t start,
		     enum rgc_fate fate);
struct rgc_ghost rgc_ghosts_recall(const struct rgc_ghosts *ghosts, struct rgc_key key,
				   uintptr_t start);

#endif
