/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/event_queue.h"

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

static void enqueue(struct rgc_event_queue *queue, const struct rgc_event *event)
{
	struct rgc_event_slot *slot;
	uint64_t ticket;

	queue->pending += RGC_EVENT_QUEUE_ONE;
	do {
		uint64_t tail = queue->tail;

		ticket = queue->head;
		if (ticket - tail >= RGC_EVENT_QUEUE_SLOTS) {
			raise_to(&queue->lost_start_inverted, ~event->range.start);
			raise_to(&queue->lost_end, event->range.end);
			queue->kinds_lost |= event->kind;
			queue->lost++;
			return;
		}
	} while (!atomic_compare_exchange_weak(&queue->head, &ticket, ticket + 1));
	slot = &queue->slots[ticket % RGC_EVENT_QUEUE_SLOTS];
	slot->event = *event;
	slot->state = SLOT_READY;
}

/*
 * A poster may be stopped between taking its ticket and filling its slot, even by a signal on this
 * thread. It has not returned, so its event can wait; those behind it cannot.
 */
bool rgc_event_queue_drain(struct rgc_event_queue *queue, const struct rgc_event_ops *ops)
{
	uint64_t head = queue->head, done = 0;
	uint32_t kinds_lost;

	RGC_ASSERT_LOCKED(&queue->lock);
	for (uint64_t ticket = queue->tail; ticket != head; ticket++) {
		struct rgc_event_slot *slot = &queue->slots[ticket % RGC_EVENT_QUEUE_SLOTS];

		if (slot->state == SLOT_READY) {
			ops->apply(queue, &slot->event);
			slot->state = SLOT_APPLIED;
			done++;
		}
		if (ticket == queue->tail && slot->state == SLOT_APPLIED) {
			slot->state = SLOT_EMPTY;
			queue->tail = ticket + 1;
		}
	}
	done += atomic_exchange(&queue->lost, 0);
	kinds_lost = atomic_exchange(&queue->kinds_lost, 0);
	if (kinds_lost)
		ops->overflow(queue, kinds_lost,
			      (struct rgc_range){ ~queue->lost_start_inverted, queue->lost_end });
	RGC_ASSERT(queue->pending / RGC_EVENT_QUEUE_ONE >= done);
	queue->pending -= done * RGC_EVENT_QUEUE_ONE;
	return done;
}

void rgc_event_queue_try_drain(struct rgc_event_queue *queue, const struct rgc_event_ops *ops)
{
	bool found = true;

	while (found && rgc_event_queue_pending(queue) && rgc_trylock(&queue->lock)) {
		found = rgc_event_queue_drain(queue, ops);
		rgc_unlock(&queue->lock);
	}
}

void rgc_event_queue_post(struct rgc_event_queue *queue, const struct rgc_event_ops *ops,
			  const struct rgc_event *event)
{
	bool locked = rgc_trylock(&queue->lock);

	if (!locked) {
		enqueue(queue, event);
		if (!rgc_trylock(&queue->lock))
			return;
	}
	if (rgc_event_queue_pending(queue))
		rgc_event_queue_drain(queue, ops);
	if (locked)
		ops->apply(queue, event);
	rgc_event_queue_unlock(queue, ops);
}
