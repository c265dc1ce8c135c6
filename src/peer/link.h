/* SPDX-License-Identifier: BSD-2-Clause */
/* Trying each method on a card. A method works if it fetches the maker's nonce. */
#pragma once

#include "peer/card.h"
#include "peer/directory.h"

/* What trying a card yields: the ways to its maker that work, and why the others do not. */
struct rgc_peer_link {
	struct rgc_card card;
	int xpmem_error, cma_error, fd_error;
	int pidfd;	/* or -1 */
	int64_t permit; /* XPMEM's, if positive */
	uint32_t methods;
	const struct rgc_directory *directory; /* there for its mutex even if fd is not wanted */
};

/* Fills in the errors even if it fails, and then leaves nothing to close. */
int rgc_link_open(const struct regcache_peer_card *card, uint32_t methods,
		  struct rgc_peer_link *link);
void rgc_link_close(struct rgc_peer_link *link);
int rgc_link_open_directory(struct rgc_peer_link *link);
/* Reads the nonce through CMA. -ESRCH if another process or program has the pid. */
int rgc_link_probe_cma(const struct rgc_peer_link *link);
/* Gets an XPMEM permit, and reads the nonce with it. */
int rgc_link_get_permit(struct rgc_peer_link *link);
bool rgc_link_has_exited(const struct rgc_peer_link *link);
