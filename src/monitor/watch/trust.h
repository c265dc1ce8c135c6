/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Remembers the shared pages that a cache's host has vouched for, so that they can be registered
 * again after an eviction. It is for that cache alone: the host may keep its word by telling it.
 */
#pragma once

#include "monitor/track/class.h"
#include "monitor/track/watchset.h"

/* Whether the watch may keep its part of this shared span. */
static inline bool rgc_is_trusted(const struct rgc_watch *watch, struct rgc_span span)
{
	return watch->keep_shared || (watch->trust && span.flags & watch->trust->bit) ||
	       rgc_range_covers(watch->vouched, rgc_range_common(span.range, watch->range));
}

/* Needs the watch set's lock. Does nothing while other caches have all the bits. */
void rgc_trust_record(struct rgc_trust *trust, struct rgc_range range);
/* As the cache closes. */
void rgc_trust_release(const struct rgc_trust *trust);
