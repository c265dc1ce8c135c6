/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/budget.h"

#include <fcntl.h>
#include <string.h>

#include "monitor/track/gate.h"
#include "monitor/track/watchset.h"
#include "os/assert.h"
#include "os/limits.h"

#define OUR_FRACTION 8	   /* of vm.max_map_count */
#define HOST_RESERVE 16	   /* the last sixteenth is the host's in any case */
#define FIRST_CREDIT 256   /* so that a small program never has its VMAs counted */
#define LEAST_ROOM 64	   /* below it a count would buy too few registrations */
#define RETRY_NS 500000000 /* a count takes tens of milliseconds when VMAs are short */

/* A miss reads so many lines of the list, from when half of the credit is used. */
#define SLICE 512

/* Gaps are only a saving. This keeps them to half of our usual share. */
#define MOST_SPANS_WITH_GAPS 2048

#define CHARGED_BITS 8

struct vma_count {
	struct rgc_vma_reader reader;
	struct rgc_vma previous;
	size_t total, caused;
	size_t charges; /* since it began, which it may miss */
};

/* Guarded by the watch set's lock. A forked child inherits it, as it does the VMAs. */
static struct budget_state {
	size_t credit, granted;
	struct rgc_fd list; /* open while a count is under way */
	struct vma_count count;
	_Atomic uint64_t refused_at; /* read without the lock too */
	uint64_t erasures_then;
	/* Some of the ranges paid for since the last count, by a hash of their start. */
	struct rgc_range charged[1 << CHARGED_BITS];
} budget = { .credit = FIRST_CREDIT, .granted = FIRST_CREDIT };

static bool is_registered(uintptr_t addr)
{
	struct rgc_span span;

	return rgc_watchset_find(addr, &span) == RGC_FIND_FOUND && span.range.start <= addr &&
	       (span.flags & RGC_SPAN_UFFD || !(span.flags & RGC_SPAN_KNOWN));
}

/* Any border of a registered VMA that the kernel might otherwise have merged away is ours. */
static bool count_vma(void *arg, const struct rgc_vma *vma)
{
	struct vma_count *count = arg;
	const struct rgc_vma *previous = &count->previous;

	count->total++;
	if (previous->range.end == vma->range.start && previous->prot == vma->prot &&
	    previous->backing == vma->backing && previous->inode == vma->inode &&
	    (is_registered(vma->range.start) || is_registered(vma->range.start - 1)))
		count->caused++;
	count->previous = *vma;
	return false;
}

static size_t room_left(const struct vma_count *count)
{
	size_t limit = rgc_max_vmas(), unseen = 2 * count->charges;
	size_t ours = limit / OUR_FRACTION, all = limit - limit / HOST_RESERVE;

	if (count->caused + unseen > ours || count->total + unseen > all)
		return 0;
	return rgc_min(ours - count->caused, all - count->total) - unseen;
}

/* The host may have opened the same file under our number, but hardly for appending. */
static bool list_is_open(void)
{
	if (!rgc_fd_is_ours(&budget.list) ||
	    !(RGC_SYSCALL(SYS_fcntl, budget.list.number, F_GETFL) & O_APPEND))
		budget.list.number = 0;
	return budget.list.number;
}

void rgc_budget_release(void)
{
	if (list_is_open())
		rgc_fd_close(&budget.list);
}

static void end_count(void)
{
	struct vma_count *count = &budget.count;
	int err = 0;
	size_t room;

	rgc_budget_release();
	/* As it is once the main thread has exited. */
	if (!count->total || count->reader.err) {
		*count = (struct vma_count){ 0 };
		err = rgc_vma_walk(count_vma, count);
	}
	room = err ? 0 : room_left(count);
	budget.refused_at = room < LEAST_ROOM ? rgc_now_ns() : 0;
	budget.erasures_then = rgc_watchset_erasures();
	budget.credit = budget.granted =
		budget.refused_at ? 0 : room / 2; /* each has two borders */
	memset(budget.charged, 0, sizeof(budget.charged));
}

/* Counts more VMAs, unless all were counted just now and few have gone. True if there are more. */
static bool count_some(void)
{
	struct vma_count *count = &budget.count;
	struct rgc_vma vma = { 0 };

	if (!list_is_open()) {
		if (budget.refused_at && rgc_now_ns() - budget.refused_at < RETRY_NS &&
		    rgc_watchset_erasures() - budget.erasures_then < LEAST_ROOM)
			return false;
		rgc_fd_adopt(&budget.list, RGC_SYSCALL(SYS_openat, AT_FDCWD, RGC_MAPS,
						       O_RDONLY | O_APPEND | O_CLOEXEC));
		*count = (struct vma_count){ .reader.fd =
						     budget.list.number ? budget.list.number : -1 };
	}
	for (int i = 0; i < SLICE; i++) {
		if (!rgc_vma_read(&count->reader, &vma)) {
			end_count();
			return false;
		}
		count_vma(count, &vma);
	}
	return true;
}

static bool charge(void)
{
	RGC_ASSERT(rgc_watchset_is_locked());
	if (budget.credit <= budget.granted / 2)
		count_some();
	if (!budget.credit)
		return false;
	budget.credit--;
	budget.count.charges++;
	return true;
}

bool rgc_budget_allows_a_vma(struct rgc_range range)
{
	struct rgc_range *slot =
		&budget.charged[range.start * RGC_HASH_MULTIPLIER >> (64 - CHARGED_BITS)];

	if (rgc_watchset_has(range, RGC_SPAN_UFFD, RGC_SPAN_UFFD))
		return true;
	/* An unmapped range has no borders left, so buffers that come and go need no count. */
	if ((!slot->end || rgc_watchset_may_touch(*slot)) && !charge())
		return false;
	*slot = range;
	return true;
}

bool rgc_budget_allows_a_gap(void)
{
	return rgc_watchset_size() < MOST_SPANS_WITH_GAPS && charge();
}

static bool bars_merging(const struct rgc_vma *vma, uintptr_t addr)
{
	struct rgc_vma other;

	return rgc_vma_find(NULL, addr, &other) == 0 && other.range.start <= addr &&
	       (other.prot != vma->prot || other.backing != vma->backing);
}

bool rgc_budget_exempts(const struct rgc_vma *vma)
{
	struct rgc_vma listed = *vma;

	if (vma->backing != RGC_BACKING_ANONYMOUS || vma->is_stack)
		return true;
	/* The list is not worth reading while a count may yet find room. */
	if (vma->measured && (!budget.refused_at || rgc_vma_find(NULL, vma->range.start, &listed)))
		return false;
	return bars_merging(&listed, listed.range.start - 1) &&
	       bars_merging(&listed, listed.range.end);
}

bool rgc_budget_is_spent(void)
{
	for (bool more = budget.refused_at; more;) {
		rgc_watchset_lock();
		more = budget.refused_at && !rgc_suspended && count_some();
		rgc_watchset_unlock();
	}
	return budget.refused_at;
}
