/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/patch/intercept.h"

#include <regcache/monitor.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "monitor/track/report.h"
#include "monitor/uffd/uffd.h"
#include "monitor/watch/guess.h"
#include "os/memory.h"
#include "os/vma.h"
#include "runtime/thread.h"

#define NOTHING ((struct rgc_range){ 0, 0 })
#define MAX_VECTORS 1024

/* What a call is about to do. Each range stays marked until the call has returned. */
struct plan {
	uint32_t marks[2];
	size_t count;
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

static void announce(struct plan *plan, struct rgc_range range, enum rgc_change change)
{
	if (range.start >= range.end)
		return;
	plan->marks[plan->count++] = rgc_report_begin(range, change);
	rgc_report_to_listeners(REGCACHE_EVENT_UNMAP, range);
}

/* Saves the trip to the userfaultfd thread, which would have nothing new to report. */
static void announce_and_unregister(struct plan *plan, struct rgc_range range)
{
	bool registered = rgc_uffd_worth_unregistering(range);

	announce(plan, range, RGC_CHANGE_UNMAP);
	if (registered)
		rgc_uffd_unregister(range);
}

/*
 * Whatever was at these addresses has gone. If that bypassed the hooks, its event may still be on
 * its way while the caller starts to use the new mapping.
 */
static void mapped(struct rgc_range range, bool plain)
{
	rgc_guess_note_mapping(range, plain);
	rgc_report(range, RGC_CHANGE_UNMAP);
	rgc_report_to_listeners(REGCACHE_EVENT_MAP, range);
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

/* Lists the harmless advice, so that any that a later kernel adds counts as a change. */
static bool advice_drops_pages(long advice)
{
	switch ((int)advice) {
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
		return false;
	default:
		return true;
	}
}

/* The kernel does the reading, since a bad pointer must give the caller EFAULT and no signal. */
static RGC_NOINLINE struct rgc_range hull_of_vectors(uintptr_t vectors, size_t count)
{
	struct rgc_range hull = { UINTPTR_MAX, 0 };
	long self = RGC_SYSCALL(SYS_gettid, 0);
	struct iovec batch[16] = { 0 };

	for (size_t done = 0; done < count && count <= MAX_VECTORS; done += RGC_COUNT(batch)) {
		size_t n = rgc_min(count - done, RGC_COUNT(batch));
		struct iovec to = { batch, n * sizeof(*batch) };
		struct iovec from = { (void *)(vectors + done * sizeof(*batch)), to.iov_len };

		if (RGC_SYSCALL(SYS_process_vm_readv, self, &to, 1, &from, 1) != (long)to.iov_len)
			return RGC_EVERYTHING;
		for (size_t i = 0; i < n; i++)
			if (batch[i].iov_len)
				hull = rgc_range_hull(hull, pages_of((long)batch[i].iov_base,
								     (long)batch[i].iov_len));
	}
	return hull;
}

/* A hugetlb mapping is longer than was asked for, unless that was a whole number of its pages. */
static RGC_NOINLINE struct rgc_range widen_to_huge_pages(struct rgc_range range)
{
	struct rgc_vma vma;

	if (!(range.start & (RGC_HUGE_PAGE - 1)) && !rgc_vma_find(NULL, range.start, &vma))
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

static RGC_NOINLINE struct rgc_range attached_segment(long addr)
{
	struct rgc_vma vma;
	int err = rgc_vma_find(NULL, (uintptr_t)addr, &vma);

	if (err == -ENOENT)
		return NOTHING;
	/* If the segment's head has been unmapped or replaced, the kernel looks further on. */
	if (err || vma.backing != RGC_BACKING_SHARED || vma.range.start != (uintptr_t)addr)
		return pages_at(addr, -1);
	return rgc_range_hull(vma.range, segment_at((long)vma.inode, addr));
}

static long on_mmap(struct plan *plan, const struct rgc_call *call,
		    const struct rgc_call_handler *self)
{
	long len = call->arg[1], flags = call->arg[3], result;
	bool anonymous = (flags & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_ANONYMOUS;
	struct rgc_range range;

	if (flags & MAP_FIXED)
		announce(plan, pages_at(call->arg[0], len), RGC_CHANGE_UNMAP);
	result = rgc_perform(call, self);
	if (rgc_failed(result))
		return result;
	range = pages_of(result, len);
	if (flags & MAP_HUGETLB || (flags & (MAP_FIXED | MAP_ANONYMOUS)) == MAP_FIXED)
		range = widen_to_huge_pages(range);
	mapped(range, anonymous && call->arg[2] != PROT_NONE && !(flags & MAP_HUGETLB));
	if (anonymous && result == call->arg[0])
		rgc_uffd_extend_over(range);
	return result;
}

static long on_mremap(struct plan *plan, const struct rgc_call *call,
		      const struct rgc_call_handler *self)
{
	long addr = call->arg[0], flags = call->arg[3], result;
	struct rgc_range old = pages_at(addr, call->arg[1]), new = pages_at(addr, call->arg[2]);
	bool shrinks = !(flags & (MREMAP_FIXED | RGC_MREMAP_DONTUNMAP)) && new.end <= old.end;

	if (shrinks)
		old.start = rgc_max(old.start, new.end);
	announce_and_unregister(plan, old);
	if (flags & MREMAP_FIXED)
		announce(plan, pages_at(call->arg[4], call->arg[2]), RGC_CHANGE_UNMAP);
	result = rgc_perform(call, self);
	if (!rgc_failed(result) && !shrinks)
		mapped(pages_of(result, call->arg[2]), true);
	return result;
}

static long on_brk(struct plan *plan, const struct rgc_call *call,
		   const struct rgc_call_handler *self)
{
	uintptr_t wanted = rgc_round_up((uintptr_t)call->arg[0], rgc_page_size()), top;
	long result;

	if (!wanted)
		return rgc_perform(call, self);
	top = rgc_heap_top();
	if (wanted != top)
		rgc_uffd_release_heap_top(rgc_min(wanted, top));
	if (wanted < top)
		announce_and_unregister(plan, (struct rgc_range){ wanted, top });
	result = rgc_perform(call, self);
	if (wanted > top && result == call->arg[0])
		mapped((struct rgc_range){ top, wanted }, false);
	return result;
}

static long on_shmat(struct plan *plan, const struct rgc_call *call,
		     const struct rgc_call_handler *self)
{
	long result;

	if (call->arg[2] & SHM_REMAP)
		announce(plan, segment_at(call->arg[0], call->arg[1]), RGC_CHANGE_MAYBE);
	result = rgc_perform(call, self);
	if (!rgc_failed(result)) {
		struct rgc_range range = segment_at(call->arg[0], result);

		rgc_report(range, RGC_CHANGE_MAYBE);
		rgc_report_to_listeners(REGCACHE_EVENT_MAP, range);
	}
	return result;
}

static long dispatch(struct plan *plan, const struct rgc_call *call,
		     const struct rgc_call_handler *self)
{
	const long *arg = call->arg;

	switch ((int)call->nr) {
	case SYS_mmap:
		return on_mmap(plan, call, self);
	case SYS_mremap:
		return on_mremap(plan, call, self);
	case SYS_brk:
		return on_brk(plan, call, self);
	case SYS_shmat:
		return on_shmat(plan, call, self);
	case SYS_munmap:
		announce_and_unregister(plan, pages_at(arg[0], arg[1]));
		break;
	case SYS_madvise:
		if (advice_drops_pages(arg[2]))
			announce(plan, pages_at(arg[0], arg[1]), RGC_CHANGE_DISCARD);
		break;
	case RGC_SYS_PROCESS_MADVISE:
		/* Only a process's own memory can be given such advice. */
		if (advice_drops_pages(arg[3]))
			announce(plan, hull_of_vectors((uintptr_t)arg[1], (size_t)arg[2]),
				 RGC_CHANGE_DISCARD);
		break;
	/* These may fail, or do less than the range: what is uncacheable must stay so. */
	case SYS_shmdt:
		announce(plan, attached_segment(arg[0]), RGC_CHANGE_MAYBE);
		break;
	case SYS_remap_file_pages:
		announce(plan, pages_of(arg[0], arg[1]), RGC_CHANGE_MAYBE);
		break;
	default:
		break;
	}
	return rgc_perform(call, self);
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
	struct plan plan = { .count = 0 };
	long result;

	if (RGC_UNLIKELY(rgc_thread.selftest) && note_selftest_call(rgc_thread.selftest, call))
		return -EINVAL;
	result = dispatch(&plan, call, self);
	while (plan.count)
		rgc_mark_clear(plan.marks[--plan.count]);
	return result;
}
