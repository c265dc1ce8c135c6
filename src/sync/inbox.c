/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/inbox.h"

enum {
	SLOT_EMPTY,
	SLOT_READY,
	SLOT_APPLIED
};

static void raise_to(_Atomic uintptr_t *bound, uintptr_t value)
{
	uintptr_t old = *bound;

	while (old < value && !atomic_compare_exchange_weak(bound, &old, value))
		;
}

static void enqueue(struct rgc_inbox *inbox, const struct rgc_event *event)
{
	struct rgc_inbox_slot *slot;
	uint64_t ticket;

	inbox->pending += RGC_INBOX_ONE;
	do {
		uint64_t tail = inbox->tail;

		ticket = inbox->head;
		if (ticket - tail >= RGC_INBOX_SLOTS) {
			raise_to(&inbox->lost_start_inverted, ~event->range.start);
			raise_to(&inbox->lost_end, event->range.end);
			inbox->kinds_lost |= event->kind;
			inbox->lost++;
			return;
		}
	} while (!atomic_compare_exchange_weak(&inbox->head, &ticket, ticket + 1));
	slot = &inbox->slots[ticket % RGC_INBOX_SLOTS];
	slot->event = *event;
	slot->state = SLOT_READY;
}

/*
 * A poster may be stopped between taking its ticket and filling its slot, even by a signal on this
 * thread. It has not returned, so its event can wait; those behind it cannot.
 */
bool rgc_inbox_drain(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops, void *owner)
{
	uint64_t head = inbox->head, done = 0;
	uint32_t kinds_lost;

	for (uint64_t ticket = inbox->tail; ticket != head; ticket++) {
		struct rgc_inbox_slot *slot = &inbox->slots[ticket % RGC_INBOX_SLOTS];

		if (slot->state == SLOT_READY) {
			ops->apply(owner, &slot->event);
			slot->state = SLOT_APPLIED;
			done++;
		}
		if (ticket == inbox->tail && slot->state == SLOT_APPLIED) {
			slot->state = SLOT_EMPTY;
			inbox->tail = ticket + 1;
		}
	}
	done += atomic_exchange(&inbox->lost, 0);
	kinds_lost = atomic_exchange(&inbox->kinds_lost, 0);
	if (kinds_lost)
		ops->overflow(owner, kinds_lost,
			      (struct rgc_range){ ~inbox->lost_start_inverted, inbox->lost_end });
	inbox->pending -= done * RGC_INBOX_ONE;
	return done;
}

void rgc_inbox_try_drain(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops, void *owner)
{
	bool found = true;

	while (found && rgc_inbox_has_events(inbox) && rgc_trylock(&inbox->lock)) {
		found = rgc_inbox_drain(inbox, ops, owner);
		rgc_unlock(&inbox->lock);
	}
}

void rgc_inbox_post(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops, void *owner,
		    const struct rgc_event *event)
{
	bool locked = rgc_trylock(&inbox->lock);

	if (!locked) {
		enqueue(inbox, event);
		if (!rgc_trylock(&inbox->lock))
			return;
	}
	if (rgc_inbox_has_events(inbox))
		rgc_inbox_drain(inbox, ops, owner);
	if (locked)
		ops->apply(owner, event);
	rgc_inbox_unlock(inbox, ops, owner);
}
