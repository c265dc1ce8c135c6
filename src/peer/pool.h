/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers with the same settings share a cache: a node has hundreds, and VMAs are the process's. */
#pragma once

#include "peer/peer.h"

/* Gives the peer a cache and a space in it. Both need the process's lock. */
int rgc_peer_pool_join(struct regcache_peer *peer, const struct regcache_peer_config *config);
void rgc_peer_pool_leave(struct regcache_peer *peer);
