/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A domain: a device, the cache of its registrations, and one lock.
 *
 * The data path holds the lock, and the cache's reg() and dereg() take it. REGCACHE_LAZY_DEREG
 * makes that safe, given one rule:
 *
 *   with the lock or without   REGCACHE_GET_FIND, regcache_get_key(), regcache_put()
 *   only without               a get that may miss, a retire, a flush, the close
 */
#ifndef DOMAIN_H
#define DOMAIN_H

#include <pthread.h>

#include <regcache/monitor.h>

#include "nic.h"

/* A kind of memory of our own, in place of REGCACHE_MEMORY_CUDA, which would need a GPU. */
#define DEVICE_MEMORY 128

struct domain {
	pthread_mutex_t lock; /* guards the device, and the domain's endpoints */
	struct nic nic;
	struct regcache *cache;
	struct regcache_monitor *device_monitor;
};

int domain_open(struct domain *domain, const char *name);
/* After its endpoints. Returns how many regions the application had left open. */
int domain_close(struct domain *domain);

/* From now on keeps at most `max_bytes`, and nothing that has been unused for `max_idle_ms`. */
int domain_set_limits(struct domain *domain, size_t max_bytes, uint64_t max_idle_ms);
/* Unpins what waits for the next miss. Not with the lock. */
void domain_release_dead(struct domain *domain);
/* For the device's allocator to call before it frees. Host memory needs no such call. */
void domain_device_free(struct domain *domain, const void *buf, size_t len);

#endif
