/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/subscribers.h"

#include "os/memory.h"
#include "os/syscall.h"
#include "runtime/fork.h"
#include "sync/lock.h"

#define NAP_NS 20000

/* For the lists of all monitors. Fork wipes it. */
static struct readers_state {
	struct rgc_lock lists; /* for writers; a list is whole after each store */
	struct rgc_lock waiter;
	_Atomic uint32_t phase;
	_Atomic int32_t inside[2];
} * _Atomic readers;

int rgc_subscribers_init(void)
{
	return RGC_WIPED_ONCE(readers) ? 0 : -ENOMEM;
}

uint32_t rgc_reader_enter(void)
{
	uint32_t phase = readers->phase;

	readers->inside[phase]++;
	return phase;
}

void rgc_reader_leave(uint32_t phase)
{
	readers->inside[phase]--;
}

/* Sees each counter at zero. New readers go to the other one meanwhile, so that it gets there. */
void rgc_readers_wait(void)
{
	rgc_lock(&readers->waiter);
	for (int i = 0; i < 2; i++) {
		uint32_t old = atomic_fetch_xor(&readers->phase, 1);

		while (readers->inside[old] > 0)
			rgc_nap(NAP_NS);
	}
	rgc_unlock(&readers->waiter);
}

void rgc_subscriber_add(struct rgc_subscriber_list *list, struct rgc_subscriber *subscriber)
{
	rgc_lock(&readers->lists);
	subscriber->next = list->first;
	list->first = subscriber;
	rgc_unlock(&readers->lists);
}

void rgc_subscriber_remove(struct rgc_subscriber_list *list, struct rgc_subscriber *subscriber)
{
	struct rgc_subscriber *_Atomic *link = &list->first;

	rgc_lock(&readers->lists);
	while (*link != subscriber)
		link = &(*link)->next;
	*link = subscriber->next;
	rgc_unlock(&readers->lists);
	rgc_readers_wait();
}

void rgc_subscribers_notify(struct rgc_subscriber_list *list, uint32_t event,
			    struct rgc_range range)
{
	uint32_t phase;
	int saved;

	if (!list->first || range.start >= range.end)
		return;
	saved = errno;
	phase = rgc_reader_enter();
	for (struct rgc_subscriber *subscriber = list->first; subscriber;
	     subscriber = subscriber->next)
		if (subscriber->events & event)
			subscriber->notify(subscriber->arg, event, range.start,
					   rgc_range_len(range));
	rgc_reader_leave(phase);
	errno = saved;
}

bool rgc_subscribers_narrow(struct rgc_subscriber_list *caches, uintptr_t addr,
			    struct rgc_range *range)
{
	uint32_t phase = rgc_reader_enter();
	bool told = true;

	for (struct rgc_subscriber *cache = caches->first; cache && told; cache = cache->next)
		told = cache->narrow(cache->arg, addr, range);
	rgc_reader_leave(phase);
	range->start = rgc_round_up(range->start, rgc_page_size());
	range->end &= ~(rgc_page_size() - 1);
	return told && range->start <= addr && addr < range->end;
}
