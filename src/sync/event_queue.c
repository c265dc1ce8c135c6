/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/event_queue.h"

#include "os/memory.h"

/*
 * The spare ring gives each block's pages back as its tail leaves them. It is a block longer than
 * it ever fills, so that no poster is in that block a lap ahead.
 */
#define BLOCK_SLOTS 8192
#define SPARE_SLOTS (RGC_EVENT_QUEUE_SPARE_SLOTS + BLOCK_SLOTS)
#define SPARE_BYTES (SPARE_SLOTS * sizeof(struct rgc_event_slot))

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

static bool push(struct rgc_event_ring *ring, struct rgc_event_slot *slots, size_t count,
		 size_t room, const struct rgc_event *event)
{
	uint64_t ticket;

	do {
		uint64_t tail = ring->tail;

		ticket = ring->head;
		if (!slots || ticket - tail >= room)
			return false;
	} while (!atomic_compare_exchange_weak(&ring->head, &ticket, ticket + 1));
	slots[ticket % count].event = *event;
	slots[ticket % count].state = SLOT_READY;
	return true;
}

static struct rgc_event_slot *spare_slots(struct rgc_event_queue *queue)
{
	struct rgc_event_slot *none = NULL, *fresh;

	if (!queue->spare_slots) {
		fresh = rgc_map_fenced(SPARE_BYTES);
		if (!atomic_compare_exchange_strong(&queue->spare_slots, &none, fresh))
			rgc_unmap_fenced(fresh, SPARE_BYTES);
	}
	return queue->spare_slots;
}

void rgc_event_queue_destroy(struct rgc_event_queue *queue)
{
	rgc_unmap_fenced(queue->spare_slots, SPARE_BYTES);
}

/* No event overtakes one that waits in the spare ring. */
static void enqueue(struct rgc_event_queue *queue, const struct rgc_event *event)
{
	struct rgc_event_ring *spare = &queue->spare_ring;
	uint64_t tail = spare->tail;

	queue->pending += RGC_EVENT_QUEUE_ONE;
	if ((spare->head == tail && push(&queue->ring, queue->slots, RGC_EVENT_QUEUE_SLOTS,
					 RGC_EVENT_QUEUE_SLOTS, event)) ||
	    push(spare, spare_slots(queue), SPARE_SLOTS, RGC_EVENT_QUEUE_SPARE_SLOTS, event))
		return;
	raise_to(&queue->lost_start_inverted, ~event->range.start);
	raise_to(&queue->lost_end, event->range.end);
	queue->kinds_lost |= event->kind;
	queue->lost++;
}

/*
 * A poster may be stopped between taking its ticket and filling its slot, even by a signal on this
 * thread. It has not returned, so its event can wait; those behind it cannot.
 */
static uint64_t drain_ring(struct rgc_event_queue *queue, const struct rgc_event_ops *ops,
			   struct rgc_event_ring *ring, uint64_t head)
{
	bool spare = ring == &queue->spare_ring;
	struct rgc_event_slot *slots = spare ? queue->spare_slots : queue->slots;
	size_t count = spare ? SPARE_SLOTS : RGC_EVENT_QUEUE_SLOTS;
	uint64_t done = 0;

	for (uint64_t ticket = ring->tail; ticket != head; ticket++) {
		struct rgc_event_slot *slot = &slots[ticket % count];

		if (slot->state == SLOT_READY) {
			ops->apply(queue, &slot->event);
			slot->state = SLOT_APPLIED;
			done++;
		}
		if (ticket == ring->tail && slot->state == SLOT_APPLIED) {
			slot->state = SLOT_EMPTY;
			if (spare && (ticket + 1) % BLOCK_SLOTS == 0)
				rgc_discard(slot + 1 - BLOCK_SLOTS, BLOCK_SLOTS * sizeof(*slot));
			ring->tail = ticket + 1;
		}
	}
	return done;
}

bool rgc_event_queue_drain(struct rgc_event_queue *queue, const struct rgc_event_ops *ops)
{
	/* First, so that the other ring has all that came before these. */
	uint64_t spare_head = queue->spare_ring.head, done;
	uint32_t kinds_lost;

	RGC_ASSERT_LOCKED(&queue->lock);
	done = drain_ring(queue, ops, &queue->ring, queue->ring.head);
	done += drain_ring(queue, ops, &queue->spare_ring, spare_head);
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
