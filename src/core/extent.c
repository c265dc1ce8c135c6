/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/extent.h"

#include <sys/stat.h>

#include "core/invalidate.h"
#include "os/syscall.h"

/* A device's room can grow with nothing to show for it, so a refusal counts only for so long. */
#define REFUSAL_NS UINT64_C(900000000)

#define NOTHING ((struct rgc_range){ 0, 0 })

static int ask_for_extent(const struct regcache_monitor_ops *ops, uintptr_t addr,
			  struct rgc_range *allocation)
{
	uintptr_t start = 0;
	size_t len = 0;
	int err;

	RGC_ASSERT_NO_LOCKS();
	err = ops->extent(ops->ctx, addr, &start, &len);
	*allocation = rgc_range_of(start, len);
	return err ?: start <= addr && addr < allocation->end ? 0 : -EFAULT;
}

static struct rgc_range allocation_at(const struct regcache_monitor_ops *ops, uintptr_t addr)
{
	struct rgc_range allocation;

	return ask_for_extent(ops, addr, &allocation) ? NOTHING : allocation;
}

bool rgc_extent_is_allocated(const struct regcache_monitor *monitor, struct rgc_range range)
{
	struct rgc_range allocation = { 0, range.start };
	int err;

	do
		err = ask_for_extent(&monitor->ops, allocation.end, &allocation);
	while (!err && allocation.end < range.end);
	/* Without bounds, only the other end can be asked about. */
	if (err == -ENOTSUP)
		err = ask_for_extent(&monitor->ops, range.end - 1, &allocation);
	return !err || err == -ENOTSUP;
}

/* A request may run through several, such as the chunks of an arena. */
static struct rgc_range allocations_under(const struct regcache_monitor_ops *ops,
					  struct rgc_range asked)
{
	const struct rgc_range first = allocation_at(ops, asked.start);
	struct rgc_range last;

	if (!first.end || first.end >= asked.end)
		return first;
	last = allocation_at(ops, asked.end - 1);
	return last.end ? rgc_range_hull(first, last) : NOTHING;
}

/* One that is too long is cut at fixed places, so that its slices share the pieces. */
static struct rgc_range piece_of(struct rgc_range whole, struct rgc_range asked, size_t align,
				 size_t widest)
{
	struct rgc_range piece = rgc_range_round(whole, align);

	widest &= ~(align - 1);
	if (piece.end < whole.end || !widest)
		return NOTHING;
	piece.start = asked.start - (asked.start - piece.start) % widest;
	piece.end = rgc_min(piece.end, rgc_range_of(piece.start, widest).end);
	return rgc_range_covers(piece, asked) ? piece : NOTHING;
}

/* Before Linux 5.3 its size reads as 0, which allows no widening. */
static struct rgc_range dmabuf_range(const struct regcache_request *req, size_t align)
{
	struct rgc_range range;
	struct stat status;

	if (fstat(req->fd, &status) || (uint64_t)status.st_size <= req->fd_offset)
		return NOTHING;
	range.start = rgc_round_up(req->addr - rgc_min(req->fd_offset, req->addr), align);
	range.end = rgc_range_of(req->addr, (size_t)status.st_size - req->fd_offset).end;
	range.end &= ~(align - 1);
	return range.start < range.end ? range : NOTHING;
}

struct rgc_extent rgc_extent_find(const struct regcache *cache, const struct regcache_request *req,
				  const struct regcache_monitor *monitor, size_t widest)
{
	const struct rgc_range asked = rgc_range_of(req->addr, req->len);
	struct rgc_extent extent = { NOTHING, RGC_EVERYTHING };

	if (req->flags & REGCACHE_GET_DMABUF)
		extent.dmabuf = dmabuf_range(req, cache->backend.align);
	if (cache->config.flags & REGCACHE_WHOLE_ALLOCATIONS && REGCACHE_MEMORY_KIND(req->memory) &&
	    monitor && monitor->ops.extent) {
		const struct rgc_range whole = allocations_under(&monitor->ops, asked);

		if (whole.end)
			extent.allocation = piece_of(whole, asked, cache->backend.align, widest);
	}
	return extent;
}

void rgc_extent_note_refusal(struct regcache *cache, const struct rgc_want *what)
{
	const uint64_t until = rgc_now_ns() + REFUSAL_NS;
	struct rgc_partition *part;

	rgc_cache_lock(cache);
	part = rgc_partition_for(&cache->partitions, what->scope.memory);
	part->refused_len = rgc_range_len(what->range);
	part->refused_until_ns = until;
	rgc_cache_unlock(cache);
}

/*
 * Otherwise every get would register all of it again, where its slices may well fit. One that has
 * been evicted displaces no other: its slices do that, and so make room if the rest are stale.
 */
static bool would_be_kept(struct regcache *cache, struct rgc_scope scope, struct rgc_range range)
{
	const struct rgc_partition *part = rgc_partition_for(&cache->partitions, scope.memory);
	const size_t len = rgc_range_len(range), limit = rgc_max_bytes_of(cache, part);
	const struct rgc_removal removal =
		rgc_history_recall(&part->history, rgc_history_hash(scope, range.start));

	if (cache->config.flags & REGCACHE_NO_IDLE || len > limit ||
	    part->queues.parked_bytes > limit - len ||
	    part->queues.parked_regions >= rgc_max_regions_of(cache, part) ||
	    (len >= part->refused_len && rgc_now_ns() < part->refused_until_ns))
		return false;
	return part->queues.bytes <= limit - len || removal.reason < RGC_REMOVAL_EVICTED;
}

static struct rgc_range within_dmabuf(const struct rgc_extent *extent, struct rgc_range range,
				      struct rgc_range exact)
{
	return rgc_range_overlaps(extent->dmabuf, exact)
		       ? rgc_range_hull(rgc_range_common(range, extent->dmabuf), exact)
		       : exact;
}

void rgc_extent_apply(struct regcache *cache, const struct rgc_extent *extent,
		      struct rgc_range exact, struct rgc_want *what)
{
	RGC_ASSERT_LOCKED(&cache->events.lock);
	what->range = within_dmabuf(extent, what->range, exact);
	if (extent->allocation.end) {
		const struct rgc_range whole = within_dmabuf(extent, extent->allocation, exact);

		if (would_be_kept(cache, what->scope, whole))
			what->range = whole;
	}
}
