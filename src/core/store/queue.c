/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/queue.h"

static enum rgc_place queued_place(const struct rgc_entry *entry)
{
	return rgc_place_of(entry) & 1 ? RGC_PLACE_MAIN : RGC_PLACE_PROBATION;
}

static struct rgc_links *links_at(const struct rgc_pool *pool, uint32_t id)
{
	return rgc_links_of(rgc_pool_entry(pool, id));
}

static inline void link_last(struct rgc_queue *queue, const struct rgc_pool *pool,
			     struct rgc_entry *entry)
{
	struct rgc_links *links = rgc_links_of(entry);
	uint32_t id = rgc_id_of(entry);

	links->prev = queue->tail;
	links->next = 0;
	*(queue->tail ? &links_at(pool, queue->tail)->next : &queue->head) = id;
	queue->tail = id;
}

static inline void unlink_entry(struct rgc_queue *queue, const struct rgc_pool *pool,
				const struct rgc_entry *entry)
{
	const struct rgc_links *links = rgc_links_of(entry);

	*(links->prev ? &links_at(pool, links->prev)->next : &queue->head) = links->next;
	*(links->next ? &links_at(pool, links->next)->prev : &queue->tail) = links->prev;
}

void rgc_queue_join(struct rgc_queues *queues, const struct rgc_pool *pool, struct rgc_entry *entry)
{
	struct rgc_queue *queue = &queues->of[queued_place(entry)];

	queue->regions++;
	queue->bytes += entry->region.len;
	queues->regions++;
	queues->bytes += entry->region.len;
	link_last(queue, pool, entry);
}

void rgc_queue_leave(struct rgc_queues *queues, const struct rgc_pool *pool,
		     struct rgc_entry *entry)
{
	struct rgc_queue *queue = &queues->of[queued_place(entry)];

	queue->regions--;
	queue->bytes -= entry->region.len;
	queues->regions--;
	queues->bytes -= entry->region.len;
	if (rgc_place_of(entry) == queued_place(entry))
		unlink_entry(queue, pool, entry);
}

void rgc_queue_park(struct rgc_queues *queues, const struct rgc_pool *pool, struct rgc_entry *entry)
{
	enum rgc_place place = queued_place(entry);

	unlink_entry(&queues->of[place], pool, entry);
	rgc_set_place(entry, place + RGC_PLACE_PARKED_PROBATION);
}

void rgc_queue_unpark(struct rgc_queues *queues, const struct rgc_pool *pool,
		      struct rgc_entry *entry)
{
	entry->state -= RGC_UNBIASED - RGC_BIAS;
	rgc_set_place(entry, queued_place(entry));
	link_last(&queues->of[queued_place(entry)], pool, entry);
}
