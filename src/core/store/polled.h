/* SPDX-License-Identifier: BSD-2-Clause */
/* The live regions whose monitor has freed(), as a ring. Changes need the cache's lock. */
#pragma once

#include "core/store/pool.h"

struct rgc_polled {
	_Atomic uint32_t count;
	uint32_t hand; /* the next to be asked about */
};

/* A new one comes last. */
void rgc_polled_add(struct rgc_polled *ring, const struct rgc_entry_pool *pool,
		    struct rgc_entry *entry);
void rgc_polled_remove(struct rgc_polled *ring, const struct rgc_entry_pool *pool,
		       const struct rgc_entry *entry);
/* For a ring that is not empty. Moves the hand on. */
struct rgc_entry *rgc_polled_next(struct rgc_polled *ring, const struct rgc_entry_pool *pool);
