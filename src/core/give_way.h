/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Caches that share a device's limit, or the memlock limit, give way to each other. Nothing tells
 * which of them do, so the others give little at a time, and the asker judges by what it gains.
 */
#pragma once

#include "core/cache.h"

/* A request for room. */
struct rgc_plea {
	struct regcache *from;
	size_t len;
	uint32_t device;    /* if set, only regions in that memory will do */
	uint32_t doublings; /* of the length, for what is evicted */
	bool modest;	    /* only from a cache to which that length is little */
	/* If set, only from a cache that has much more than these: */
	bool fair;
	size_t regions, bytes;
	bool thrashing; /* or from one that is not in use */

	size_t evicted; /* bytes, so far */
	bool timed_out;
	bool raced; /* a cache that gave has been registering since, perhaps in that room */
};

/* Evicts the bytes asked for, if the cache has them idle. Returns how many. Needs its lock. */
size_t rgc_grant(struct regcache *cache, const struct rgc_plea *plea, struct rgc_batch *batch);
/* True if another cache has deregistered something. Needs no lock held. */
bool rgc_ask_others(struct rgc_plea *plea);
