/* SPDX-License-Identifier: BSD-2-Clause */
/* Limits and an age that change during a storm, and the check that the last ones are obeyed. */
#include <regcache/inspect.h>

#include "operations.h"

#define MOST_REGIONS 256
#define LONGEST_AGE_MS 20

static void set_limits(struct regcache_limits limits)
{
	limits.size = sizeof(limits);
	assert_int_equal(regcache_set_limits(soak.pins.cache, &limits), 0);
}

/* A third of the time, a limit stays as it is. */
void op_limits(struct worker *w)
{
	struct regcache_limits limits = { 0 };

	if (!one_in(w, 3))
		limits.max_regions = 1 + (draw(w, MOST_REGIONS) >> draw(w, 6));
	if (!one_in(w, 3))
		limits.max_bytes = soak.page * (1 + (draw(w, KEPT_PAGES) >> draw(w, 6)));
	if (!one_in(w, 3))
		limits.max_idle_ms = one_in(w, 3) ? UINT64_MAX : 1 + draw(w, LONGEST_AGE_MS);
	limits.max_device_regions = draw(w, 3);
	record(w, 0, "set limits(%zu, %zu, %lld ms, %zu)", limits.max_regions,
	       limits.max_bytes / soak.page, (long long)limits.max_idle_ms,
	       limits.max_device_regions);
	if (soak.side == CACHED)
		set_limits(limits);
}

static int count_if_idle(void *count, const struct regcache_region_info *info)
{
	*(long *)count += !info->holds;
	return 0;
}

static long idle_regions(void)
{
	long count = 0;

	assert_int_equal(regcache_walk(soak.pins.cache, count_if_idle, &count), 0);
	return count;
}

static struct regcache_limits check_limits(void)
{
	struct regcache_limits limits = { .size = sizeof(limits) };
	struct regcache_stats stats = stats_of(soak.pins.cache);

	assert_int_equal(regcache_read_limits(soak.pins.cache, &limits), 0);
	if ((stats.regions > limits.max_regions || stats.bytes > limits.max_bytes) &&
	    idle_regions())
		fail_check(
			soak.workers, CHECK_RECOVERY,
			"%zu regions and %zu bytes are kept, some idle, at limits of %zu and %zu",
			(size_t)stats.regions, (size_t)stats.bytes, limits.max_regions,
			limits.max_bytes);
	return limits;
}

void check_and_restore_limits(void)
{
	struct regcache_limits limits = check_limits();

	/* In a storm the next miss evicts what the call has not. */
	if (limits.max_regions <= MOST_REGIONS) {
		set_limits((struct regcache_limits){
			.max_regions = 1 + stats_of(soak.pins.cache).regions / 2 });
		check_limits();
	}
	if (limits.max_idle_ms != UINT64_MAX)
		check_bound("idle regions after their age", idle_regions, 0);
	soak.workers->at->tallies[EXPIRED] = stats_of(soak.pins.cache).expired;
	set_limits((struct regcache_limits){
		.max_regions = SIZE_MAX,
		.max_bytes = KEPT_PAGES * soak.page,
		.max_idle_ms = UINT64_MAX,
	});
}
