/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/join.h"

#include "monitor/track/watchset.h"
#include "monitor/uffd/uffd.h"
#include "os/memory.h"
#include "os/vma.h"

/* Anything smaller is taken for a guard. */
#define LEAST_RESERVE ((size_t)128 << 10)

/* With no PROCMAP_QUERY, reading this far into the list of VMAs takes about a millisecond. */
#define SLOW_LINES 2000

/* Needs no lock. A forked child inherits it. */
static struct join_state {
	atomic_bool queries_are_slow;
} join;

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

static bool find_anonymous(uintptr_t addr, struct rgc_vma *vma)
{
	if (flags_at(addr) || rgc_has_hole(rgc_range_of(addr, 1)) || rgc_vma_find(NULL, addr, vma))
		return false;
	join.queries_are_slow = vma->lines_read > SLOW_LINES;
	return vma->range.start <= addr && vma->backing == RGC_BACKING_ANONYMOUS && !vma->inode;
}

static void join_vma_at(uintptr_t addr)
{
	struct rgc_vma vma;

	if (find_anonymous(addr, &vma))
		rgc_uffd_rewatch(vma.range, 0);
}

/* The mapping may have merged with one on its other side, which registering it must not cut off. */
void rgc_join_mapping(struct rgc_range range)
{
	uint32_t below = flags_at(range.start - 1), above = flags_at(range.end);
	struct rgc_vma vma;

	if (!below && !above)
		return;
	if (!join.queries_are_slow && find_anonymous(below ? range.end : range.start - 1, &vma) &&
	    rgc_range_covers(vma.range, range))
		range = vma.range;
	rgc_uffd_rewatch(range, (below | above) & RGC_SPAN_GROWS);
}

void rgc_join_protected(struct rgc_range range)
{
	struct rgc_range rest = rgc_range_with_borders(range);
	struct rgc_span run;

	for (; rgc_watchset_next_registered(rest, &run); rest.start = run.range.end) {
		if (run.range.start > range.start)
			join_vma_at(run.range.start - 1);
		if (run.range.end < range.end)
			join_vma_at(run.range.end);
	}
}

void rgc_join_reserve(uintptr_t addr)
{
	struct rgc_vma vma;

	if (find_anonymous(addr, &vma) && !vma.prot && rgc_range_len(vma.range) >= LEAST_RESERVE)
		rgc_uffd_rewatch(vma.range, 0);
}
