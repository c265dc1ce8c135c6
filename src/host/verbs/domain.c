// SPDX-License-Identifier: BSD-2-Clause
#include "domain.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <regcache/inspect.h>
#include <regcache/monitor.h>

/* The key of a slot that is being filled or emptied */
#define BUSY ((const struct ibv_pd *)1)
#define NAP_US 100
#define MOST_NAPS 20000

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

size_t rgc_verbs_each_cache(size_t (*visit)(struct regcache *cache, void *arg), void *arg)
{
	size_t sum = 0;

	for (struct verbs_pd *domain = domains.slots; domain < domains.slots + domains.used;
	     domain++) {
		struct regcache *cache;

		domain->visitors++;
		cache = domain->cache;
		if (cache)
			sum += visit ? visit(cache, arg) : 1;
		domain->visitors--;
	}
	return sum;
}

static size_t flush(struct regcache *cache, void *unused)
{
	(void)unused;
	return regcache_flush(cache, REGCACHE_FLUSH_IDLE) > 0;
}

bool rgc_verbs_flush_all(void)
{
	return rgc_verbs_each_cache(flush, NULL);
}

/* The child has neither its parent's threads, nor any of its MRs to deregister. */
static void forget_the_parents(void)
{
	for (size_t i = 0; i < domains.used; i++) {
		domains.slots[i].visitors = 0;
		domains.slots[i].mrs = 0;
	}
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
	pthread_atfork(NULL, NULL, forget_the_parents);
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
	domain->mrs = 0;
	domain->context = NULL;
	domains.keys[domain - domains.slots] = NULL;
}

static bool defines(const Dl_info *object, const char *symbol)
{
	void *library = dlopen(object->dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	void *found = dlsym(library ? library : RTLD_DEFAULT, symbol);
	Dl_info its;

	if (library)
		dlclose(library);
	dlerror(); /* The host must not find our failures there. */
	return found && dladdr(found, &its) && its.dli_fbase == object->dli_fbase;
}

/* Its providers file their regions by key, so no two may share one. The hook serves those. */
static bool is_in_libfabric(const void *code)
{
	Dl_info object;

	return dladdr(code, &object) &&
	       (defines(&object, "fi_getinfo") || defines(&object, "fi_prov_ini"));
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

static int count_region(void *count, const struct regcache_region_info *info)
{
	(void)info;
	++*(long *)count;
	return 0;
}

/* A flush does not wait for the regions that another thread has taken, as it does before a fork. */
static void await_deregs(const struct verbs_pd *domain)
{
	for (int naps = 0; naps < MOST_NAPS; naps++) {
		long held = 0;

		if (regcache_walk(domain->cache, count_region, &held) || held || domain->mrs <= 0)
			return;
		usleep(NAP_US);
	}
}

REGCACHE_API int ibv_dealloc_pd(struct ibv_pd *pd)
{
	struct verbs_pd *domain = take(pd);
	int err;

	if (!domain)
		return rgc_real_dealloc_pd(pd);
	/* The cache is only emptied as yet, since the device may refuse and the domain go on. */
	if (domain->cache) {
		regcache_flush(domain->cache, REGCACHE_FLUSH_IDLE);
		await_deregs(domain);
	}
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
