/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/patch/intercept.h"

#include <regcache/monitor.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "monitor/patch/change.h"
#include "monitor/track/gate.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/uffd.h"
#include "monitor/watch/fresh.h"
#include "monitor/watch/gaps.h"
#include "monitor/watch/join.h"
#include "os/measure.h"
#include "os/memory.h"
#include "os/quirks.h"
#include "runtime/thread.h"

#define NOTHING ((struct rgc_range){ 0, 0 })
#define MAX_VECTORS 1024
#define REMAP_TRIES 2
#define MAX_RUNS 16 /* beyond them, a move with holes is only a precaution */

struct hooked_call {
	const struct rgc_call *call;
	const struct rgc_call_handler *self;
	struct rgc_hooked_change change;
};

static struct rgc_range pages_of(long addr, long len)
{
	if (!len)
		return NOTHING;
	return rgc_range_round(rgc_range_of((uintptr_t)addr, (size_t)len), rgc_page_size());
}

/* The kernel refuses most of these calls outright at an address inside a page. */
static struct rgc_range pages_at(long addr, long len)
{
	return (uintptr_t)addr & (rgc_page_size() - 1) ? NOTHING : pages_of(addr, len);
}

long rgc_perform(const struct rgc_call *call, const struct rgc_call_handler *self)
{
	/* A handler is published by patching code, which no race detector follows. */
	const struct rgc_call_handler *next = RGC_READ_ONCE(&self->next);
	const long *arg = call->arg;

	if (next)
		return RGC_READ_ONCE(&next->run)(call, next);
	return rgc_syscall(call->nr, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

static long perform(const struct hooked_call *hooked)
{
	return rgc_perform(hooked->call, hooked->self);
}

/* What the advice does if it succeeds, or 0. Any that a later kernel adds may be a discard. */
static enum rgc_change effect_of(long advice)
{
	switch ((int)advice) {
	case MADV_DONTNEED:
	case MADV_FREE:
	case MADV_REMOVE:
	case RGC_MADV_DONTNEED_LOCKED:
	case RGC_MADV_GUARD_INSTALL:
		return RGC_CHANGE_DISCARD;
	case MADV_NORMAL:
	case MADV_RANDOM:
	case MADV_SEQUENTIAL:
	case MADV_WILLNEED:
	case MADV_DONTFORK:
	case MADV_DOFORK:
	case MADV_MERGEABLE:
	case MADV_UNMERGEABLE:
	case MADV_HUGEPAGE:
	case MADV_NOHUGEPAGE:
	case MADV_DONTDUMP:
	case MADV_DODUMP:
	case RGC_MADV_WIPEONFORK:
	case RGC_MADV_KEEPONFORK:
	case RGC_MADV_COLD:
	case RGC_MADV_PAGEOUT:
	case RGC_MADV_POPULATE_READ:
	case RGC_MADV_POPULATE_WRITE:
	case RGC_MADV_COLLAPSE:
	case RGC_MADV_GUARD_REMOVE:
		return 0;
	default:
		return RGC_CHANGE_MAYBE_DISCARD;
	}
}

/*
 * The hull of process_madvise()'s ranges. It also reports those that the first `done` bytes cover.
 * The kernel does the reading, since a bad pointer must give the caller EFAULT and no signal.
 */
static RGC_NOINLINE struct rgc_range walk_vectors(struct hooked_call *hooked, size_t done,
						  enum rgc_change effect)
{
	size_t vectors = (size_t)hooked->call->arg[1], count = (size_t)hooked->call->arg[2];
	struct rgc_range hull = { UINTPTR_MAX, 0 };
	long self = RGC_SYSCALL(SYS_gettid, 0);
	struct iovec batch[16] = { 0 };

	for (size_t at = 0; at < count && count <= MAX_VECTORS; at += RGC_COUNT(batch)) {
		size_t n = rgc_min(count - at, RGC_COUNT(batch));
		struct iovec to = { batch, n * sizeof(*batch) };
		struct iovec from = { (void *)(vectors + at * sizeof(*batch)), to.iov_len };

		if (RGC_SYSCALL(SYS_process_vm_readv, self, &to, 1, &from, 1) != (long)to.iov_len)
			return RGC_EVERYTHING;
		for (size_t i = 0; i < n; i++) {
			struct rgc_range range =
				pages_of((long)batch[i].iov_base, (long)batch[i].iov_len);

			if (batch[i].iov_len)
				hull = rgc_range_hull(hull, range);
			if (done)
				rgc_change_report(&hooked->change, range, effect);
			done -= rgc_min(done, batch[i].iov_len);
		}
	}
	return hull;
}

/* A hugetlb mapping is longer than was asked for, unless that was a whole number of its pages. */
static RGC_NOINLINE struct rgc_range widen_to_huge_pages(struct rgc_range range)
{
	struct rgc_vma vma;

	if (!(range.start % rgc_smallest_hugetlb_page()) && !rgc_vma_find(NULL, range.start, &vma))
		range.end = rgc_round_up(range.end, vma.page_size);
	return range;
}

/* A segment of unknown size may reach anywhere. */
static RGC_NOINLINE struct rgc_range segment_at(long id, long addr)
{
	struct shmid_ds status = { 0 };

	if (RGC_SYSCALL(SYS_shmctl, id, IPC_STAT, &status))
		return pages_of(addr, -1);
	return widen_to_huge_pages(pages_of(addr, (long)status.shm_segsz));
}

/* Returns as much as shmdt() may unmap. It unmaps at least `first`. */
static RGC_NOINLINE struct rgc_range attached_segment(long addr, struct rgc_range *first)
{
	struct rgc_vma vma;
	int err = rgc_vma_find(NULL, (uintptr_t)addr, &vma);

	*first = NOTHING;
	if (err == -ENOENT)
		return NOTHING;
	/* If the segment's head has been unmapped or replaced, the kernel looks further on. */
	if (err || vma.backing != RGC_BACKING_SHARED || vma.range.start != (uintptr_t)addr)
		return pages_at(addr, -1);
	*first = vma.range;
	return rgc_range_hull(vma.range, segment_at((long)vma.inode, addr));
}

/* A fact, unless the range of segment_at() is only a bound. */
static enum rgc_change if_exact(struct rgc_range range, enum rgc_change fact)
{
	return range.end < UINTPTR_MAX - rgc_page_size() ? fact : RGC_CHANGE_MAYBE;
}

/*
 * Whatever was at these addresses has gone. If that bypassed the hooks, its event is still on its
 * way, and the regions that are made before it comes must know that it is not about them.
 */
static void mapped(struct hooked_call *hooked, struct rgc_range range, bool anonymous)
{
	rgc_fresh_note(range, anonymous);
	if (RGC_UNLIKELY(rgc_watchset_may_touch(range))) {
		struct rgc_span run;

		rgc_change_block_signals(&hooked->change);
		if (rgc_watchset_next_registered(range, &run) && !rgc_marks_overlap(range))
			rgc_gate_suspect_while_unread();
		rgc_change_report(&hooked->change, range, RGC_CHANGE_MAP);
	}
	rgc_change_tell_listeners(&hooked->change, REGCACHE_EVENT_MAP, range);
}

/* True, with gaps held off, if something in or beside the range is registered. */
static bool must_join(struct hooked_call *hooked, struct rgc_range range)
{
	if (range.start >= range.end)
		return false;
	rgc_watchset_await(range);
	if (!rgc_join_is_needed(range, 0))
		return false;
	rgc_change_hold_off_gaps(&hooked->change);
	return true;
}

static void join_around(struct hooked_call *hooked, struct rgc_range range)
{
	if (must_join(hooked, range))
		rgc_join_all(range);
}

/* Where the kernel chooses the address, only an arena that has been seen to grow is worth it. */
static void join_arena(struct hooked_call *hooked, struct rgc_range range)
{
	const long *arg = hooked->call->arg;

	if (arg[2] != (PROT_READ | PROT_WRITE) || arg[3] & MAP_STACK ||
	    !rgc_join_is_needed(range, RGC_SPAN_GROWS))
		return;
	rgc_change_hold_off_gaps(&hooked->change);
	rgc_join_neighbours(range);
	rgc_join_mapping(range);
}

static long on_mmap(struct hooked_call *hooked)
{
	const long *arg = hooked->call->arg;
	long len = arg[1], flags = arg[3], result;
	bool anonymous = (flags & (MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB)) == MAP_ANONYMOUS;
	struct rgc_range chosen = arg[0] ? pages_at(arg[0], len) : NOTHING;
	struct rgc_range range = flags & MAP_FIXED ? pages_at(arg[0], len) : NOTHING;
	bool joins = anonymous && must_join(hooked, chosen) && rgc_join_has_neighbour(chosen);

	if (joins)
		rgc_join_neighbours(chosen);
	rgc_change_announce(&hooked->change, range, RGC_CHANGE_UNMAP);
	result = perform(hooked);
	if (rgc_failed(result)) {
		rgc_change_report(&hooked->change, range, RGC_CHANGE_MAYBE);
		return result;
	}
	range = pages_of(result, len);
	if (flags & MAP_HUGETLB || (flags & (MAP_FIXED | MAP_ANONYMOUS)) == MAP_FIXED)
		range = widen_to_huge_pages(range);
	mapped(hooked, range, anonymous);
	if (joins && result == arg[0])
		rgc_join_mapping(range);
	else if (anonymous)
		join_arena(hooked, range);
	return result;
}

/* For a call that unmaps just this range if it gives that result. */
static long unmap(struct hooked_call *hooked, struct rgc_range range, long success)
{
	/* That saves the trip to the userfaultfd thread, which would have nothing new to report. */
	bool unregisters = rgc_uffd_worth_unregistering(range);
	long result;

	rgc_fresh_note(range, false);
	if (unregisters)
		rgc_change_unwatch(&hooked->change, range);
	else
		rgc_change_announce(&hooked->change, range, RGC_CHANGE_UNMAP);
	result = perform(hooked);
	rgc_change_report(&hooked->change, range,
			  result == success ? RGC_CHANGE_UNMAP : RGC_CHANGE_MAYBE);
	if (unregisters && result != success) {
		rgc_change_hold_off_gaps(&hooked->change);
		rgc_uffd_rewatch(range, 0);
	}
	return result;
}

/* Unregisters whatever is registered in a range that is marked. Returns the first such run. */
static struct rgc_range unwatch_all(struct hooked_call *hooked, struct rgc_range range)
{
	struct rgc_range first = NOTHING;
	struct rgc_span run;

	for (; rgc_watchset_next_registered(range, &run); range.start = run.range.end) {
		rgc_change_block_signals(&hooked->change);
		rgc_uffd_unwatch(run.range);
		first = first.end ? first : run.range;
	}
	return first;
}

/* What a move is about to replace. Where its source has a hole, the target's pages stay. */
struct replaced {
	size_t count;
	struct rgc_range runs[MAX_RUNS];
};

static RGC_NOINLINE void find_replaced(struct rgc_range old, uintptr_t to,
				       struct replaced *replaced)
{
	const uintptr_t shift = to - old.start;
	struct rgc_vma vma;

	while (replaced->count < MAX_RUNS && old.start < old.end &&
	       rgc_vma_find(NULL, old.start, &vma) == 0 && vma.range.start < old.end) {
		struct rgc_range run = rgc_range_common(vma.range, old);

		replaced->runs[replaced->count++] =
			rgc_range_of(run.start + shift, rgc_range_len(run));
		old.start = run.end;
	}
}

static void report_move(struct hooked_call *hooked, struct rgc_range old, struct rgc_range new,
			const struct replaced *replaced)
{
	bool in_place = new.start == old.start;

	rgc_change_report(&hooked->change, old, in_place ? RGC_CHANGE_MAYBE : RGC_CHANGE_UNMAP);
	if (replaced->count)
		rgc_change_report(&hooked->change, new, RGC_CHANGE_MAYBE);
	else
		mapped(hooked, in_place ? (struct rgc_range){ old.end, new.end } : new, false);
	for (size_t i = 0; i < replaced->count; i++)
		mapped(hooked, replaced->runs[i], false);
	rgc_fresh_note(new, false);
}

/*
 * The kernel moves several VMAs at once only if none is registered, and finds that out half-way. It
 * grows only one, which a miss on another thread may have split just now.
 */
static long remap(struct hooked_call *hooked, struct rgc_range old, bool *unwatched)
{
	const long *arg = hooked->call->arg;
	bool moves =
		arg[3] & MREMAP_FIXED && rgc_range_len(pages_of(0, arg[2])) == rgc_range_len(old);
	struct rgc_vma vma;
	long result = -EFAULT;

	if (!old.end || !rgc_uffd_is_running())
		return perform(hooked);
	if (moves)
		rgc_change_hold_off_gaps(&hooked->change);
	if (!moves || (!rgc_vma_at(NULL, old.start, &vma) && rgc_range_covers(vma.range, old)))
		result = perform(hooked);
	for (int tries = 0; result == -EFAULT && tries < REMAP_TRIES; tries++) {
		rgc_change_hold_off_gaps(&hooked->change);
		rgc_watchset_await(old);
		rgc_join_none(old);
		unwatch_all(hooked, old); /* for want of a descriptor, that may have found no VMA */
		*unwatched = true;
		result = perform(hooked);
	}
	return result;
}

/* A registration goes with its VMA, and stays behind too under MREMAP_DONTUNMAP: the set is told.
 */
static long on_mremap(struct hooked_call *hooked)
{
	const long *arg = hooked->call->arg;
	struct rgc_range old = pages_at(arg[0], arg[1]), new = pages_at(arg[0], arg[2]);
	struct rgc_range target = arg[3] & MREMAP_FIXED ? pages_at(arg[4], arg[2]) : NOTHING;
	struct rgc_hooked_change *change = &hooked->change;
	bool joins, unwatched = false;
	struct replaced replaced;
	long result;

	if (!(arg[3] & (MREMAP_FIXED | RGC_MREMAP_DONTUNMAP)) && new.end <= old.end)
		return unmap(hooked, (struct rgc_range){ rgc_max(old.start, new.end), old.end },
			     arg[0]);
	joins = must_join(hooked, old) || must_join(hooked, target) ||
		(!target.end && must_join(hooked, rgc_range_of(new.end - 1, 1)));
	if (joins) {
		rgc_join_all(old);
		rgc_join_neighbours(target.end ? target : new);
	}
	rgc_change_announce(change, old, RGC_CHANGE_UNMAP);
	rgc_change_announce(change, target, RGC_CHANGE_UNMAP);
	replaced.count = 0;
	if (target.end && rgc_watchset_may_touch(target) && rgc_has_hole(old))
		find_replaced(rgc_range_common(old, new), target.start, &replaced);
	result = remap(hooked, old, &unwatched);
	if (rgc_failed(result)) {
		rgc_change_report(change, old, RGC_CHANGE_MAYBE);
		rgc_change_report(change, target, RGC_CHANGE_MAYBE);
	} else {
		new = pages_of(result, arg[2]);
		report_move(hooked, old, new, &replaced);
		if (joins && !unwatched)
			rgc_join_all(new);
		if (joins && !unwatched && arg[3] & RGC_MREMAP_DONTUNMAP)
			rgc_join_all(old);
	}
	if (unwatched) {
		join_around(hooked, old);
		join_around(hooked, target.end || rgc_failed(result) ? target : new);
	}
	return result;
}

static long on_brk(struct hooked_call *hooked)
{
	long asked = hooked->call->arg[0], result;
	uintptr_t wanted = rgc_round_up((uintptr_t)asked, rgc_page_size());
	uintptr_t top = wanted ? rgc_heap_top() : 0;
	struct rgc_range last = { rgc_min(wanted, top) - 1, rgc_min(wanted, top) };

	if (wanted == top)
		return perform(hooked);
	if (rgc_watchset_may_touch(last)) {
		rgc_watchset_await(last);
		rgc_change_block_signals(&hooked->change);
		rgc_uffd_release_heap_top(last.end);
	}
	if (wanted < top)
		return unmap(hooked, (struct rgc_range){ wanted, top }, asked);
	result = perform(hooked);
	if (result == asked)
		mapped(hooked, (struct rgc_range){ top, wanted }, false);
	return result;
}

/*
 * In a registered VMA the kernel collapses only what is fully populated. Linux 6.1 write-protects
 * what is unregistered, and then wants a page that is writable.
 */
static long on_collapse(struct hooked_call *hooked, struct rgc_range range)
{
	struct rgc_range unwatched;
	struct rgc_span run;
	long result;

	/* It passes over a huge page that a gap's border crosses. */
	if (rgc_gaps_may_exist())
		join_around(hooked, range);
	result = perform(hooked);
	if (result != -EBUSY && result != -EINVAL)
		return result;
	rgc_gaps_await();
	rgc_watchset_await(range);
	if (!rgc_watchset_next_registered(range, &run))
		return result;
	rgc_change_announce(&hooked->change, range, RGC_CHANGE_MAYBE);
	rgc_change_hold_off_gaps(&hooked->change);
	unwatched = unwatch_all(hooked, range);
	result = perform(hooked);
	if (result == -EINVAL && rgc_write_to_huge_pages(unwatched))
		result = perform(hooked);
	if (unwatched.end)
		rgc_uffd_rewatch(unwatched, 0);
	return result;
}

static long on_madvise(struct hooked_call *hooked)
{
	const long *arg = hooked->call->arg;
	struct rgc_range range = pages_at(arg[0], arg[1]);
	enum rgc_change effect = effect_of(arg[2]);
	struct rgc_span run;
	long result;

	if ((int)arg[2] == RGC_MADV_COLLAPSE)
		return on_collapse(hooked, range);
	if (!effect)
		return perform(hooked);
	if (effect == RGC_CHANGE_DISCARD && rgc_watchset_next_registered(range, &run)) {
		rgc_change_block_signals(&hooked->change);
		rgc_gaps_note_discard(run.range.start);
	}
	rgc_change_announce(&hooked->change, range, RGC_CHANGE_DISCARD);
	result = perform(hooked);
	/* ENOMEM: the range has a hole, and the advice was taken for the rest. */
	rgc_change_report(&hooked->change, range,
			  !result || result == -ENOMEM ? effect : RGC_CHANGE_MAYBE_DISCARD);
	return result;
}

/* Only a process's own memory can be given such advice. */
static long on_process_madvise(struct hooked_call *hooked)
{
	enum rgc_change effect = effect_of(hooked->call->arg[3]);
	struct rgc_range hull;
	long result;

	if (!effect)
		return perform(hooked);
	hull = walk_vectors(hooked, 0, effect);
	rgc_change_announce(&hooked->change, hull, RGC_CHANGE_DISCARD);
	result = perform(hooked);
	rgc_change_report(&hooked->change, hull, RGC_CHANGE_MAYBE_DISCARD);
	if (result > 0)
		walk_vectors(hooked, (size_t)result, effect);
	return result;
}

static long on_shmat(struct hooked_call *hooked)
{
	const long *arg = hooked->call->arg;
	struct rgc_range range = arg[2] & SHM_REMAP ? segment_at(arg[0], arg[1]) : NOTHING;
	long result;

	rgc_change_announce(&hooked->change, range, RGC_CHANGE_MAYBE);
	result = perform(hooked);
	rgc_change_report(&hooked->change, range, RGC_CHANGE_MAYBE);
	if (!rgc_failed(result)) {
		range = segment_at(arg[0], result);
		rgc_fresh_note(range, false);
		rgc_change_report(&hooked->change, range, if_exact(range, RGC_CHANGE_MAP));
		rgc_change_tell_listeners(&hooked->change, REGCACHE_EVENT_MAP, range);
	}
	return result;
}

/* For a call that sends no event: it may touch `bound`, and if it succeeds it changes `sure`. */
static long change_silently(struct hooked_call *hooked, struct rgc_range bound,
			    struct rgc_range sure, enum rgc_change fact)
{
	long result;

	rgc_change_announce(&hooked->change, bound, RGC_CHANGE_MAYBE);
	result = perform(hooked);
	rgc_change_report(&hooked->change, bound, RGC_CHANGE_MAYBE);
	if (!result)
		rgc_change_report(&hooked->change, sure, fact);
	return result;
}

/* Any change of protection makes private pages read-only until their next write. */
static long on_mprotect(struct hooked_call *hooked)
{
	const long *arg = hooked->call->arg;
	struct rgc_range range = pages_at(arg[0], arg[1]);

	join_around(hooked, range);
	if (!rgc_has_quirk(REGCACHE_QUIRK_MPROTECT))
		return perform(hooked);
	if (arg[2] & PROT_GROWSDOWN) /* from the start of the stack */
		range.start = 0;
	return change_silently(hooked, range, NOTHING, RGC_CHANGE_MAYBE);
}

static long dispatch(struct hooked_call *hooked)
{
	const long *arg = hooked->call->arg;
	struct rgc_range bound, sure;

	switch ((int)hooked->call->nr) {
	case SYS_mmap:
		return on_mmap(hooked);
	case SYS_munmap:
		return unmap(hooked, pages_at(arg[0], arg[1]), 0);
	case SYS_mremap:
		return on_mremap(hooked);
	case SYS_brk:
		return on_brk(hooked);
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return on_mprotect(hooked);
	case SYS_madvise:
		return on_madvise(hooked);
	case RGC_SYS_PROCESS_MADVISE:
		return on_process_madvise(hooked);
	case SYS_shmat:
		return on_shmat(hooked);
	case SYS_shmdt:
		bound = attached_segment(arg[0], &sure);
		return change_silently(hooked, bound, sure, RGC_CHANGE_UNMAP);
	case SYS_remap_file_pages: /* which rounds its length down */
		return change_silently(
			hooked, pages_of(arg[0], arg[1]),
			pages_of(arg[0] & -(long)rgc_page_size(), arg[1] & -(long)rgc_page_size()),
			RGC_CHANGE_DISCARD);
	default:
		return perform(hooked);
	}
}

static RGC_NOINLINE bool note_selftest_call(struct rgc_selftest_record *record,
					    const struct rgc_call *call)
{
	/* The upper half of a register that holds an int may be anything. */
	if ((int)call->nr != record->nr || (int)call->arg[0] != (int)record->first_arg)
		return false;
	record->seen = true;
	if (record->escape)
		_longjmp(*record->escape, 1);
	return record->refuse;
}

long rgc_intercept(const struct rgc_call *call, const struct rgc_call_handler *self)
{
	struct hooked_call hooked;
	long result;

	if (RGC_UNLIKELY(rgc_thread.selftest) && note_selftest_call(rgc_thread.selftest, call))
		return -EINVAL;
	hooked.call = call;
	hooked.self = self;
	rgc_change_init(&hooked.change);
	result = dispatch(&hooked);
	rgc_change_finish(&hooked.change);
	return result;
}
