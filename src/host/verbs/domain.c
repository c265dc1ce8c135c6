// SPDX-License-Identifier: BSD-2-Clause
#include "domain.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include <regcache/monitor.h>

/* The key of a slot that is being filled or emptied */
#define BUSY ((const struct ibv_pd *)1)
#define NAP_US 100

/* A slot belongs to whoever swaps its key for BUSY. A forked child inherits them all. */
static struct {
	const struct ibv_pd *_Atomic keys[RGC_VERBS_DOMAINS];
	atomic_size_t used; /* no later slot has ever been taken */
	struct verbs_pd slots[RGC_VERBS_DOMAINS];
} domains;

struct verbs_pd *rgc_verbs_domain(const struct ibv_pd *pd)
{
	for (size_t i = 0, used = domains.used; pd && i < used; i++)
		if (domains.keys[i] == pd)
			return &domains.slots[i];
	return NULL;
}

bool rgc_verbs_flush_all(void)
{
	bool flushed = false;

	for (struct verbs_pd *domain = domains.slots; domain < domains.slots + domains.used;
	     domain++) {
		struct regcache *cache;

		domain->visitors++;
		cache = domain->cache;
		flushed |= cache && regcache_flush(cache, REGCACHE_FLUSH_IDLE) > 0;
		domain->visitors--;
	}
	return flushed;
}

static void forget_visitors(void)
{
	for (size_t i = 0; i < domains.used; i++)
		domains.slots[i].visitors = 0;
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
	pthread_atfork(NULL, NULL, forget_visitors);
}

static bool claim(size_t slot, const struct ibv_pd *key)
{
	return atomic_compare_exchange_strong(&domains.keys[slot], &key, BUSY);
}

/* Needs the slot claimed. The program may have left MRs to end with their device. */
static void release(struct verbs_pd *domain)
{
	struct regcache *cache = atomic_exchange(&domain->cache, NULL);

	while (domain->visitors)
		usleep(NAP_US);
	if (cache)
		regcache_destroy(cache);
	for (size_t kind = 0; kind < RGC_HOST_KINDS; kind++) {
		struct regcache_monitor *monitor = atomic_exchange(&domain->monitors[kind], NULL);

		if (monitor)
			regcache_monitor_close(monitor);
	}
	domain->opening = false;
	domain->context = NULL;
	domains.keys[domain - domains.slots] = NULL;
}

/* Its providers file their regions by key, so no two may share one. The hook serves those. */
static bool is_in_libfabric(const void *code)
{
	Dl_info object;
	const char *file;

	if (!dladdr(code, &object) || !object.dli_fname)
		return false;
	file = basename(object.dli_fname);
	return !strncmp(file, "libfabric", strlen("libfabric")) || strstr(file, "-fi.so");
}

static void add(struct ibv_pd *pd, const void *caller)
{
	size_t slot = 0, used = domains.used;

	while (!claim(slot, NULL))
		if (++slot == RGC_VERBS_DOMAINS)
			return;
	while (used <= slot && !atomic_compare_exchange_weak(&domains.used, &used, slot + 1))
		;
	domains.slots[slot].pd = pd;
	domains.slots[slot].context = pd->context;
	domains.slots[slot].is_libfabrics = is_in_libfabric(caller);
	domains.keys[slot] = pd;
}

/* Takes the domain out of the table, and leaves its slot claimed. NULL: it is not there. */
static struct verbs_pd *take(const struct ibv_pd *pd)
{
	struct verbs_pd *domain = rgc_verbs_domain(pd);

	return domain && claim((size_t)(domain - domains.slots), pd) ? domain : NULL;
}

REGCACHE_API struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = rgc_real_alloc_pd(context);
	struct verbs_pd *former = take(pd);

	/* One that had this address was ended past the adapter, and its MRs with it. */
	if (former) {
		former->pd = NULL;
		release(former);
	}
	if (pd) {
		rgc_host_note(RGC_USAGE_REACHED);
		add(pd, __builtin_return_address(0));
	}
	return pd;
}

REGCACHE_API int ibv_dealloc_pd(struct ibv_pd *pd)
{
	struct verbs_pd *domain = take(pd);
	int err;

	if (!domain)
		return rgc_real_dealloc_pd(pd);
	/* The cache is only emptied as yet, since the device may refuse and the domain go on. */
	if (domain->cache)
		regcache_flush(domain->cache, REGCACHE_FLUSH_IDLE);
	err = rgc_real_dealloc_pd(pd);
	if (err)
		domains.keys[domain - domains.slots] = pd;
	else
		release(domain);
	return err;
}

REGCACHE_API int ibv_close_device(struct ibv_context *context)
{
	for (size_t i = 0; i < domains.used; i++) {
		const struct ibv_pd *key = domains.keys[i];

		if (key && key != BUSY && domains.slots[i].context == context && claim(i, key))
			release(&domains.slots[i]);
	}
	return rgc_real_close_device(context);
}
