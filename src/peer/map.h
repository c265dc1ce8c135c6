/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing the mapping for a range. XPMEM, where it works, maps everything, exports included. */
#pragma once

#include "peer/peer.h"

/* A held mapping, and what it takes to tell later whether it went stale. */
struct rgc_view {
	const struct regcache_region *region;
	struct rgc_export entry; /* its id is 0 for XPMEM */
	uint64_t generation;	 /* of the directory, no later than when the export was found */
};

/* Whether its export is still listed, and the owner's range still shows those pages. */
bool rgc_view_is_current(const struct regcache_peer *peer, const struct rgc_view *view);
/*
 * Maps the start of a range: `*len` shrinks to what the mapping covers. -ENOENT: that much cannot
 * be mapped, and is left to CMA; -EACCES: nor for writing.
 */
int rgc_map_prefix(struct regcache_peer *peer, uintptr_t remote, size_t *len, bool write,
		   struct rgc_view *view);
/* How much of the start of a range rgc_map_prefix() would not even try. */
size_t rgc_map_gap(const struct regcache_peer *peer, uintptr_t remote, size_t len);
