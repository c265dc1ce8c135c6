/* SPDX-License-Identifier: BSD-2-Clause */
#include "domain.h"

#include <stdio.h>

static int domain_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct domain *domain = ctx;
	int err;

	pthread_mutex_lock(&domain->lock);
	err = nic_register(&domain->nic, req, region);
	pthread_mutex_unlock(&domain->lock);
	return err;
}

static int domain_dereg(void *ctx, struct regcache_region *region)
{
	struct domain *domain = ctx;
	int err;

	pthread_mutex_lock(&domain->lock);
	err = nic_deregister(&domain->nic, region);
	pthread_mutex_unlock(&domain->lock);
	return err;
}

/* This may run under the domain's lock, so it must not take it. */
static void domain_log(void *arg, int level, const char *message)
{
	(void)arg;
	if (level <= REGCACHE_LOG_WARN)
		fprintf(stderr, "provider: %s\n", message);
}

static int open_cache(struct domain *domain, const char *name)
{
	const struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = domain,
		.reg = domain_reg,
		.dereg = domain_dereg,
		.max_len = NIC_MAX_REGION_LEN,
		.max_regions = NIC_MAX_REGIONS,
		.flags = REGCACHE_BACKEND_FOLLOWS_WRITES, /* io_uring always pins for writing */
	};
	const struct regcache_config config = {
		.size = sizeof(config),
		.name = name,
		.flags = REGCACHE_LAZY_DEREG,
		.align = 1, /* a key must not expose the rest of its buffer's pages */
		.log = domain_log,
	};
	int err = regcache_open(&backend, &config, &domain->cache);

	if (err)
		return err;
	err = regcache_monitor_attach(domain->cache, DEVICE_MEMORY, domain->device_monitor);
	if (err)
		regcache_close(domain->cache);
	return err;
}

int domain_open(struct domain *domain, const char *name)
{
	int err = nic_open(&domain->nic);

	if (err)
		return err;
	pthread_mutex_init(&domain->lock, NULL);
	err = regcache_monitor_open("manual", &domain->device_monitor);
	if (err)
		goto close_nic;
	err = open_cache(domain, name);
	if (err)
		goto close_monitor;
	return 0;

close_monitor:
	regcache_monitor_close(domain->device_monitor);
close_nic:
	pthread_mutex_destroy(&domain->lock);
	nic_close(&domain->nic);
	return err;
}

/* The cache goes first: its dereg() needs the device and the lock. */
int domain_close(struct domain *domain)
{
	int left_open = regcache_destroy(domain->cache);

	if (left_open < 0)
		return left_open;
	regcache_monitor_close(domain->device_monitor);
	pthread_mutex_destroy(&domain->lock);
	nic_close(&domain->nic);
	return left_open;
}

int domain_set_limits(struct domain *domain, size_t max_bytes, uint64_t max_idle_ms)
{
	const struct regcache_limits limits = {
		.size = sizeof(limits),
		.max_bytes = max_bytes,
		.max_idle_ms = max_idle_ms,
	};

	return regcache_set_limits(domain->cache, &limits);
}

void domain_release_dead(struct domain *domain)
{
	regcache_flush(domain->cache, REGCACHE_FLUSH_DEAD);
}

void domain_device_free(struct domain *domain, const void *buf, size_t len)
{
	regcache_monitor_notify(domain->device_monitor, (uintptr_t)buf, len);
}
