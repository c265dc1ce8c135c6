/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/splits.h"

#include "core/invalidate.h"
#include "core/process.h"
#include "os/limits.h"
#include "os/measure.h"

/* Such caches together keep a region, of up to two VMAs, for so many that the process may have. */
#define VMAS_PER_REGION 16
#define FEWEST_REGIONS 16

/* A cache with fewer regions than this is not sampled. */
#define HARMLESS_REGIONS 64

/* Misses between samples: a quarter of all so far, or as many again if VMAs must be listed. */
#define LEAST_STEP 64
#define MOST_STEP 4096
#define MOST_STEP_WHILE_SPLITTING 256
#define CHEAP_LINES 256

/* A split is forgotten after so many samples that could have shown one, and did not. */
#define EVIDENCE 16

/* The lower or upper edge of the address's page, if that is inside a VMA; else 0. */
static uintptr_t inner_edge(struct rgc_sample *sample, uintptr_t addr, bool upper)
{
	struct rgc_vma vma = { 0 };
	int err = rgc_vma_at(NULL, addr, &vma);
	uintptr_t edge;

	sample->costly |= err || vma.lines_read > CHEAP_LINES;
	if (err)
		return 0;
	edge = (addr & ~(vma.page_size - 1)) + (upper ? vma.page_size : 0);
	return vma.range.start < edge && edge < vma.range.end ? edge : 0;
}

void rgc_sample_begin(struct regcache *cache, const struct rgc_want *what,
		      struct rgc_sample *sample)
{
	*sample = (struct rgc_sample){ 0 };
	if (REGCACHE_MEMORY_KIND(what->scope.memory))
		return;
	rgc_cache_lock(cache);
	sample->taken = rgc_sample_is_due(cache) &&
			(cache->partitions.of->queues.regions >= HARMLESS_REGIONS ||
			 cache->splits.evidence);
	if (rgc_sample_is_due(cache))
		cache->splits.next_sample = cache->stats.misses + LEAST_STEP;
	rgc_cache_unlock(cache);
	if (!sample->taken)
		return;
	sample->ends[0] = inner_edge(sample, what->range.start, false);
	sample->ends[1] = inner_edge(sample, what->range.end - 1, true);
}

static bool is_border(uintptr_t addr)
{
	struct rgc_vma vma;

	return addr && rgc_vma_at(NULL, addr, &vma) == 0 && vma.range.start == addr;
}

static void count_splitting(void *count, struct regcache *cache)
{
	*(size_t *)count += cache->splits.evidence > 0;
}

static size_t share_of_regions(void)
{
	size_t caches = 0;

	rgc_for_each_cache(count_splitting, &caches);
	return rgc_max(rgc_max_vmas() / VMAS_PER_REGION / rgc_max(caches, 1), FEWEST_REGIONS);
}

static uint64_t step(uint64_t misses, bool costly, bool splitting)
{
	if (costly)
		return misses;
	return rgc_max(LEAST_STEP,
		       rgc_min(misses / 4, splitting ? MOST_STEP_WHILE_SPLITTING : MOST_STEP));
}

bool rgc_limit_regions(struct regcache *cache)
{
	bool lowered = cache->splits.share && cache->splits.share < cache->max_regions_asked;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	cache->config.max_regions = lowered ? cache->splits.share : cache->max_regions_asked;
	cache->stats.fallbacks &= ~(uint64_t)REGCACHE_FALLBACK_VMAS;
	cache->stats.fallbacks |= lowered ? REGCACHE_FALLBACK_VMAS : 0;
	return lowered;
}

void rgc_sample_end(struct regcache *cache, const struct rgc_sample *sample)
{
	uint32_t evidence = cache->splits.evidence;
	size_t share;
	bool lowered;

	if (!sample->taken)
		return;
	if (is_border(sample->ends[0]) || is_border(sample->ends[1]))
		evidence = EVIDENCE;
	else if (evidence && (sample->ends[0] || sample->ends[1]))
		evidence--;
	cache->splits.evidence = evidence;
	share = evidence ? share_of_regions() : 0;

	rgc_cache_lock(cache);
	cache->splits.share = share;
	lowered = rgc_limit_regions(cache);
	cache->splits.next_sample =
		cache->stats.misses + step(cache->stats.misses, sample->costly, evidence);
	rgc_cache_unlock(cache);

	if (!lowered ||
	    atomic_fetch_or(&cache->warned, RGC_WARNED_OF_SPLITS) & RGC_WARNED_OF_SPLITS)
		return;
	rgc_thread.callbacks++; /* the log's callback must not wait for this miss */
	rgc_log(&cache->config.log, REGCACHE_LOG_WARN,
		"registering splits the program's VMAs, as ibv_fork_init() does, so at most %zu "
		"regions are kept; raise vm.max_map_count to keep more",
		share);
	rgc_thread.callbacks--;
}
