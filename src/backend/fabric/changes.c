/* SPDX-License-Identifier: BSD-2-Clause */
#include "changes.h"

#define GRANULE_SHIFT 16

enum {
	SLOT_FREE,
	SLOT_FILLING,
	SLOT_READY
};

/* Stops short of UINTPTR_MAX, so that the length of any range fits a size_t. */
static uintptr_t last_byte(uintptr_t addr, size_t len)
{
	return len > UINTPTR_MAX - addr ? UINTPTR_MAX - 1 : addr + len - 1;
}

/* Returns whether any of the range's bits was set. With `set`, it sets them all. */
static bool filter_visit(struct rgc_changes *changes, uintptr_t addr, size_t len, bool set)
{
	uintptr_t low = addr >> GRANULE_SHIFT, high = last_byte(addr, len) >> GRANULE_SHIFT;
	bool any = false;

	if (high - low >= RGC_CHANGES_FILTER_WORDS * 64) {
		low = 0;
		high = RGC_CHANGES_FILTER_WORDS * 64 - 1;
	}
	for (uintptr_t i = low / 64; i <= high / 64 && (set || !any); i++) {
		_Atomic uint64_t *word = &changes->filter[i % RGC_CHANGES_FILTER_WORDS];
		uint64_t mask = UINT64_MAX;

		if (i == low / 64)
			mask &= UINT64_MAX << (low % 64);
		if (i == high / 64)
			mask &= UINT64_MAX >> (63 - high % 64);
		if ((set ? atomic_fetch_or(word, mask) : atomic_load(word)) & mask)
			any = true;
	}
	return any;
}

void rgc_changes_follow(struct rgc_changes *changes, uintptr_t addr, size_t len)
{
	filter_visit(changes, addr, len, true);
}

bool rgc_changes_add(struct rgc_changes *changes, uintptr_t addr, size_t len)
{
	if (!filter_visit(changes, addr, len, false))
		return false;

	for (size_t i = 0; i < RGC_CHANGES_SLOTS; i++) {
		struct rgc_changes_slot *slot = &changes->slots[i];
		int expected = SLOT_FREE;

		if (slot->state != SLOT_FREE ||
		    !atomic_compare_exchange_strong(&slot->state, &expected, SLOT_FILLING))
			continue;
		slot->first = addr;
		slot->last = last_byte(addr, len);
		changes->used++;
		slot->state = SLOT_READY;
		return true;
	}
	changes->lost++;
	return true;
}

/*
 * A slot may be refilled while it is read. Either answer is then right: its old change has been
 * delivered, and its new one had not been added when this call began.
 */
bool rgc_changes_touch(struct rgc_changes *changes, uintptr_t addr, size_t len)
{
	uintptr_t last = last_byte(addr, len);

	if (changes->lost)
		return true;
	if (!changes->used)
		return false;
	for (size_t i = 0; i < RGC_CHANGES_SLOTS; i++) {
		struct rgc_changes_slot *slot = &changes->slots[i];

		if (slot->state == SLOT_READY && slot->first <= last && addr <= slot->last)
			return true;
	}
	return false;
}

void rgc_changes_drain(struct rgc_changes *changes,
		       void (*deliver)(void *arg, uintptr_t addr, size_t len), void *arg)
{
	unsigned lost = changes->lost;

	if (lost) {
		deliver(arg, 0, SIZE_MAX);
		changes->lost -= lost;
	}
	for (size_t i = 0; i < RGC_CHANGES_SLOTS && changes->used; i++) {
		struct rgc_changes_slot *slot = &changes->slots[i];

		if (slot->state != SLOT_READY)
			continue;
		deliver(arg, slot->first, slot->last - slot->first + 1);
		slot->state = SLOT_FREE;
		changes->used--;
	}
}
