/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/budget.h"

#include <string.h>

#include "monitor/track/watchset.h"
#include "os/limits.h"
#include "os/vma.h"

#define OUR_FRACTION 8	    /* of vm.max_map_count */
#define HOST_RESERVE 16	    /* the last sixteenth is the host's in any case */
#define FIRST_CREDIT 256    /* so that a small program never pays for a census */
#define LEAST_ROOM 64	    /* below it a census would buy too few registrations */
#define RETRY_NS 2000000000 /* a census takes tens of milliseconds when VMAs are short */

#define RECEIPT_BITS 8

struct census {
	struct rgc_vma previous;
	size_t total, caused;
};

static size_t credit = FIRST_CREDIT;
static uint64_t refused_at, erasures_then;
/* Some of the ranges that have been paid for since the last census, by a hash of their start. */
static struct rgc_range receipts[1 << RECEIPT_BITS];

static bool is_registered(uintptr_t addr)
{
	struct rgc_span span;

	return rgc_watchset_peek(addr, &span) == RGC_PEEK_FOUND && span.range.start <= addr &&
	       (span.flags & RGC_SPAN_UFFD || !(span.flags & RGC_SPAN_KNOWN));
}

/* Any border of a registered VMA that the kernel might otherwise have merged away is ours. */
static bool count_vma(void *arg, const struct rgc_vma *vma)
{
	struct census *census = arg;
	const struct rgc_vma *previous = &census->previous;

	census->total++;
	if (previous->range.end == vma->range.start && previous->prot == vma->prot &&
	    previous->backing == vma->backing && previous->inode == vma->inode &&
	    (is_registered(vma->range.start) || is_registered(vma->range.start - 1)))
		census->caused++;
	census->previous = *vma;
	return false;
}

static size_t room_left(void)
{
	size_t limit = rgc_max_vmas();
	size_t ours = limit / OUR_FRACTION, all = limit - limit / HOST_RESERVE;
	struct census census = { 0 };

	if (rgc_vma_walk(count_vma, &census) || census.caused > ours || census.total > all)
		return 0;
	return rgc_min(ours - census.caused, all - census.total);
}

bool rgc_budget_allows_a_vma(struct rgc_range range)
{
	struct rgc_range *receipt =
		&receipts[range.start * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECEIPT_BITS)];
	size_t room;

	/* An unmapped range has no borders left, so buffers that come and go need no census. */
	if (receipt->end && !rgc_watchset_may_touch(*receipt))
		credit++;
	if (!credit) {
		if (refused_at && rgc_now_ns() - refused_at < RETRY_NS &&
		    rgc_watchset_erasures() - erasures_then < LEAST_ROOM)
			return false;
		room = room_left();
		refused_at = room < LEAST_ROOM ? rgc_now_ns() : 0;
		erasures_then = rgc_watchset_erasures();
		if (refused_at)
			return false;
		credit = room / 2; /* each has two borders */
		memset(receipts, 0, sizeof(receipts));
	}
	*receipt = range;
	credit--;
	return true;
}
