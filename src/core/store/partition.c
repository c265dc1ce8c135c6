/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/partition.h"

struct rgc_partition *rgc_device_partition(struct rgc_partitions *all, uint32_t memory)
{
	RGC_FOR_EACH_PARTITION (part, all)
		if (part->memory == memory)
			return part;
	if (all->devices < RGC_DEVICE_PARTITIONS)
		all->of[++all->devices].memory = memory;
	return &all->of[all->devices];
}

struct rgc_totals rgc_totals_of(const struct rgc_partitions *all)
{
	struct rgc_totals totals = { 0 };

	RGC_FOR_EACH_PARTITION (part, all) {
		totals.regions += part->queues.regions;
		totals.bytes += part->queues.bytes;
		totals.parked_regions += part->queues.parked_regions;
		totals.parked_bytes += part->queues.parked_bytes;
	}
	return totals;
}

struct rgc_partition *rgc_partition_draw(struct rgc_partitions *all)
{
	const struct rgc_totals totals = rgc_totals_of(all);
	/* Multiples of the golden ratio spread evenly over any run of draws. */
	const uint64_t fraction = ++all->draws * RGC_HASH_MULTIPLIER >> 32;
	size_t nth = fraction * (totals.regions - totals.parked_regions) >> 32;

	RGC_FOR_EACH_PARTITION (part, all) {
		const size_t queued = part->queues.regions - part->queues.parked_regions;

		if (nth < queued)
			return part;
		nth -= queued;
	}
	return NULL;
}
