/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/join.h"

#include <sys/mman.h>

#include "monitor/track/watchset.h"
#include "monitor/uffd/uffd.h"
#include "os/measure.h"
#include "os/memory.h"

/* Anything smaller is taken for a guard. */
#define LEAST_RESERVE ((size_t)128 << 10)

bool rgc_join_is_needed(struct rgc_range range, uint32_t flags)
{
	struct rgc_span run;

	for (range = rgc_range_with_borders(range); rgc_watchset_next_registered(range, &run);
	     range.start = run.range.end)
		if ((run.flags & flags) == flags)
			return true;
	return false;
}

/* The flags of the registered span at `addr`, or 0. */
static uint32_t flags_at(uintptr_t addr)
{
	struct rgc_span run;

	rgc_watchset_next_registered(rgc_range_of(addr, 1), &run);
	return run.flags;
}

bool rgc_join_has_neighbour(struct rgc_range range)
{
	return flags_at(range.start - 1) || flags_at(range.end);
}

static bool is_private_anonymous(const struct rgc_vma *vma)
{
	return vma->backing == RGC_BACKING_ANONYMOUS && !vma->inode;
}

/* Finds the first VMA that overlaps the range. */
static bool first_in(struct rgc_range range, struct rgc_vma *vma)
{
	int err = range.start < range.end ? rgc_vma_at(NULL, range.start, vma) : -EINVAL;

	if (err == -ENOENT)
		err = rgc_vma_find(NULL, range.start, vma);
	return !err && vma->range.start < range.end;
}

/* Before Linux 6.11 a query is slow, so none is made for a hole. */
void rgc_join_neighbours(struct rgc_range range)
{
	const uintptr_t sides[] = { range.start - 1, range.end };
	struct rgc_vma vma;

	for (size_t i = 0; i < RGC_COUNT(sides); i++)
		if (!flags_at(sides[i]) && !rgc_has_hole(rgc_range_of(sides[i], 1)) &&
		    rgc_vma_at(NULL, sides[i], &vma) == 0 && is_private_anonymous(&vma))
			rgc_uffd_rewatch(vma.range, 0);
}

void rgc_join_all(struct rgc_range range)
{
	struct rgc_span run;
	struct rgc_vma vma;

	rgc_join_neighbours(range);
	while (range.start < range.end) {
		if (rgc_watchset_next_registered(range, &run) && run.range.start == range.start) {
			range.start = run.range.end;
			continue;
		}
		if (!first_in(range, &vma))
			return;
		if (is_private_anonymous(&vma) && !flags_at(rgc_max(vma.range.start, range.start)))
			rgc_uffd_rewatch(vma.range, 0);
		range.start = vma.range.end;
	}
}

struct joining {
	uintptr_t
		last_end; /* that VMA does not count as a neighbour, or this would spread upwards */
	bool skipped;
};

/* A hooked mremap() or collapse may have unregistered it on purpose. */
static bool is_claimed(struct rgc_range range)
{
	struct rgc_mark mark;

	for (uint32_t from = 0; rgc_marks_next(from, &mark); from = mark.slot + 1)
		if (!(mark.change & RGC_DISCARDS) && rgc_range_overlaps(mark.range, range))
			return true;
	return false;
}

static bool join_if_beside(void *arg, const struct rgc_vma *vma)
{
	bool in_heap = vma->backing == RGC_BACKING_HEAP;
	struct rgc_range range = vma->range;
	struct joining *joining = arg;

	if (in_heap) /* brk() can extend only an unregistered top */
		range.end = rgc_min(range.end, rgc_heap_top() - rgc_page_size());
	if (!(in_heap || is_private_anonymous(vma)) || !(vma->prot & PROT_WRITE) ||
	    range.start >= range.end || flags_at(range.start) ||
	    !(flags_at(range.end) ||
	      (range.start != joining->last_end && flags_at(range.start - 1))))
		return false;
	if (is_claimed(range))
		joining->skipped = true;
	else if (rgc_uffd_rewatch(range, 0))
		joining->last_end = range.end;
	return false;
}

bool rgc_join_everywhere(void)
{
	struct joining joining = { 0 };

	return !rgc_vma_walk(join_if_beside, &joining) && !joining.skipped;
}

/* Registering first proves that a VMA is not another userfaultfd's, which older kernels ignore. */
void rgc_join_none(struct rgc_range range)
{
	struct rgc_vma vma;

	while (first_in(range, &vma)) {
		struct rgc_range piece = rgc_range_common(vma.range, range);

		if (flags_at(piece.start) ||
		    (is_private_anonymous(&vma) && rgc_uffd_rewatch(piece, 0)))
			rgc_uffd_unwatch(piece);
		range.start = piece.end;
	}
}

void rgc_join_mapping(struct rgc_range range)
{
	rgc_uffd_rewatch(range, (flags_at(range.start - 1) | flags_at(range.end)) & RGC_SPAN_GROWS);
}

static bool is_long_enough(uintptr_t addr, const struct rgc_vma *vma)
{
	return vma->range.start == addr && is_private_anonymous(vma) &&
	       rgc_range_len(vma->range) >= LEAST_RESERVE;
}

/* Only the list tells the protection of a VMA that has been measured. */
void rgc_join_reserve(uintptr_t addr)
{
	struct rgc_vma vma;

	if (flags_at(addr) || rgc_has_hole(rgc_range_of(addr, 1)) || rgc_vma_at(NULL, addr, &vma) ||
	    !is_long_enough(addr, &vma) || (vma.measured && rgc_vma_find(NULL, addr, &vma)))
		return;
	if (is_long_enough(addr, &vma) && !vma.prot)
		rgc_uffd_rewatch(vma.range, 0);
}
