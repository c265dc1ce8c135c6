/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Level Zero tells nobody of a free, and promises nothing of its ids. Intel's driver, however,
 * numbers each block that it maps at an address from one counter, and keeps the block there until
 * the number is gone. So memory is kept only where the id is such a number, and a hit compares it.
 */
#include <errno.h>
#include <stdlib.h>

#include <regcache/ze.h>

#include "monitor/ze/drivers.h"
#include "monitor/ze/loader.h"
#include "monitor/ze/memory.h"

/* What a token points to. Each allocation starts where the one before it ends. */
struct ze_watch {
	size_t count;
	struct rgc_ze_allocation allocations[];
};

static int add_allocation(uint32_t flags, struct ze_watch **watch, uintptr_t *next)
{
	struct rgc_ze_allocation allocation;
	const size_t count = *watch ? (*watch)->count : 0;
	struct ze_watch *larger;
	int err = rgc_ze_allocation_at(*next, &allocation);

	if (err)
		return err;
	/* A pool's pages stay, but nothing shows that a part was freed and given out again. */
	if (!allocation.id_is_unique || (allocation.pooled && !(flags & REGCACHE_ZE_KEEP_POOLED)))
		return -ENOTSUP;
	if (count && allocation.range.start != *next)
		return -EAGAIN;
	larger = realloc(*watch, sizeof(*larger) + (count + 1) * sizeof(allocation));
	if (!larger)
		return -ENOMEM;
	larger->allocations[count] = allocation;
	larger->count = count + 1;
	*watch = larger;
	*next = allocation.range.end;
	return 0;
}

/* `ctx` holds the flags. */
static int ze_watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	struct ze_watch *watch = NULL;
	uintptr_t next = addr;
	int err;

	do
		err = add_allocation((uint32_t)(uintptr_t)ctx, &watch, &next);
	while (!err && next - addr < len);
	if (err)
		free(watch);
	else
		*token = (uintptr_t)watch;
	return err;
}

static void ze_unwatch(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx, (void)addr, (void)len;
	free((void *)(uintptr_t)token);
}

static bool is_unchanged(const struct ze_watch *watch, struct rgc_range part)
{
	size_t first = 0, last = watch->count - 1;

	while (first < last) {
		size_t middle = (first + last) / 2;

		if (watch->allocations[middle].range.end <= part.start)
			first = middle + 1;
		else
			last = middle;
	}
	do {
		const struct rgc_ze_allocation *allocation = &watch->allocations[first];

		if (!rgc_ze_is_unchanged(allocation, part.start))
			return false;
		part.start = allocation->range.end;
	} while (part.start < part.end && ++first < watch->count);
	return true;
}

static int ze_valid_part(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx;
	return !rgc_ze_is_exiting() &&
	       is_unchanged((const struct ze_watch *)(uintptr_t)token, rgc_range_of(addr, len));
}

static int ze_freed(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	const struct ze_watch *watch = (const struct ze_watch *)(uintptr_t)token;
	bool freed = false;

	(void)ctx, (void)len;
	if (!rgc_ze_enter())
		return 0;
	for (size_t i = 0; i < watch->count && !freed; addr = watch->allocations[i++].range.end)
		freed = !rgc_ze_may_be_unchanged(&watch->allocations[i], addr);
	rgc_ze_leave();
	return freed;
}

static int ze_extent(void *ctx, uintptr_t addr, uintptr_t *start, size_t *len)
{
	struct rgc_ze_allocation allocation;
	int err = rgc_ze_allocation_at(addr, &allocation);

	(void)ctx;
	if (err)
		return err;
	*start = allocation.range.start;
	*len = rgc_range_len(allocation.range);
	return 0;
}

int regcache_ze_monitor_open(uint32_t flags, struct regcache_monitor **monitor)
{
	const struct regcache_monitor_ops ops = {
		.size = sizeof(ops),
		.ctx = (void *)(uintptr_t)flags,
		.watch = ze_watch,
		.unwatch = ze_unwatch,
		.valid_part = ze_valid_part,
		.freed = ze_freed,
		.extent = ze_extent,
		.name = "ze",
	};

	if (!monitor || flags & ~(uint32_t)REGCACHE_ZE_KEEP_POOLED)
		return -EINVAL;
	return rgc_ze_loader() ? regcache_monitor_create(&ops, monitor) : -ENOTSUP;
}
