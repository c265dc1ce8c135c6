/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock that events never wait for. They come from hooks, signal handlers and the userfaultfd
 * thread, any of which the lock's holder may be waiting for. An event is applied at once if the
 * lock is free, and is otherwise queued for whoever takes or drops it next.
 */
#pragma once

#include <stdalign.h>

#include "sync/lock.h"

#define RGC_EVENT_QUEUE_SLOTS 1024
/* For while the lock's holder is stalled. They are mapped when they are first needed. */
#define RGC_EVENT_QUEUE_SPARE_SLOTS ((size_t)1 << 18)

/* In `pending`. The bits below it are the owner's. */
#define RGC_EVENT_QUEUE_ONE UINT64_C(0x100)

struct rgc_event {
	struct rgc_range range;
	uint64_t detail;
	uint32_t kind; /* one bit */
};

struct rgc_event_queue;

struct rgc_event_ops {
	/* Both run with the lock held, perhaps inside munmap(). */
	void (*apply)(struct rgc_event_queue *queue, const struct rgc_event *event);
	void (*overflow)(struct rgc_event_queue *queue, uint32_t kinds_lost, struct rgc_range hull);
};

struct rgc_event_slot {
	_Atomic uint32_t state;
	struct rgc_event event;
};

struct rgc_event_ring {
	_Atomic uint64_t head, tail;
};

/* All zero when empty. */
struct rgc_event_queue {
	/* Counts events from before their poster returns until after they are applied. */
	alignas(RGC_LINE) _Atomic uint64_t pending;
	alignas(RGC_LINE) struct rgc_lock lock;
	_Atomic uint32_t kinds_lost;
	_Atomic uintptr_t lost_start_inverted, lost_end; /* round all that were ever lost */
	_Atomic uint64_t lost;
	struct rgc_event_ring ring, spare_ring;
	struct rgc_event_slot *_Atomic spare_slots;
	struct rgc_event_slot slots[RGC_EVENT_QUEUE_SLOTS];
};

void rgc_event_queue_destroy(struct rgc_event_queue *queue);

void rgc_event_queue_post(struct rgc_event_queue *queue, const struct rgc_event_ops *ops,
			  const struct rgc_event *event);
/* Needs the lock. Returns true if it found anything. */
bool rgc_event_queue_drain(struct rgc_event_queue *queue, const struct rgc_event_ops *ops);
/* Drains it unless another thread has the lock, and will. */
void rgc_event_queue_try_drain(struct rgc_event_queue *queue, const struct rgc_event_ops *ops);

static inline bool rgc_event_queue_pending(struct rgc_event_queue *queue)
{
	return atomic_load(&queue->pending) >= RGC_EVENT_QUEUE_ONE;
}

/* Returns with every event applied whose poster had returned before. */
static inline void rgc_event_queue_lock(struct rgc_event_queue *queue,
					const struct rgc_event_ops *ops)
{
	rgc_lock(&queue->lock);
	if (RGC_UNLIKELY(rgc_event_queue_pending(queue)))
		rgc_event_queue_drain(queue, ops);
}

static inline void rgc_event_queue_unlock(struct rgc_event_queue *queue,
					  const struct rgc_event_ops *ops)
{
	rgc_unlock(&queue->lock);
	if (RGC_UNLIKELY(rgc_event_queue_pending(queue)))
		rgc_event_queue_try_drain(queue, ops);
}
