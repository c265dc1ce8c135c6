/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/marks.h"

#include <errno.h>

#include "runtime/fork.h"

#define WORDS (RGC_MARKS / 64)

struct slot {
	_Atomic uintptr_t end; /* 0 until the rest is filled in */
	uintptr_t start;
	uint32_t change, generation;
};

/* Lock-free. Fork wipes it. */
static struct marks_state {
	_Atomic uint32_t last_word; /* no later one has ever been used */
	_Atomic int32_t unplaced;   /* marks without a slot, which stand for everything */
	_Atomic uint64_t taken[WORDS];
	struct slot slots[RGC_MARKS];
} * _Atomic marks;

int rgc_marks_init(void)
{
	return RGC_WIPED_ONCE(marks) ? 0 : -ENOMEM;
}

static uint32_t take_slot(void)
{
	for (uint32_t word = 0; word < WORDS; word++) {
		uint64_t taken = marks->taken[word];
		uint32_t previous = word - 1;

		if (word > marks->last_word)
			atomic_compare_exchange_strong(&marks->last_word, &previous, word);
		while (~taken) {
			uint32_t bit = (uint32_t)__builtin_ctzll(~taken);

			if (atomic_compare_exchange_weak(&marks->taken[word], &taken,
							 taken | UINT64_C(1) << bit))
				return word * 64 + bit;
		}
	}
	marks->unplaced++;
	return RGC_MARKS;
}

uint32_t rgc_mark_set(struct rgc_range range, enum rgc_change change)
{
	uint32_t number = take_slot();

	if (number < RGC_MARKS) {
		struct slot *slot = &marks->slots[number];

		RGC_WRITE_ONCE(&slot->start, range.start);
		RGC_WRITE_ONCE(&slot->change, (uint32_t)change);
		RGC_WRITE_ONCE(&slot->generation, RGC_READ_ONCE(&slot->generation) + 1);
		slot->end = range.end;
	}
	return number;
}

void rgc_mark_clear(uint32_t slot)
{
	if (slot == RGC_MARKS) {
		marks->unplaced--;
		return;
	}
	/* Pairs with the load in rgc_marks_next(). */
	atomic_store_explicit(&marks->slots[slot].end, 0, memory_order_release);
	marks->taken[slot / 64] &= ~(UINT64_C(1) << slot % 64);
}

/* A slot that changes hands meanwhile may be misread: neither mark was set for all of this call. */
bool rgc_marks_next(uint32_t from, struct rgc_mark *mark)
{
	for (uint32_t word = from / 64; word <= marks->last_word; word++) {
		uint64_t taken = marks->taken[word];

		if (word == from / 64)
			taken &= UINT64_MAX << from % 64;
		for (; taken; taken &= taken - 1) {
			uint32_t number = word * 64 + (uint32_t)__builtin_ctzll(taken);
			struct slot *slot = &marks->slots[number];

			mark->range.end = slot->end;
			mark->range.start = RGC_READ_ONCE(&slot->start);
			mark->change = RGC_READ_ONCE(&slot->change);
			mark->generation = RGC_READ_ONCE(&slot->generation);
			mark->slot = number;
			if (mark->range.start < mark->range.end)
				return true;
		}
	}
	if (from > RGC_MARKS || marks->unplaced <= 0)
		return false;
	*mark = (struct rgc_mark){ RGC_EVERYTHING, RGC_CHANGE_MAYBE, RGC_MARKS, 0 };
	return true;
}

static RGC_NOINLINE bool any_overlaps(struct rgc_range range)
{
	struct rgc_mark mark;

	for (uint32_t from = 0; rgc_marks_next(from, &mark); from = mark.slot + 1)
		if (rgc_range_overlaps(mark.range, range))
			return true;
	return false;
}

bool rgc_marks_overlap(struct rgc_range range)
{
	const struct marks_state *all = marks;

	return RGC_UNLIKELY(all->taken[0] || all->last_word) && any_overlaps(range);
}
