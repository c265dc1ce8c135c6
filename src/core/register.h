/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls the backend's reg(), and makes room for it when the device or the process is full. */
#pragma once

#include "core/cache.h"

struct rgc_tally {
	uint64_t errors, ns;
	bool spared; /* it failed without evicting all that it could have */
};

/* Calls reg() for a fresh entry, evicting for as long as that may help. Needs no lock held. */
int rgc_register(struct regcache *cache, const struct regcache_request *req,
		 const struct rgc_want *what, struct rgc_entry *entry, struct rgc_tally *tally);
void rgc_explain_failure(struct regcache *cache, const struct rgc_want *what, int err, bool spared);
