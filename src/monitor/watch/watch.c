/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/watch.h"

#include <fcntl.h>

#include "monitor/track/gate.h"
#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/uffd.h"
#include "monitor/watch/budget.h"
#include "monitor/watch/fresh.h"
#include "monitor/watch/gaps.h"
#include "monitor/watch/join.h"
#include "monitor/watch/trust.h"
#include "os/assert.h"
#include "os/measure.h"
#include "os/memory.h"
#include "runtime/object.h"

#define UNDECIDED RGC_WATCH_RESULTS
#define TRIES 3

/* Used under the watch set's lock; closed when no watch is under way, and by a forked child. */
static struct rgc_fd maps;

void rgc_watch_release(void)
{
	rgc_fd_close(&maps);
	rgc_budget_release();
}

/* The program is never unloaded, so hooks are enough where the kernel cannot watch its data. */
static bool needs_uffd(struct rgc_coverage coverage, uint32_t kind)
{
	return coverage.uffd && (kind != RGC_SPAN_PROGRAM || rgc_uffd_watches_files() ||
				 !coverage.calls || coverage.probes);
}

static enum rgc_watch_result judge_span(struct rgc_coverage coverage, const struct rgc_watch *watch,
					struct rgc_span span)
{
	uint32_t flags = span.flags, kind = flags & RGC_SPAN_KIND;

	if (flags & RGC_SPAN_UNCACHEABLE)
		return RGC_UNWATCHED_CHANGING;
	if (!(flags & RGC_SPAN_KNOWN))
		return UNDECIDED;
	if (kind == RGC_SPAN_SHARED && !rgc_is_trusted(watch, span))
		return RGC_UNWATCHED_SHARED;
	if (coverage.uffd)
		return flags & RGC_SPAN_UFFD || !needs_uffd(coverage, kind) ? RGC_WATCHED
									    : UNDECIDED;
	/* The loader unmaps libraries with system calls of its own. */
	if (kind == RGC_SPAN_LIBRARY || (kind == RGC_SPAN_HEAP && !coverage.brk))
		return RGC_UNWATCHED_REFUSED;
	return RGC_WATCHED;
}

/* If the set does not know enough, `unknown` is the first address to learn about. */
static enum rgc_watch_result judge(struct rgc_coverage coverage, struct rgc_watch *watch,
				   uintptr_t *unknown)
{
	struct rgc_span span;

	for (uintptr_t at = watch->range.start; at < watch->range.end; at = span.range.end) {
		enum rgc_watch_result result = UNDECIDED;

		if (rgc_watchset_find(at, &span) == RGC_FIND_FOUND && span.range.start <= at)
			result = judge_span(coverage, watch, span);
		if (result != RGC_WATCHED) {
			*unknown = at;
			return result;
		}
		if (at == watch->range.start || span.range.end >= watch->range.end)
			watch->page_size = rgc_max(
				watch->page_size, (size_t)1 << (span.flags >> RGC_SPAN_PAGE_SHIFT));
	}
	return RGC_WATCHED;
}

/*
 * The kind of memory at `addr`, and how much of its VMA goes with it. That is the whole VMA where
 * it can be: each partial registration splits one, and makes a growing mremap() fail.
 */
static struct rgc_span classify(struct rgc_coverage coverage, const struct rgc_vma *vma,
				uintptr_t addr)
{
	struct rgc_span span = { vma->range, RGC_SPAN_SHARED };
	enum rgc_object object = RGC_OBJECT_NONE;
	uintptr_t end = 0;

	if (vma->backing == RGC_BACKING_FILE || !coverage.uffd)
		object = rgc_object_at(vma->range.start, &end);
	switch (vma->backing) {
	case RGC_BACKING_HEAP:
		span.flags = RGC_SPAN_HEAP;
		/*
		 * brk() can extend only an unregistered top; else each call adds a VMA. The top
		 * page is taken if it is asked for and a hook will give it up again in time.
		 */
		end = rgc_heap_top();
		if (coverage.uffd && end <= span.range.end &&
		    !(coverage.brk && addr >= end - rgc_page_size()))
			span.range.end = end - rgc_page_size();
		break;
	case RGC_BACKING_ANONYMOUS:
		span.flags = RGC_SPAN_ANONYMOUS;
		/* A library's .bss, perhaps merged with the mapping that follows it. */
		if (object == RGC_OBJECT_LIBRARY && addr < end)
			span = (struct rgc_span){
				{ span.range.start, rgc_min(end, span.range.end) }, RGC_SPAN_LIBRARY
			};
		else if (object == RGC_OBJECT_LIBRARY)
			span.range.start = end;
		break;
	case RGC_BACKING_FILE:
		if (object != RGC_OBJECT_NONE && vma->range.end <= end)
			span.flags =
				object == RGC_OBJECT_PROGRAM ? RGC_SPAN_PROGRAM : RGC_SPAN_LIBRARY;
		break;
	case RGC_BACKING_SHARED:
		break;
	}
	return span;
}

/*
 * A GPU's driver reserves inaccessible mappings for device memory, and frees that memory without
 * touching them. Some NICs register such an address as if it were the host's.
 */
static bool has_gpu(void)
{
	return RGC_SYSCALL(SYS_faccessat, AT_FDCWD, "/dev/nvidiactl") == 0 ||
	       RGC_SYSCALL(SYS_faccessat, AT_FDCWD, "/dev/kfd") == 0;
}

/* It may let go of the set's lock, so nothing must have been reserved yet. */
static bool may_be_device_memory(const struct rgc_vma *vma, uintptr_t addr)
{
	bool readable;

	if (vma->prot || !has_gpu())
		return false;
	if (!vma->measured)
		return true;
	rgc_watchset_unlock();
	readable = rgc_is_readable(addr);
	rgc_watchset_lock();
	return !readable || rgc_suspended;
}

/* As far as the VMA, or the hole, that the range starts in. */
static struct rgc_range first_piece(struct rgc_range range)
{
	struct rgc_vma vma;

	if (rgc_vma_find(NULL, range.start, &vma))
		return rgc_range_of(range.start, rgc_page_size());
	range.end =
		rgc_min(range.end, vma.range.start > range.start ? vma.range.start : vma.range.end);
	return range;
}

bool rgc_watch_verify(struct rgc_range range)
{
	for (;;) {
		uint64_t version = rgc_watchset_version();
		int err = rgc_uffd_probe_range(&range);
		struct rgc_range gone;
		struct rgc_span run;
		bool sure;

		if (err != -ENOENT)
			return !err;
		gone = first_piece(range);
		rgc_uffd_wait(); /* for an unmap whose event has just been read */
		/* Otherwise it may be we who have unregistered it. */
		sure = !rgc_marks_still_overlap(gone) &&
		       rgc_watchset_has(gone, RGC_SPAN_UFFD, RGC_SPAN_UFFD) &&
		       rgc_watchset_version() == version;
		rgc_report(range, RGC_CHANGE_MAYBE);
		rgc_report_to_listeners(REGCACHE_EVENT_UNMAP, range);
		/* A region that was made now could later be taken for one of those that have gone.
		 */
		if (!sure)
			return !rgc_watchset_next_registered(gone, &run) && rgc_uffd_probe() == 0;
		rgc_report(gone, RGC_CHANGE_UNMAP);
		range.start = gone.end;
		if (range.start >= range.end)
			return rgc_uffd_probe() == 0;
	}
}

/* Registering the VMA that has replaced a registered one would hide that from the probe. */
static void verify_registered(struct rgc_range range)
{
	struct rgc_span run;

	for (; rgc_watchset_next_registered(range, &run); range.start = run.range.end)
		rgc_watch_verify(run.range);
}

/* A change that began before the span was reserved may have been reported to the set already. */
static void undo_where_marked(struct rgc_range range)
{
	struct rgc_mark mark;

	for (uint32_t from = 0; rgc_marks_next(from, &mark); from = mark.slot + 1)
		if (!(mark.change & RGC_DISCARDS) && rgc_range_overlaps(mark.range, range))
			rgc_watchset_post(rgc_range_common(mark.range, range), RGC_CHANGE_MAYBE);
}

/*
 * A measurement cannot tell a program's data from a shared mapping there. That memory is anonymous
 * needs a second witness: the hook that saw it made, or the userfaultfd once it has the VMA.
 */
static int find_vma(uintptr_t addr, bool uffd, const struct rgc_range *registered,
		    struct rgc_vma *vma)
{
	int err = rgc_vma_at(&maps, addr, vma);
	uintptr_t end;

	if (err || !vma->measured)
		return err;
	if (vma->inode ? rgc_object_at(vma->range.start, &end) == RGC_OBJECT_NONE
		       : rgc_fresh_has(addr) ||
				 (uffd && (!registered || rgc_uffd_is_one_vma(*registered))))
		return 0;
	err = rgc_vma_find(&maps, addr, vma);
	return !err && vma->range.start > addr ? -ENOENT : err;
}

static bool is_still_there(const struct rgc_vma *before, struct rgc_range range, uintptr_t addr,
			   bool uffd)
{
	struct rgc_vma now;

	return find_vma(addr, uffd, &range, &now) == 0 && rgc_range_covers(now.range, range) &&
	       now.backing == before->backing && now.inode == before->inode &&
	       now.page_size == before->page_size;
}

/*
 * Needs the set's lock, so from the reservation on, reports of the range queue up and undo what is
 * recorded. The caller then looks at the VMA again, which catches the changes before that.
 */
static bool reserve_and_register(struct rgc_range range, bool uffd, bool anonymous)
{
	if (uffd)
		verify_registered(range);
	rgc_watchset_reserve(range);
	undo_where_marked(range);
	return !uffd || rgc_uffd_register(range, anonymous) == 0;
}

/* A VMA that is first registered beside a registered one would have been part of that. */
static uint32_t growth_flag(struct rgc_range range)
{
	struct rgc_span run;

	return !rgc_watchset_next_registered(range, &run) && rgc_join_is_needed(range, 0)
		       ? RGC_SPAN_GROWS
		       : 0;
}

static void record(struct rgc_span span, const struct rgc_vma *vma, bool uffd)
{
	uint32_t page_shift = (uint32_t)__builtin_ctzl(vma->page_size);

	if (uffd && span.flags == RGC_SPAN_ANONYMOUS)
		span.flags |= growth_flag(span.range);
	rgc_watchset_record(span.range, span.flags | RGC_SPAN_KNOWN | (uffd ? RGC_SPAN_UFFD : 0u) |
						page_shift << RGC_SPAN_PAGE_SHIFT);
}

static bool trusts_page(const struct rgc_watch *watch, uintptr_t addr)
{
	struct rgc_span span;
	bool found = rgc_watchset_find(addr, &span) == RGC_FIND_FOUND && span.range.start <= addr;

	return rgc_is_trusted(watch,
			      (struct rgc_span){ rgc_range_of(addr, 1), found ? span.flags : 0 });
}

/* Adds the VMA at `addr` to the set, whose lock it needs. */
static enum rgc_watch_result learn(struct rgc_coverage coverage, const struct rgc_watch *watch,
				   uintptr_t addr)
{
	struct rgc_span span, run;
	struct rgc_vma vma;
	bool unwanted, uffd;

	RGC_ASSERT(rgc_watchset_is_locked());
	if (find_vma(addr, coverage.uffd, NULL, &vma))
		return RGC_UNWATCHED_REFUSED;
	span = classify(coverage, &vma, addr);
	if (addr >= span.range.end || may_be_device_memory(&vma, addr))
		return RGC_UNWATCHED_REFUSED;
	unwanted = span.flags == RGC_SPAN_SHARED && !trusts_page(watch, addr);
	/* A refusal is worth remembering only if something will say when the mapping goes. */
	if (unwanted && !coverage.calls)
		return RGC_UNWATCHED_SHARED;
	/* Regions in a part that is trusted rest on the set's knowing that it is registered. */
	uffd = unwanted ? rgc_watchset_next_registered(span.range, &run)
			: needs_uffd(coverage, span.flags);
	if (uffd && !rgc_budget_allows_a_vma(span.range) && !rgc_budget_exempts(&vma)) {
		/* They use up the budget, and this VMA may be one of them. */
		if (!rgc_gaps_may_exist())
			return RGC_UNWATCHED_REFUSED;
		rgc_gaps_close_all();
		return UNDECIDED;
	}
	if (!reserve_and_register(span.range, uffd, !vma.inode && !vma.measured))
		return RGC_UNWATCHED_REFUSED;
	if (is_still_there(&vma, span.range, addr, uffd))
		record(span, &vma, uffd);
	if (uffd && !coverage.calls && span.flags == RGC_SPAN_ANONYMOUS && !has_gpu())
		rgc_join_reserve(span.range.end);
	return UNDECIDED;
}

/* Alignment may have added pages to what was vouched for. Those of the same VMAs go with it. */
static struct rgc_range vouched_with_padding(struct rgc_range asked, struct rgc_range padded)
{
	struct rgc_range range = asked;
	struct rgc_vma vma;

	if (padded.start < asked.start && rgc_vma_at(&maps, asked.start, &vma) == 0)
		range.start = rgc_max(vma.range.start, padded.start);
	if (padded.end > asked.end && rgc_vma_at(&maps, asked.end - 1, &vma) == 0)
		range.end = rgc_min(vma.range.end, padded.end);
	return range;
}

static RGC_NOINLINE enum rgc_watch_result judge_and_learn(struct rgc_coverage coverage,
							  struct rgc_watch *watch)
{
	enum rgc_watch_result result = UNDECIDED;
	const struct rgc_range asked = watch->vouched;
	uintptr_t furthest = 0, unknown = 0;

	for (int tries = 0; result == UNDECIDED;) {
		rgc_watchset_lock();
		/* Learning would open the descriptor again. */
		if (asked.end && !rgc_suspended)
			watch->vouched = vouched_with_padding(asked, watch->range);
		result =
			rgc_suspended ? RGC_UNWATCHED_NO_MONITOR : judge(coverage, watch, &unknown);
		if (result == UNDECIDED && unknown <= furthest && ++tries == TRIES)
			result = RGC_UNWATCHED_CHANGING;
		else if (result == UNDECIDED)
			result = learn(coverage, watch, unknown);
		else if (result == RGC_WATCHED && asked.end)
			rgc_trust_record(watch->trust, watch->vouched);
		rgc_watchset_unlock();
		furthest = rgc_max(furthest, unknown);
	}
	return result;
}

enum rgc_watch_result rgc_watch(struct rgc_coverage coverage, struct rgc_watch *watch)
{
	enum rgc_watch_result result;
	uintptr_t unknown;
	uint64_t version;

	/* A report that missed our caller may not have reached the set yet. */
	if (rgc_marks_still_overlap(watch->range))
		return RGC_UNWATCHED_CHANGING;
	version = rgc_watchset_version();
	result = judge(coverage, watch, &unknown);
	if (RGC_UNLIKELY(result == UNDECIDED || watch->may_defer)) {
		enum rgc_use use = rgc_fresh_use(watch->range);

		if (watch->may_defer && use == RGC_USE_FIRST && result == UNDECIDED)
			return RGC_UNWATCHED_DEFERRED;
		watch->reused = watch->may_defer && use == RGC_USE_LATER;
	}
	/* What undoes a span may be queued, or have been applied since the span was read. */
	if (result == UNDECIDED || !rgc_watchset_is_current() ||
	    rgc_watchset_version() != version || RGC_UNLIKELY(watch->vouched.end))
		result = judge_and_learn(coverage, watch);
	/* A change that began before the range was in the set was reported to nobody. */
	if (result == RGC_WATCHED && rgc_marks_overlap(watch->range))
		return RGC_UNWATCHED_CHANGING;
	return result;
}
