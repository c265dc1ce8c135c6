/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/polled.h"

static struct rgc_side *side_at(const struct rgc_entry_pool *pool, uint32_t id)
{
	return rgc_side_of(rgc_entry_at(pool, id));
}

void rgc_polled_add(struct rgc_polled *ring, const struct rgc_entry_pool *pool,
		    struct rgc_entry *entry)
{
	struct rgc_side *side = rgc_side_of(entry);
	const uint32_t id = rgc_id_of(entry);

	if (!ring->count++)
		ring->hand = side->prev_polled = id;
	side->next_polled = ring->hand;
	side->prev_polled = side_at(pool, ring->hand)->prev_polled;
	side_at(pool, side->prev_polled)->next_polled = id;
	side_at(pool, side->next_polled)->prev_polled = id;
}

void rgc_polled_remove(struct rgc_polled *ring, const struct rgc_entry_pool *pool,
		       const struct rgc_entry *entry)
{
	const struct rgc_side *side = rgc_side_of(entry);

	RGC_ASSERT(ring->count > 0);
	ring->count--;
	if (ring->hand == rgc_id_of(entry))
		ring->hand = side->next_polled;
	side_at(pool, side->prev_polled)->next_polled = side->next_polled;
	side_at(pool, side->next_polled)->prev_polled = side->prev_polled;
}

struct rgc_entry *rgc_polled_next(struct rgc_polled *ring, const struct rgc_entry_pool *pool)
{
	struct rgc_entry *entry = rgc_entry_at(pool, ring->hand);

	RGC_ASSERT(ring->count > 0);
	ring->hand = rgc_side_of(entry)->next_polled;
	return entry;
}
