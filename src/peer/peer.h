/* SPDX-License-Identifier: BSD-2-Clause */
/* An open peer, as the files of this folder share it. */
#pragma once

#include "peer/link.h"
#include "peer/self.h"

#define RGC_PEER_METHODS ((uint32_t)(REGCACHE_PEER_XPMEM | REGCACHE_PEER_CMA | REGCACHE_PEER_FD))
#define RGC_HOLD_STRIPES 16

/* From the link's methods to `withdrawals`, all that a transfer reads is in one cache line. */
struct regcache_peer {
	pthread_mutex_t lock; /* guards the list. Never held across a get, put or flush */
	struct rgc_attachment *attachments;

	struct rgc_peer_link link;
	struct regcache *cache;
	uint64_t space; /* its keys in the cache are this plus an export's id, or 0 for XPMEM */
	struct rgc_self *self;
	_Atomic uint64_t opener;      /* the nonce of the process that the attachments are in */
	_Atomic uint32_t withdrawals; /* as many as have been swept */
	struct rgc_peer_pool *pool;

	/* The sum is the mappings that the caller holds. Threads mostly write different lines. */
	struct {
		_Alignas(64) _Atomic int64_t count;
	} holds[RGC_HOLD_STRIPES];
};
