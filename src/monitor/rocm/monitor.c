/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ROCm has no allocation id, but calls back before it frees. So a hit asks nothing.
 *
 * Deregistering drops every callback with the same address and function. Hence one is registered
 * for each allocation, however many watches and monitors it has; another copy of the library has
 * another function. It carries no data, since it may run after its deregistration has failed and
 * every monitor is closed: it finds what is left to tell by the address.
 */
#include <errno.h>
#include <stdlib.h>

#include <regcache/rocm.h>

#include "base/tree.h"
#include "monitor/rocm/driver.h"
#include "monitor/rocm/memory.h"
#include "runtime/fork.h"
#include "sync/lock.h"

struct rocm_monitor {
	struct regcache_monitor *handle;
};

/* An allocation that one monitor watches. */
struct rocm_allocation {
	struct rgc_node node; /* in the tree until it is freed */
	struct regcache_monitor *monitor;
	size_t watches;
	bool freed;
};

/* What a token points to. */
struct rocm_watch {
	size_t count;
	struct rocm_allocation *allocations[];
};

/*
 * Fork wipes it. The lock is taken before the runtime's, which holds none while it calls back. A
 * free releases its address only after that, so under the lock no address in the tree is reused.
 */
static struct rocm_state {
	struct rgc_lock lock;
	struct rgc_tree allocations;
} * _Atomic rocm;

static void on_free(void *base, void *unused)
{
	const struct rgc_range first_byte = rgc_range_of((uintptr_t)base, 1);

	(void)unused;
	rgc_fork_check();
	rgc_lock(&rocm->lock);
	RGC_TREE_FOR_EACH (node, &rocm->allocations, NULL, first_byte) {
		struct rocm_allocation *allocation = RGC_OWNER(node, struct rocm_allocation, node);

		/* Its unwatch() waits for the lock, and the monitor cannot close before that. */
		regcache_monitor_notify(allocation->monitor, node->start, node->end - node->start);
		allocation->freed = true;
		rgc_tree_remove(&rocm->allocations, node);
	}
	rgc_unlock(&rocm->lock);
}

static int register_callback(uintptr_t addr, struct rgc_range *range)
{
	const struct rgc_hsa_driver *hsa = rgc_hsa_driver();
	struct rgc_range again;
	int err = rgc_rocm_allocation_at(addr, range);

	RGC_ASSERT_LOCKED(&rocm->lock);
	if (err)
		return err;
	/* Only memory that was replaced meanwhile can overlap what we know. */
	if (rgc_tree_first(&rocm->allocations, NULL, *range))
		return -EAGAIN;
	if (hsa->register_callback((void *)range->start, on_free, NULL) != RGC_HSA_SUCCESS)
		return -ENOTSUP;
	/* The callback is on whatever holds that address now, which need not be what we saw. */
	if (rgc_rocm_allocation_at(range->start, &again) == 0 && again.start == range->start &&
	    again.end == range->end)
		return 0;
	hsa->deregister_callback((void *)range->start, on_free);
	return -EAGAIN;
}

static int hold(struct regcache_monitor *monitor, uintptr_t addr, struct rocm_allocation **held)
{
	struct rgc_range range = { 0, 0 };
	struct rocm_allocation *allocation;
	int err;

	RGC_TREE_FOR_EACH (node, &rocm->allocations, NULL, rgc_range_of(addr, 1)) {
		*held = RGC_OWNER(node, struct rocm_allocation, node);
		if ((*held)->monitor == monitor) {
			(*held)->watches++;
			return 0;
		}
		range = rgc_node_range(node);
	}
	allocation = calloc(1, sizeof(*allocation));
	if (!allocation)
		return -ENOMEM;
	err = range.end ? 0 : register_callback(addr, &range);
	if (err) {
		free(allocation);
		return err;
	}
	allocation->monitor = monitor;
	allocation->watches = 1;
	rgc_tree_insert(&rocm->allocations, NULL, &allocation->node, range, NULL);
	*held = allocation;
	return 0;
}

static void release(struct rocm_allocation *allocation)
{
	const struct rgc_range range = rgc_node_range(&allocation->node);

	if (--allocation->watches)
		return;
	/* Once it is freed, a callback at its address is a later allocation's. */
	if (!allocation->freed) {
		rgc_tree_remove(&rocm->allocations, &allocation->node);
		if (!rgc_tree_first(&rocm->allocations, NULL, range))
			rgc_hsa_driver()->deregister_callback((void *)range.start, on_free);
	}
	free(allocation);
}

static void end_watch(struct rocm_watch *watch)
{
	rgc_lock(&rocm->lock);
	for (size_t i = 0; i < watch->count; i++)
		release(watch->allocations[i]);
	rgc_unlock(&rocm->lock);
	free(watch);
}

static int add_allocation(struct regcache_monitor *monitor, struct rocm_watch **watch,
			  uintptr_t *next)
{
	const size_t count = (*watch)->count;
	struct rocm_allocation *allocation;
	struct rocm_watch *larger;
	int err;

	/* NOLINTNEXTLINE(bugprone-sizeof-expression): they are pointers */
	larger = realloc(*watch, sizeof(*larger) + (count + 1) * sizeof(allocation));
	if (!larger)
		return -ENOMEM;
	*watch = larger;
	rgc_lock(&rocm->lock);
	err = hold(monitor, *next, &allocation);
	if (!err) {
		larger->allocations[larger->count++] = allocation;
		*next = allocation->node.end;
	}
	rgc_unlock(&rocm->lock);
	return err;
}

/*
 * The last hsa_shut_down() forgets all allocations and calls nothing back. So each watch holds one
 * of the references that hsa_init() counts, once an allocation shows that the host has started it.
 */
static int rocm_watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	const struct rgc_hsa_driver *hsa = rgc_hsa_driver();
	const struct rocm_monitor *monitor = ctx;
	struct rocm_watch *watch;
	struct rgc_range first;
	uintptr_t next = addr;
	int err = rgc_rocm_allocation_at(addr, &first);

	if (err)
		return err;
	watch = calloc(1, sizeof(*watch));
	if (!watch)
		return -ENOMEM;
	if (hsa->init() != RGC_HSA_SUCCESS) {
		free(watch);
		return -EIO;
	}
	while (!err && next - addr < len)
		err = add_allocation(monitor->handle, &watch, &next);
	if (err) {
		end_watch(watch);
		hsa->shut_down();
		return err;
	}
	*token = (uintptr_t)watch;
	return 0;
}

static void rocm_unwatch(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx, (void)addr, (void)len;
	end_watch((struct rocm_watch *)(uintptr_t)token);
	rgc_hsa_driver()->shut_down();
}

static int rocm_extent(void *ctx, uintptr_t addr, uintptr_t *start, size_t *len)
{
	struct rgc_range allocation;
	int err = rgc_rocm_allocation_at(addr, &allocation);

	(void)ctx;
	if (err)
		return err;
	*start = allocation.start;
	*len = rgc_range_len(allocation);
	return 0;
}

int regcache_rocm_monitor_open(uint32_t flags, struct regcache_monitor **monitor)
{
	struct regcache_monitor_ops ops = {
		.size = sizeof(ops),
		.watch = rocm_watch,
		.unwatch = rocm_unwatch,
		.extent = rocm_extent,
		.close = free,
		.name = "rocm",
	};
	struct rocm_monitor *ours;
	int err;

	if (!monitor || flags)
		return -EINVAL;
	if (!rgc_hsa_driver())
		return -ENOTSUP;
	ours = RGC_WIPED_ONCE(rocm) ? malloc(sizeof(*ours)) : NULL;
	if (!ours)
		return -ENOMEM;
	ops.ctx = ours;
	err = regcache_monitor_create(&ops, &ours->handle);
	if (err)
		free(ours);
	else
		*monitor = ours->handle;
	return err;
}
