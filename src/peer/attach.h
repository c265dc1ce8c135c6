/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The backend whose registrations are attachments. Each export has a space of its own in the
 * cache, and ids are never used again, so no get can find a mapping of an export's predecessor.
 */
#pragma once

#include "peer/peer.h"

void rgc_attach_backend(struct regcache_backend *backend);
/* Maps part of `entry`, or through XPMEM if that is NULL. */
int rgc_attach_get(struct regcache_peer *peer, const struct rgc_export *entry, uintptr_t remote,
		   size_t len, const struct regcache_region **region);
/* The export that a region maps. Its id is 0 for XPMEM. */
const struct rgc_export *rgc_attach_export(const struct regcache_region *region);
/* True if it was attached before a fork, and so is absent from this process. */
bool rgc_attach_is_inherited(const struct regcache_peer *peer,
			     const struct regcache_region *region);
/* Detaches what is idle and belongs to exports that are no longer listed. */
void rgc_attach_sweep(struct regcache_peer *peer);
void rgc_attach_count_hold(struct regcache_peer *peer, const struct regcache_region *region,
			   int change);
/* Detaches everything. -EBUSY if the caller holds a mapping. */
int rgc_attach_drain(struct regcache_peer *peer);

static inline void *rgc_attach_local(const struct regcache_region *region, uintptr_t remote)
{
	return (void *)(uintptr_t)(region->iova + (remote - region->addr));
}
