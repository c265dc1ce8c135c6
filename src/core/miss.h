/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A miss lists itself as pending, has its range watched, registers with no lock held, and is kept
 * only if no event touched the range meanwhile.
 */
#pragma once

#include "core/lookup.h"

/* `monitor` may be NULL. `admitted`: it has admitted the get, so what is cached may be used. */
int rgc_miss(struct rgc_lookup *lookup, const struct regcache_request *req,
	     struct regcache_monitor *monitor, bool admitted);
