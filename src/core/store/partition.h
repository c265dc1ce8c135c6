/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The host's memory and each device's have limits of their own, so each has its own queues and
 * history. All of this needs the cache's lock.
 */
#pragma once

#include "core/store/history.h"
#include "core/store/queue.h"

/* Any further devices share the last one. */
#define RGC_DEVICE_PARTITIONS 64

struct rgc_partition {
	struct rgc_queues queues;
	struct rgc_history history;
	uint32_t memory; /* 0: the host's */
	/* The last widened range that reg() refused, for core/extent.c */
	size_t refused_len;
	uint64_t refused_until_ns;
};

struct rgc_partitions {
	struct rgc_partition of[1 + RGC_DEVICE_PARTITIONS]; /* the host's is the first */
	uint32_t devices;
	uint32_t draws; /* for rgc_partition_draw() */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `part` is declared */
#define RGC_FOR_EACH_PARTITION(part, all)                                                          \
	for (__typeof__(&(all)->of[0]) part = (all)->of; part <= &(all)->of[(all)->devices]; part++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Of all the partitions together */
struct rgc_totals {
	size_t regions, bytes;
	size_t parked_regions, parked_bytes;
};

struct rgc_partition *rgc_device_partition(struct rgc_partitions *all, uint32_t memory);

static inline struct rgc_partition *rgc_partition_for(struct rgc_partitions *all, uint32_t memory)
{
	return RGC_UNLIKELY(REGCACHE_MEMORY_KIND(memory)) ? rgc_device_partition(all, memory)
							  : all->of;
}

static inline struct rgc_partition *rgc_partition_of(struct rgc_partitions *all,
						     const struct rgc_entry *entry)
{
	return rgc_partition_for(all, rgc_entry_scope(entry).memory);
}

struct rgc_totals rgc_totals_of(const struct rgc_partitions *all);
/* Each comes up in proportion to the regions on its queues. NULL: there are none. */
struct rgc_partition *rgc_partition_draw(struct rgc_partitions *all);
