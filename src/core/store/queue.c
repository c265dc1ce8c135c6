/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/queue.h"

static enum rgc_stage queued_stage(const struct rgc_entry *entry)
{
	return rgc_stage_of(entry) & 1 ? RGC_STAGE_MAIN : RGC_STAGE_PROBATION;
}

static struct rgc_links *links_at(const struct rgc_entry_pool *pool, uint32_t id)
{
	return rgc_links_of(rgc_entry_at(pool, id));
}

static inline void link_last(struct rgc_queue *queue, const struct rgc_entry_pool *pool,
			     struct rgc_entry *entry)
{
	struct rgc_links *links = rgc_links_of(entry);
	uint32_t id = rgc_id_of(entry);

	links->prev = queue->tail;
	links->next = 0;
	*(RGC_LIKELY(queue->tail) ? &links_at(pool, queue->tail)->next : &queue->head) = id;
	queue->tail = id;
}

static inline void unlink_entry(struct rgc_queue *queue, const struct rgc_entry_pool *pool,
				const struct rgc_entry *entry)
{
	const struct rgc_links *links = rgc_links_of(entry);

	if (RGC_UNLIKELY(queue->last_old) && queue->last_old == rgc_id_of(entry))
		queue->last_old = links->prev;
	*(RGC_UNLIKELY(links->prev) ? &links_at(pool, links->prev)->next : &queue->head) =
		links->next;
	*(RGC_LIKELY(links->next) ? &links_at(pool, links->next)->prev : &queue->tail) =
		links->prev;
}

static inline void add_entry(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
			     struct rgc_entry *entry)
{
	struct rgc_queue *queue = &queues->of[queued_stage(entry)];

	RGC_ASSERT(rgc_stage_of(entry) <= RGC_STAGE_MAIN);
	queue->regions++;
	queue->bytes += entry->region.len;
	queues->regions++;
	queues->bytes += entry->region.len;
	link_last(queue, pool, entry);
}

void rgc_queue_join(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		    struct rgc_entry *entry)
{
	add_entry(queues, pool, entry);
	/*
	 * The old working set still has its references, which take it round once more. Without one
	 * of its own, a region of the new set would go first.
	 */
	if (rgc_stage_of(entry) == RGC_STAGE_MAIN && !queues->debt)
		entry->state |= RGC_USED;
}

static void uncount_parked(struct rgc_queues *queues, const struct rgc_entry *entry)
{
	RGC_ASSERT(queues->parked_regions > 0 && queues->parked_bytes >= entry->region.len);
	queues->parked_regions--;
	queues->parked_bytes -= entry->region.len;
}

void rgc_queue_leave(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		     struct rgc_entry *entry)
{
	struct rgc_queue *queue = &queues->of[queued_stage(entry)];

	RGC_ASSERT(rgc_is_kept(entry));
	RGC_ASSERT(queue->regions > 0 && queue->bytes >= entry->region.len);
	queue->regions--;
	queue->bytes -= entry->region.len;
	queues->regions--;
	queues->bytes -= entry->region.len;
	if (RGC_LIKELY(rgc_stage_of(entry) == queued_stage(entry)))
		unlink_entry(queue, pool, entry);
	else
		uncount_parked(queues, entry);
}

void rgc_queue_renew(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		     struct rgc_entry *entry)
{
	rgc_queue_leave(queues, pool, entry);
	rgc_set_stage(entry, RGC_STAGE_MAIN);
	add_entry(queues, pool, entry);
}

void rgc_queue_park(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		    struct rgc_entry *entry)
{
	enum rgc_stage stage = queued_stage(entry);

	RGC_ASSERT(rgc_stage_of(entry) == stage);
	unlink_entry(&queues->of[stage], pool, entry);
	rgc_set_stage(entry, stage + RGC_STAGE_PARKED_PROBATION);
	queues->parked_regions++;
	queues->parked_bytes += entry->region.len;
}

void rgc_queue_unpark(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		      struct rgc_entry *entry)
{
	RGC_ASSERT(rgc_stage_of(entry) == queued_stage(entry) + RGC_STAGE_PARKED_PROBATION);
	RGC_ASSERT(entry->state & RGC_UNBIASED && !(entry->state & RGC_COUNT_MASK));
	uncount_parked(queues, entry);
	entry->state -= RGC_UNBIASED - RGC_BIAS;
	rgc_set_stage(entry, queued_stage(entry));
	link_last(&queues->of[queued_stage(entry)], pool, entry);
}
