/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An import is a region at the owner's addresses. Its space is made from the owner and the buffer
 * id, so a descriptor can hit no import but that of its own allocation. The rest is about closing
 * those of freed allocations: they fill the device, and the driver refuses what overlaps them.
 */
#include <regcache/cuda_ipc.h>

#include "base/sized.h"
#include "base/tree.h"
#include "device/cuda_ipc_desc.h"
#include "os/syscall.h"
#include "runtime/fork.h"
#include "sync/lock.h"

#define CONFIG_SIZE_1_1 RGC_SIZE_THROUGH(struct regcache_cuda_ipc_config, size)
#define DEFAULT_MAX_REGIONS 1024
#define DEFAULT_DEVICE_SHARE 4
#define DEFAULT_MAX_IDLE_MS 10000

struct regcache_cuda_ipc {
	struct regcache *cache;
	struct regcache_monitor *monitor;

	/* A fork wipes the rest: the driver does not work in the child. */
	_Alignas(RGC_LINE) void *context;
	struct rgc_lock lock;	 /* taken before the cache's, and never across a driver call */
	struct rgc_tree imports; /* from before each is opened until it is closed */
};

#define INHERITED offsetof(struct regcache_cuda_ipc, context)

/* A region's data. */
struct import {
	struct rgc_node node;
	uint64_t owner, id, serial;
	bool ended; /* it gets no more hits. Needs the lock, as does the next */
	bool freed; /* by its owner, as a newer descriptor has shown */
	/* Tells an import that is in use from one that is worth waiting for to be closed. */
	_Atomic size_t maps;
};

/* What passes between a map and its reg(). */
struct import_call {
	const struct rgc_ipc_desc *desc;
	bool opened;
};

/* Imports, by how they stand to a descriptor. */
enum import_choice {
	ITS_ALLOCATION,
	ITS_OWNERS,
	THOSE_IT_REPLACES,
	ALL_IDLE,
};

/* One owner's ids never give the same space, and two owners' as rarely as their names agree. */
static uint64_t space_of(uint64_t owner, uint64_t id)
{
	return owner + id * RGC_HASH_MULTIPLIER;
}

static struct rgc_range range_of(const struct rgc_ipc_desc *desc)
{
	return rgc_range_of(desc->allocation.base, desc->allocation.size);
}

static bool is_chosen(const struct import *import, enum import_choice choice,
		      const struct rgc_ipc_desc *desc)
{
	const bool same_id = import->id == desc->allocation.id;

	if (choice == ALL_IDLE)
		return !import->maps;
	if (import->owner != desc->owner)
		return false;
	if (choice == THOSE_IT_REPLACES)
		return !same_id && import->serial < desc->serial;
	return choice == ITS_OWNERS || same_id;
}

/* Returns once the idle ones are closed, by whichever thread. -EBUSY: some are mapped. */
static int close_imports(struct regcache_cuda_ipc *ipc, enum import_choice choice,
			 const struct rgc_ipc_desc *desc)
{
	const struct rgc_range range =
		choice == ITS_OWNERS || choice == ALL_IDLE ? RGC_EVERYTHING : range_of(desc);

	for (bool first = true;; first = false) {
		bool mapped = false, closing = false;

		rgc_lock(&ipc->lock);
		RGC_TREE_FOR_EACH (node, &ipc->imports, NULL, range) {
			struct import *import = RGC_OWNER(node, struct import, node);

			if (!is_chosen(import, choice, desc))
				continue;
			if (first) {
				import->ended = true;
				import->freed |= choice == THOSE_IT_REPLACES;
				regcache_invalidate(ipc->cache, space_of(import->owner, import->id),
						    node->start, node->end - node->start);
			}
			if (import->ended)
				*(import->maps ? &mapped : &closing) = true;
		}
		rgc_unlock(&ipc->lock);
		if (!closing)
			return mapped ? -EBUSY : 0;
		if (regcache_flush(ipc->cache, REGCACHE_FLUSH_DEAD) <= 0)
			rgc_nap(RGC_NAP_NS);
	}
}

/* Of two threads with an old and a new descriptor, the second to come here sees the first. */
static int list_import(struct regcache_cuda_ipc *ipc, const struct rgc_ipc_desc *desc,
		       struct import *made)
{
	bool freed = false;

	made->owner = desc->owner;
	made->id = desc->allocation.id;
	made->serial = desc->serial;
	made->maps = 1; /* or two threads in reg() could wait for each other */
	rgc_lock(&ipc->lock);
	RGC_TREE_FOR_EACH (node, &ipc->imports, NULL, range_of(desc)) {
		const struct import *other = RGC_OWNER(node, struct import, node);

		if (other->owner == made->owner)
			freed |=
				other->id == made->id ? other->freed : other->serial > made->serial;
	}
	if (!freed)
		rgc_tree_insert(&ipc->imports, NULL, &made->node, range_of(desc), NULL);
	rgc_unlock(&ipc->lock);
	return freed ? -ESTALE : 0;
}

static void unlist_import(struct regcache_cuda_ipc *ipc, struct import *import)
{
	rgc_lock(&ipc->lock);
	rgc_tree_remove(&ipc->imports, &import->node);
	rgc_unlock(&ipc->lock);
}

/* The cache answers -ENOMEM and -ENOSPC by evicting and calling this again. */
static int open_import(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	struct import *made = regcache_region_data(region);
	struct regcache_cuda_ipc *ipc = ctx;
	struct import_call *call = req->arg;
	bool old_one_is_mapped;
	int err;

	/* A get on regcache_cuda_ipc_cache() by somebody else. */
	if (!call)
		return -EINVAL;
	err = list_import(ipc, call->desc, made);
	if (err)
		return err;
	old_one_is_mapped = close_imports(ipc, THOSE_IT_REPLACES, call->desc);
	err = rgc_ipc_open_handle(ipc->context, &call->desc->allocation, &region->iova);
	/* Small allocations share blocks, so what is in the way need not overlap this one. */
	if (err == -EBUSY && !old_one_is_mapped) {
		close_imports(ipc, ALL_IDLE, call->desc);
		err = rgc_ipc_open_handle(ipc->context, &call->desc->allocation, &region->iova);
	}
	if (err)
		unlist_import(ipc, made);
	call->opened = !err;
	return err;
}

static int close_import(void *ctx, struct regcache_region *region)
{
	struct regcache_cuda_ipc *ipc = ctx;
	int err = rgc_ipc_close_handle(ipc->context, region->iova);

	unlist_import(ipc, regcache_region_data(region));
	return err;
}

static int open_cache(struct regcache_cuda_ipc *ipc, const struct regcache_cuda_ipc_config *limits,
		      size_t device_size)
{
	struct regcache_config config = {
		.size = sizeof(config),
		.name = "cuda-ipc",
		.align = 1,
		.max_regions = limits->max_regions ? limits->max_regions : DEFAULT_MAX_REGIONS,
		.max_bytes =
			limits->max_bytes ? limits->max_bytes : device_size / DEFAULT_DEVICE_SHARE,
		.max_idle_ms = limits->max_idle_ms ? limits->max_idle_ms : DEFAULT_MAX_IDLE_MS,
	};
	const struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = ipc,
		.reg = open_import,
		.dereg = close_import,
		.data_size = sizeof(struct import),
		/* The age is for a peer that has stopped calling. */
		.flags = config.max_idle_ms == UINT64_MAX ? 0 : REGCACHE_BACKEND_ANY_THREAD,
	};
	/* The addresses are an owner's: what happens at the same ones here does not matter. */
	int err = regcache_monitor_open("manual", &ipc->monitor);

	if (err)
		return err;
	config.monitor = ipc->monitor;
	err = regcache_open(&backend, &config, &ipc->cache);
	if (err)
		regcache_monitor_close(ipc->monitor);
	return err;
}

int regcache_cuda_ipc_open(const struct regcache_cuda_ipc_config *config,
			   struct regcache_cuda_ipc **ipc)
{
	struct regcache_cuda_ipc_config limits = { 0 };
	struct regcache_cuda_ipc *fresh;
	size_t device_size = 0;
	int err;

	if (!ipc || (config && rgc_sized_read(&limits, sizeof(limits), config, CONFIG_SIZE_1_1)))
		return -EINVAL;
	if (!rgc_ipc_has_driver())
		return -ENOTSUP;
	fresh = rgc_wiped_map(sizeof(*fresh), INHERITED);
	if (!fresh)
		return -ENOMEM;
	err = rgc_ipc_current_context(&fresh->context, &device_size);
	if (!err)
		err = open_cache(fresh, &limits, device_size);
	if (err)
		rgc_wiped_unmap(fresh, sizeof(*fresh), INHERITED);
	else
		*ipc = fresh;
	return err;
}

int regcache_cuda_ipc_close(struct regcache_cuda_ipc *ipc)
{
	int err = ipc ? regcache_close(ipc->cache) : -EINVAL;

	if (err)
		return err;
	regcache_monitor_close(ipc->monitor);
	rgc_wiped_unmap(ipc, sizeof(*ipc), INHERITED);
	return 0;
}

struct regcache *regcache_cuda_ipc_cache(const struct regcache_cuda_ipc *ipc)
{
	return ipc ? ipc->cache : NULL;
}

static bool is_inherited(const struct regcache_cuda_ipc *ipc)
{
	rgc_fork_check();
	return !ipc->context;
}

static int get_import(struct regcache_cuda_ipc *ipc, const struct rgc_ipc_desc *desc,
		      const struct regcache_region **region)
{
	struct import_call call = { .desc = desc };
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = desc->allocation.base,
		.len = desc->allocation.size,
		.space = space_of(desc->owner, desc->allocation.id),
		.arg = &call,
	};
	int err = regcache_get_ex(ipc->cache, &req, region);

	if (!err && !call.opened)
		((struct import *)regcache_region_data(*region))->maps++;
	return err;
}

int regcache_cuda_ipc_map(struct regcache_cuda_ipc *ipc, const struct regcache_cuda_ipc_desc *desc,
			  void **local, size_t *len,
			  const struct regcache_cuda_ipc_mapping **mapping)
{
	const struct regcache_region *region = NULL;
	struct rgc_ipc_desc said;
	uint64_t base;
	int err = ipc && desc && local && mapping ? rgc_ipc_decode(desc, &said) : -EINVAL;

	if (err)
		return err;
	if (is_inherited(ipc))
		return -ENXIO;
	/* The driver refuses a handle in the process that made it, where none is needed. */
	if (rgc_ipc_is_ours(&said))
		err = rgc_ipc_exists(&said.allocation) ? 0 : -ESTALE;
	else
		err = get_import(ipc, &said, &region);
	if (err)
		return err;
	base = region ? region->iova + (said.allocation.base - region->addr) : said.allocation.base;
	*local = (void *)(uintptr_t)(base + said.offset);
	if (len)
		*len = said.len;
	*mapping = (const struct regcache_cuda_ipc_mapping *)region;
	return 0;
}

void regcache_cuda_ipc_unmap(struct regcache_cuda_ipc *ipc,
			     const struct regcache_cuda_ipc_mapping *mapping)
{
	const struct regcache_region *region = (const struct regcache_region *)mapping;
	struct import *import;
	size_t maps;

	if (!ipc || !region || is_inherited(ipc))
		return;
	import = regcache_region_data(region);
	/* An unmap too many is left for the cache to count and log. */
	for (maps = import->maps; maps;)
		if (atomic_compare_exchange_weak(&import->maps, &maps, maps - 1))
			break;
	regcache_put(ipc->cache, region);
}

int regcache_cuda_ipc_forget(struct regcache_cuda_ipc *ipc,
			     const struct regcache_cuda_ipc_desc *desc, uint32_t flags)
{
	struct rgc_ipc_desc said;
	int err;

	if (!ipc || !desc || flags & ~(uint32_t)REGCACHE_CUDA_IPC_WHOLE_OWNER)
		return -EINVAL;
	err = rgc_ipc_decode(desc, &said);
	if (err || is_inherited(ipc))
		return err;
	return close_imports(ipc, flags ? ITS_OWNERS : ITS_ALLOCATION, &said);
}
