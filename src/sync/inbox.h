/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock that events never wait for. They come from hooks, signal handlers and the userfaultfd
 * thread, any of which the lock's holder may be waiting for. An event is applied at once if the
 * lock is free, and is otherwise queued for whoever takes or drops it next.
 */
#ifndef RGC_INBOX_H
#define RGC_INBOX_H

#include <stdalign.h>

#include "sync/lock.h"

#define RGC_INBOX_SLOTS 1024

/* In `pending`. The bits below it are the owner's. */
#define RGC_INBOX_ONE UINT64_C(0x100)

struct rgc_event {
	struct rgc_range range;
	uint64_t detail;
	uint32_t kind; /* one bit */
};

struct rgc_inbox_ops {
	/* Both run with the lock held, perhaps inside munmap(). */
	void (*apply)(void *owner, const struct rgc_event *event);
	void (*overflow)(void *owner, uint32_t kinds_lost, struct rgc_range hull);
};

/* All zero when empty. */
struct rgc_inbox {
	/* Counts events from before their poster returns until after they are applied. */
	alignas(RGC_LINE) _Atomic uint64_t pending;
	alignas(RGC_LINE) struct rgc_lock lock;
	_Atomic uint32_t kinds_lost;
	_Atomic uintptr_t lost_start_inverted, lost_end; /* round all that were ever lost */
	_Atomic uint64_t lost, head, tail;
	struct rgc_inbox_slot {
		_Atomic uint32_t state;
		struct rgc_event event;
	} slots[RGC_INBOX_SLOTS];
};

void rgc_inbox_post(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops, void *owner,
		    const struct rgc_event *event);
/* Needs the lock. Returns true if it found anything. */
bool rgc_inbox_drain(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops, void *owner);
/* Drains it unless another thread has the lock, and will. */
void rgc_inbox_try_drain(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops, void *owner);

static inline bool rgc_inbox_has_events(struct rgc_inbox *inbox)
{
	return atomic_load(&inbox->pending) >= RGC_INBOX_ONE;
}

/* Returns with every event applied whose poster had returned before. */
static inline void rgc_inbox_lock(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops,
				  void *owner)
{
	rgc_lock(&inbox->lock);
	if (RGC_UNLIKELY(rgc_inbox_has_events(inbox)))
		rgc_inbox_drain(inbox, ops, owner);
}

static inline void rgc_inbox_unlock(struct rgc_inbox *inbox, const struct rgc_inbox_ops *ops,
				    void *owner)
{
	rgc_unlock(&inbox->lock);
	if (RGC_UNLIKELY(rgc_inbox_has_events(inbox)))
		rgc_inbox_try_drain(inbox, ops, owner);
}

#endif
