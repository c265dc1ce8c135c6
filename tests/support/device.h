/* SPDX-License-Identifier: BSD-2-Clause */
/* A stand-in for a NIC, for what io_uring lacks: rights, read-only memory and a chosen capacity. */
#ifndef DEVICE_H
#define DEVICE_H

#include "support.h"

struct device {
	size_t capacity; /* registrations; 0: no limit */
	int when_full;	 /* what reg() returns then */
	bool touches; /* it refuses memory that the rights cannot be granted on, as pinning does */
	void (*on_reg)(const struct regcache_region *region);
	void (*on_dereg)(const struct regcache_region *region);

	atomic_size_t regs, live, live_bytes;
};

/* Each registration gets a new key. A second dereg() of one fails the test. */
struct regcache_backend device_backend(struct device *device);
/* The rights that reg() was asked for. */
uint32_t device_rights(const struct regcache_region *region);
bool device_is_registered(const struct regcache_region *region);

#endif
