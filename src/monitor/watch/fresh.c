/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/fresh.h"

#define MAPPINGS 16

/* A mapping is one word, so that it is never torn: its first page, its pages, and USED. */
#define USED UINT64_C(1)
#define PAGE_SHIFT 12
#define START_SHIFT 19
#define MOST_PAGES ((UINT64_C(1) << (START_SHIFT - 1)) - 1)

/* Needs no lock: a lost mapping is only not known. A forked child inherits it. */
static struct fresh_state {
	_Atomic uint64_t mappings[MAPPINGS];
	uint32_t next;
} fresh;

static struct rgc_range range_of(uint64_t mapping)
{
	uintptr_t start = mapping >> START_SHIFT << PAGE_SHIFT;

	return (struct rgc_range){ start, start + ((mapping >> 1 & MOST_PAGES) << PAGE_SHIFT) };
}

/* The stores pair with nothing of ours: the caller has the address only after them. */
void rgc_fresh_note(struct rgc_range range, bool anonymous)
{
	uint64_t pages = rgc_range_len(range) >> PAGE_SHIFT;
	uint32_t place = MAPPINGS;

	for (uint32_t i = 0; i < MAPPINGS; i++)
		if (rgc_range_overlaps(range_of(fresh.mappings[i]), range)) {
			atomic_store_explicit(&fresh.mappings[i], 0, memory_order_relaxed);
			place = i;
		}
	if (!anonymous || pages > MOST_PAGES)
		return;
	if (place == MAPPINGS) {
		place = RGC_READ_ONCE(&fresh.next);
		RGC_WRITE_ONCE(&fresh.next, (place + 1) % MAPPINGS);
	}
	atomic_store_explicit(&fresh.mappings[place],
			      range.start >> PAGE_SHIFT << START_SHIFT | pages << 1,
			      memory_order_relaxed);
}

static _Atomic uint64_t *find(struct rgc_range range)
{
	for (uint32_t i = 0; i < MAPPINGS; i++)
		if (rgc_range_covers(range_of(fresh.mappings[i]), range))
			return &fresh.mappings[i];
	return NULL;
}

bool rgc_fresh_has(uintptr_t addr)
{
	return find(rgc_range_of(addr, 1));
}

enum rgc_use rgc_fresh_use(struct rgc_range range)
{
	_Atomic uint64_t *mapping = find(range);

	if (!mapping)
		return RGC_USE_UNKNOWN;
	return atomic_fetch_or(mapping, USED) & USED ? RGC_USE_LATER : RGC_USE_FIRST;
}
