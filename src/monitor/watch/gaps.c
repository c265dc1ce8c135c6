/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/gaps.h"

#include <sys/mman.h>

#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/uffd.h"
#include "monitor/watch/budget.h"
#include "monitor/watch/join.h"
#include "os/measure.h"
#include "os/memory.h"
#include "runtime/thread.h"

/* A gap is opened by so many discards, which are counted by a hash of its start. */
#define DISCARDS 8
#define COUNT_BITS 10

/* Unregistering walks the page tables and holds up every other thread's faults, so it is cut up. */
#define BLOCK ((size_t)32 << 20)
/* Misses may close gaps as fast as they open. The pause after each is this many times the work. */
#define TIME_SHARE 8

/* The thread that is awaited may have been stopped, or be the one that waits. */
#define PATIENCE_NS UINT64_C(200000000)

/* Guarded by the watch set's lock, but for the atomics. A forked child inherits it. */
static struct gaps_state {
	uint8_t discards[1 << COUNT_BITS];
	uint64_t next_ns;
	atomic_bool any; /* some may have been opened since all were last closed */
	/* To open or close gaps, raise `busy` and then look. A holder does the reverse. */
	_Atomic uint32_t busy, holds;
} gaps;

/* No cache knows of the watches that the host has asked for itself. */
static bool narrow(uintptr_t addr, struct rgc_range *gap)
{
	return !rgc_system_subscribers.has_own_watches &&
	       rgc_subscribers_narrow(&rgc_system_subscribers.caches, addr, gap);
}

/* A page table, once it is there, takes only small pages. */
static bool write_may_add_a_huge_page(const struct rgc_vma *vma, uintptr_t addr)
{
	const struct rgc_range huge = rgc_range_of(addr & ~(RGC_HUGE_PAGE - 1), RGC_HUGE_PAGE);

	return rgc_range_covers(vma->range, huge) && !rgc_first_resident(huge.start);
}

/*
 * The parts of a VMA can be joined again only if it had been written before it was split. The page
 * at `addr` is about to be discarded, so it is the one that we write.
 */
static bool can_split(uintptr_t addr, struct rgc_vma *vma)
{
	return !rgc_vma_at(NULL, addr, vma) && !vma->inode && !vma->is_stack &&
	       vma->backing != RGC_BACKING_SHARED && !write_may_add_a_huge_page(vma, addr) &&
	       rgc_budget_allows_a_gap() &&
	       !RGC_SYSCALL(SYS_madvise, addr, rgc_page_size(), RGC_MADV_POPULATE_WRITE);
}

/* A miss that began before the mark is known to its cache, and none that begins later is kept. */
static void open_gap(uintptr_t addr, struct rgc_range gap)
{
	struct rgc_vma vma;
	uint32_t mark;

	/* Once the userfaultfd has stopped, the budget must open no descriptor. */
	if (gaps.holds || !rgc_uffd_is_running() || !can_split(addr, &vma))
		return;
	gaps.any = true;
	gap = rgc_range_common(gap, vma.range);
	mark = rgc_mark_set(gap, RGC_CHANGE_UNWATCH);
	if (narrow(addr, &gap)) {
		rgc_uffd_unwatch(gap);
		rgc_watchset_post(gap, RGC_CHANGE_UNMAP); /* so that no hook need report it */
	}
	rgc_mark_clear(mark);
}

static bool is_due(struct rgc_range gap)
{
	uint8_t *count = &gaps.discards[gap.start * RGC_HASH_MULTIPLIER >> (64 - COUNT_BITS)];

	if (*count < DISCARDS)
		++*count;
	if (*count < DISCARDS || rgc_now_ns() < gaps.next_ns)
		return false;
	*count = 0;
	return true;
}

void rgc_gaps_note_discard(uintptr_t addr)
{
	struct rgc_range gap = rgc_range_of(addr & ~(BLOCK - 1), BLOCK);
	bool due;

	/* A single page is not worth two VMAs. */
	if (!rgc_uffd_is_running() || !narrow(addr, &gap) ||
	    rgc_range_len(gap) == rgc_page_size() || !rgc_watchset_trylock())
		return;
	due = is_due(gap);
	if (due) {
		uint64_t start = rgc_now_ns();

		gaps.busy++;
		open_gap(addr, gap);
		gaps.next_ns = start + TIME_SHARE * (rgc_now_ns() - start);
	}
	rgc_watchset_unlock();
	if (due)
		gaps.busy--;
}

void rgc_gaps_await(void)
{
	uint64_t start = gaps.busy && rgc_uffd_is_running() ? rgc_now_ns() : 0;

	while (start && gaps.busy && rgc_now_ns() - start < PATIENCE_NS)
		rgc_nap(RGC_NAP_NS);
}

void rgc_gaps_hold_off(void)
{
	gaps.holds++;
	rgc_gaps_await();
}

void rgc_gaps_allow(void)
{
	gaps.holds--;
}

bool rgc_gaps_may_exist(void)
{
	return gaps.any && rgc_uffd_is_running();
}

void rgc_gaps_close_all(void)
{
	gaps.busy++;
	if (rgc_join_everywhere())
		gaps.any = false;
	gaps.busy--;
}

/* In the child the parts of a VMA could never be joined, and mremap() would refuse them. */
static void before_fork(void)
{
	uint64_t signals;

	rgc_gaps_hold_off();
	if (!rgc_gaps_may_exist())
		return;
	signals = rgc_signals_block();
	rgc_gaps_close_all();
	rgc_signals_restore(signals);
}

static void in_child(void)
{
	gaps.holds = gaps.busy = 0;
}

void rgc_gaps_install_fork_handlers(void)
{
	pthread_atfork(before_fork, rgc_gaps_allow, in_child);
}
