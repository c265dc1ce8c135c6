/* SPDX-License-Identifier: BSD-2-Clause */
/* An open peer, as the files of this folder share it. */
#ifndef RGC_PEER_PEER_H
#define RGC_PEER_PEER_H

#include "peer/card.h"
#include "peer/self.h"

#define RGC_PEER_METHODS ((uint32_t)(REGCACHE_PEER_XPMEM | REGCACHE_PEER_CMA | REGCACHE_PEER_FD))
#define RGC_HOLD_STRIPES 16

/* What trying a card yields: the ways to its maker that work, and why the others do not. */
struct rgc_link {
	struct rgc_card card;
	int xpmem_error, cma_error, fd_error;
	int pidfd;	/* or -1 */
	int64_t permit; /* XPMEM's, if positive */
	uint32_t methods;
	const struct rgc_directory *directory; /* there for its pulse even if fd is not wanted */
};

/* From the link's methods to `withdrawals`, all that a transfer reads is in one cache line. */
struct regcache_peer {
	pthread_mutex_t lock; /* guards the list. Never held across a get, put or flush */
	struct rgc_attachment *attachments;

	struct rgc_link link;
	struct regcache *cache;
	uint64_t space; /* its keys in the cache are this plus an export's id, or 0 for XPMEM */
	struct rgc_self *self;
	_Atomic uint64_t opener;      /* the nonce of the process that the attachments are in */
	_Atomic uint32_t withdrawals; /* as many as have been swept */
	struct rgc_pool *pool;

	/* The sum is the mappings that the caller holds. Threads mostly write different lines. */
	struct {
		_Alignas(64) _Atomic int64_t count;
	} holds[RGC_HOLD_STRIPES];
};

/* A held mapping, and what it takes to tell later whether it went stale. */
struct rgc_view {
	const struct regcache_region *region;
	struct rgc_export entry; /* its id is 0 for XPMEM */
	uint64_t generation;	 /* of the directory, no later than when the export was found */
};

/* link.c */

/* Fills in the errors even if it fails, and then leaves nothing to close. */
int rgc_link_open(const struct regcache_peer_card *card, uint32_t methods, struct rgc_link *link);
void rgc_link_close(struct rgc_link *link);
int rgc_link_open_directory(struct rgc_link *link);
/* Reads the nonce through CMA. -ESRCH if another process or program has the pid. */
int rgc_link_probe_cma(const struct rgc_link *link);
/* Gets an XPMEM permit, and reads the nonce with it. */
int rgc_link_get_permit(struct rgc_link *link);
bool rgc_link_has_exited(const struct rgc_link *link);

/* pool.c */

/* Gives the peer a cache and a space in it. Both need the process's lock. */
int rgc_pool_join(struct regcache_peer *peer, const struct regcache_peer_config *config);
void rgc_pool_leave(struct regcache_peer *peer);

/* attach.c */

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

/* peer.c */

/* Starts every operation: -ESRCH if the owner has exited or called exec. */
int rgc_peer_enter(struct regcache_peer *peer);
/* What to make of an error from the kernel, which may be speaking of the pid's next holder. */
int rgc_peer_blame(const struct regcache_peer *peer, int err);

/* map.c */

bool rgc_export_is_listed(const struct regcache_peer *peer, const struct rgc_export *entry);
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

#endif
