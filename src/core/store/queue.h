/* SPDX-License-Identifier: BSD-2-Clause */
/* The kept regions, in the order in which eviction meets them. All of this needs the lock. */
#pragma once

#include "core/store/pool.h"

struct rgc_queue {
	uint32_t head, tail;
	uint32_t last_old;     /* up to here they have waited since the period began; 0: none has */
	size_t regions, bytes; /* parked ones included */
};

struct rgc_queues {
	struct rgc_queue of[2]; /* by stage: probation and main */
	size_t regions, bytes;	/* in both */
	size_t parked_regions, parked_bytes;

	/* For core/evict.c */
	uint32_t credit; /* how much of the main queue goes before probation, as part of a turnover
			  */
	uint32_t debt;	 /* to be paid before there is any credit */
	bool overdue;	 /* a period has ended, so the main queue's old entries come first */
};

/* Counts a new entry, and puts it at the tail of the queue that its stage names. */
void rgc_queue_join(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		    struct rgc_entry *entry);
void rgc_queue_leave(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		     struct rgc_entry *entry);
/* Moves an entry that is not parked to the tail of the main queue. */
void rgc_queue_renew(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		     struct rgc_entry *entry);
/* Takes a held entry off its queue, where it is still counted. */
void rgc_queue_park(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		    struct rgc_entry *entry);
/* For a parked entry whose count has reached 0. */
void rgc_queue_unpark(struct rgc_queues *queues, const struct rgc_entry_pool *pool,
		      struct rgc_entry *entry);
