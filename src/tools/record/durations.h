/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A histogram of times, for their lower quartile. Neither the mean nor the median is a guide to
 * what a hit saves: a job that hits well registers little but its transport's large pools.
 */
#ifndef RGC_RECORD_DURATIONS_H
#define RGC_RECORD_DURATIONS_H

#include <stdatomic.h>
#include <stdint.h>

/* A bucket is a time's highest bit and the three below it. */
#define RGC_DURATION_STEPS 8
#define RGC_DURATION_BUCKETS (64 * RGC_DURATION_STEPS)

struct rgc_durations {
	_Atomic uint64_t counts[RGC_DURATION_BUCKETS];
};

static inline void rgc_durations_add(struct rgc_durations *durations, uint64_t ns)
{
	unsigned shift = 0;

	while (ns >> shift >= 2 * RGC_DURATION_STEPS)
		shift++;
	durations->counts[shift * RGC_DURATION_STEPS + (ns >> shift)]++;
}

/* Rounded down, by at most an eighth. `count` is how many have been added. */
static inline uint64_t rgc_durations_quartile(const struct rgc_durations *durations, uint64_t count)
{
	uint64_t seen = 0;
	unsigned bucket = 0;

	while (bucket < RGC_DURATION_BUCKETS && 4 * (seen += durations->counts[bucket]) < count)
		bucket++;
	if (bucket < RGC_DURATION_STEPS)
		return bucket;
	return (uint64_t)(RGC_DURATION_STEPS + bucket % RGC_DURATION_STEPS)
	       << (bucket / RGC_DURATION_STEPS - 1);
}

#endif
