/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing a peer, and knowing that it is still there. */
#pragma once

#include "peer/peer.h"

/* Starts every operation: -ESRCH if the owner has exited or called exec. */
int rgc_peer_enter(struct regcache_peer *peer);
/* What to make of an error from the kernel, which may be speaking of the pid's next holder. */
int rgc_peer_error(const struct regcache_peer *peer, int err);
