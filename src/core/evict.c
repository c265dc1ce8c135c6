/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/evict.h"

#include "core/stage.h"

/* Probation gives up a region while it has more than this fraction of them, or of their bytes. */
#define PROBATION_SHARE 10

/* A giant is more than this fraction of the byte limit, and this many times the mean region. */
#define GIANT_SHARE 8
#define GIANT_FACTOR 4

/* A region has come back if it is wanted this soon after its eviction. */
#define SOON (RGC_TURNOVER + RGC_TURNOVER / 4)

/*
 * Credit, as multiples of a region's share. One that comes back from probation earns enough for
 * those that history has lost, and those that are still to come. One that is found in use in the
 * main queue costs some. One that comes back from the main queue shows that the workload does not
 * fit, and leaves a debt: to go on would be LRU, which never hits in a loop. Each eviction
 * forgives some, so that the first lap of a new phase ends it.
 */
#define CREDIT_EARNED 16
#define CREDIT_LOST 8
#define DEBT 512
#define DEBT_FORGIVEN 2

/* The main queue goes round at least once in this time. It is a power of two. */
#define PERIOD (64 * RGC_TURNOVER)

/* Hits can renew references as fast as we clear them, so they count for only so many laps. */
#define LAPS 2

enum shortage {
	SHORT_OF_REGIONS,
	SHORT_OF_BYTES,
	SHORT_OF_EITHER, /* the device's limit, whose kind we are not told */
};

static inline enum shortage shortage_of(const struct regcache *cache,
					const struct rgc_partition *part)
{
	if (RGC_LIKELY(part->queues.regions >= rgc_max_regions_of(cache, part)))
		return SHORT_OF_REGIONS;
	return part->queues.bytes > rgc_max_bytes_of(cache, part) / 2 ? SHORT_OF_BYTES
								      : SHORT_OF_EITHER;
}

/* In parts of a turnover, and never 0 */
static inline uint32_t fraction(uint64_t part, uint64_t whole)
{
	if (RGC_UNLIKELY(part >= whole))
		return RGC_TURNOVER;
	if (part > UINT64_MAX / RGC_TURNOVER)
		return (uint32_t)(part / (whole / RGC_TURNOVER));
	return (uint32_t)(part * RGC_TURNOVER / whole) + 1;
}

/* How much of a turnover these are. In doubt it is the lesser, which remembers them for longer. */
static inline uint32_t share_of(const struct regcache *cache, const struct rgc_partition *part,
				size_t regions, size_t bytes)
{
	enum shortage shortage = shortage_of(cache, part);
	uint32_t share = RGC_TURNOVER;

	if (shortage != SHORT_OF_BYTES)
		share = fraction(regions, part->queues.regions);
	if (shortage != SHORT_OF_REGIONS)
		share = (uint32_t)rgc_min(share, fraction(bytes, part->queues.bytes));
	return share;
}

static inline bool probation_is_full(const struct regcache *cache, const struct rgc_partition *part)
{
	const struct rgc_queues *kept = &part->queues;
	const struct rgc_queue *probation = &kept->of[RGC_STAGE_PROBATION];
	enum shortage shortage = shortage_of(cache, part);

	return (shortage != SHORT_OF_BYTES &&
		probation->regions * PROBATION_SHARE > kept->regions) ||
	       (shortage != SHORT_OF_REGIONS && probation->bytes > kept->bytes / PROBATION_SHARE);
}

static inline enum rgc_stage choose_queue(const struct regcache *cache, struct rgc_partition *part,
					  bool spare_main)
{
	struct rgc_queues *kept = &part->queues;
	struct rgc_queue *proven = &kept->of[RGC_STAGE_MAIN];

	/* The next period begins once the clock has reached all that waited through the last. */
	if (RGC_UNLIKELY(kept->overdue) && !proven->last_old) {
		kept->overdue = false;
		proven->last_old = proven->tail;
	}
	if (!proven->head)
		return RGC_STAGE_PROBATION;
	if (kept->credit || kept->overdue)
		return RGC_STAGE_MAIN;
	if (spare_main || (kept->of[RGC_STAGE_PROBATION].head && probation_is_full(cache, part)))
		return RGC_STAGE_PROBATION;
	return RGC_STAGE_MAIN;
}

/* Returns what the account could not cover. */
static inline uint32_t deduct(uint32_t *account, uint32_t amount)
{
	uint32_t covered = (uint32_t)rgc_min(*account, amount);

	*account -= covered;
	return amount - covered;
}

/* For a region that is evicted, or that there is no room for. It lets time pass. */
static inline void note_eviction(struct regcache *cache, struct rgc_partition *part,
				 struct rgc_scope scope, struct rgc_range range,
				 enum rgc_removal_reason reason)
{
	struct rgc_queues *kept = &part->queues;
	uint32_t share = share_of(cache, part, 1, rgc_range_len(range));

	if (rgc_history_advance(&part->history, share) >= PERIOD)
		kept->overdue = true;
	rgc_history_note(&part->history, scope, range.start, reason);
	deduct(&kept->debt, DEBT_FORGIVEN * share);
}

/*
 * With no reference since the last sweep, the count is the whole truth. An idle entry is evicted. A
 * held one is parked off its queue, so that it is not looked at again and again.
 */
static bool evict_or_park(struct regcache *cache, struct rgc_partition *part,
			  struct rgc_entry *entry, uint64_t state, struct rgc_batch *batch)
{
	bool idle = (state & RGC_COUNT_MASK) == RGC_BIAS;
	bool proven = rgc_stage_of(entry) == RGC_STAGE_MAIN;
	uint64_t unbiased = state + RGC_UNBIASED - RGC_BIAS;

	if (state & RGC_REFERENCED ||
	    !atomic_compare_exchange_strong(&entry->state, &state,
					    idle ? unbiased & ~RGC_LIVE : unbiased))
		return false;
	if (RGC_UNLIKELY(!idle)) {
		rgc_queue_park(&part->queues, &cache->pool, entry);
		return false;
	}
	note_eviction(cache, part, rgc_entry_scope(entry), rgc_entry_range(entry),
		      proven ? RGC_REMOVAL_EVICTED : RGC_REMOVAL_EVICTED_UNPROVEN);
	rgc_entry_queue_dereg(cache, entry, batch);
	cache->stats.evictions++;
	return true;
}

/* One step of the clock, at the head of a queue. True if it evicted. */
static inline bool turn(struct regcache *cache, struct rgc_partition *part, enum rgc_stage stage,
			bool forgives, struct rgc_batch *batch)
{
	struct rgc_queues *kept = &part->queues;
	struct rgc_entry *entry = rgc_entry_at(&cache->pool, kept->of[stage].head);
	uint64_t state = entry->state;

	if (stage == RGC_STAGE_MAIN && kept->credit)
		deduct(&kept->credit, (state & RGC_REFERENCED ? CREDIT_LOST : 1) *
					      share_of(cache, part, 1, entry->region.len));
	if (RGC_UNLIKELY(state & RGC_REFERENCED)) {
		rgc_holds_sweep(&cache->holds, entry, 0);
		if (forgives) {
			rgc_queue_renew(kept, &cache->pool, entry);
			return false;
		}
		state = entry->state;
	}
	return evict_or_park(cache, part, entry, state, batch);
}

static inline bool evict_one(struct regcache *cache, struct rgc_partition *part, bool spare_main,
			     struct rgc_batch *batch)
{
	struct rgc_queues *kept = &part->queues;
	bool stay_in_main = false;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	for (size_t turns = 0;; turns++) {
		enum rgc_stage stage = RGC_UNLIKELY(stay_in_main) && kept->of[RGC_STAGE_MAIN].head
					       ? RGC_STAGE_MAIN
					       : choose_queue(cache, part, spare_main);

		if (RGC_UNLIKELY(!kept->of[stage].head))
			return false;
		/* Old references may use up the credit before we reach what is stale. */
		if (stage == RGC_STAGE_MAIN && kept->credit)
			stay_in_main = true;
		if (RGC_LIKELY(turn(cache, part, stage, turns < LAPS * kept->regions, batch)))
			return true;
	}
}

/* For a limit that all memory shares. The clocks take turns, so that they go round together. */
static RGC_NOINLINE bool evict_anywhere(struct regcache *cache, struct rgc_batch *batch)
{
	const size_t regions = rgc_kept(cache).regions;
	struct rgc_partition *part = cache->partitions.of;

	if (part->queues.regions == regions)
		return evict_one(cache, part, false, batch);
	for (size_t turns = 0; (part = rgc_partition_draw(&cache->partitions)); turns++)
		if (turn(cache, part, choose_queue(cache, part, false), turns < LAPS * regions,
			 batch))
			return true;
	return false;
}

void rgc_evict(struct regcache *cache, size_t count, struct rgc_batch *batch)
{
	while (count-- && evict_anywhere(cache, batch))
		;
}

bool rgc_evict_from(struct regcache *cache, uint32_t memory, size_t count, struct rgc_batch *batch)
{
	struct rgc_partition *part = rgc_partition_for(&cache->partitions, memory);
	size_t evicted = 0;

	while (evicted < count && evict_one(cache, part, false, batch))
		evicted++;
	return evicted;
}

struct neighbours {
	struct regcache *cache;
	struct rgc_batch *batch;
	uint32_t device;
};

static bool evict_neighbour(void *arg, struct rgc_entry *entry)
{
	const struct neighbours *of = arg;

	if (rgc_entry_scope(entry).memory != of->device || rgc_stage_of(entry) > RGC_STAGE_MAIN)
		return false;
	if (entry->state & RGC_REFERENCED)
		rgc_holds_sweep(&of->cache->holds, entry, 0);
	rgc_evict_entry(of->cache, entry, of->batch);
	return false;
}

void rgc_evict_from_bar(struct regcache *cache, uint32_t device, struct rgc_batch *batch)
{
	const struct regcache_region *gone;

	if (!rgc_evict_from(cache, device, 1, batch))
		return;
	gone = &rgc_entry_at(&cache->pool, batch->first)->region;
	rgc_set_visit_kind(&cache->live, REGCACHE_MEMORY_KIND(device),
			   rgc_range_round(rgc_range_of(gone->addr, gone->len), RGC_BAR_PAGE),
			   evict_neighbour, &(struct neighbours){ cache, batch, device });
}

void rgc_evict_to_limits(struct regcache *cache, struct rgc_batch *batch)
{
	RGC_FOR_EACH_PARTITION (part, &cache->partitions)
		while (RGC_UNLIKELY(part->queues.regions > rgc_max_regions_of(cache, part) ||
				    part->queues.bytes > rgc_max_bytes_of(cache, part)) &&
		       evict_one(cache, part, false, batch))
			;
}

bool rgc_evict_entry(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	return evict_or_park(cache, rgc_partition_of(&cache->partitions, entry), entry,
			     entry->state, batch);
}

/* Each partition may have as many regions as the backend can register, but not all at once. */
static RGC_NOINLINE bool make_room_in_backend(struct regcache *cache, struct rgc_batch *batch)
{
	while (rgc_kept(cache).regions >= cache->backend.max_regions)
		if (!evict_anywhere(cache, batch))
			return false;
	return true;
}

static bool is_giant(const struct regcache *cache, const struct rgc_partition *part, size_t len)
{
	return RGC_UNLIKELY(len > rgc_max_bytes_of(cache, part) / GIANT_SHARE) &&
	       part->queues.regions &&
	       len / GIANT_FACTOR > part->queues.bytes / part->queues.regions;
}

/* Learns from a region that is wanted again. Returns true if it has earned the main queue. */
static bool learn(struct regcache *cache, struct rgc_partition *part, size_t len,
		  struct rgc_removal removal)
{
	struct rgc_queues *kept = &part->queues;
	const struct rgc_queue *proven = &kept->of[RGC_STAGE_MAIN];
	uint32_t share;

	if (RGC_LIKELY(removal.reason < RGC_REMOVAL_EVICTED || removal.age > SOON))
		return false;
	share = share_of(cache, part, 1, len);
	if (removal.reason == RGC_REMOVAL_EVICTED) {
		kept->credit = 0;
		kept->debt = DEBT * (uint32_t)rgc_min(share, RGC_TURNOVER / DEBT);
		return false;
	}
	kept->credit = (uint32_t)rgc_min(kept->credit + deduct(&kept->debt, CREDIT_EARNED * share),
					 share_of(cache, part, proven->regions, proven->bytes));
	return true;
}

enum rgc_stage rgc_make_room(struct regcache *cache, struct rgc_partition *part,
			     const struct rgc_want *what, struct rgc_removal removal,
			     struct rgc_batch *batch)
{
	const struct rgc_queues *kept = &part->queues;
	const size_t max_regions = rgc_max_regions_of(cache, part);
	const size_t max_bytes = rgc_max_bytes_of(cache, part);
	struct rgc_history *history = &part->history;
	size_t len = rgc_range_len(what->range);
	bool came_back, spare_main;

	RGC_ASSERT_LOCKED(&cache->events.lock);
	/* It must remember as many as the cache could keep, were it full of what it now evicts. */
	if (RGC_UNLIKELY(kept->regions >= history->size ||
			 (history->evictions >= history->size && history->size < max_regions)))
		rgc_history_grow(history);
	if (RGC_UNLIKELY(len > max_bytes))
		return RGC_STAGE_UNCACHED;
	came_back = learn(cache, part, len, removal);
	spare_main = !came_back && is_giant(cache, part, len);
	while (kept->regions >= max_regions || kept->bytes > max_bytes - len) {
		/* Where only the count is short, a giant displaces one region like any other. */
		bool spare = spare_main && kept->bytes > max_bytes - len;

		if (RGC_UNLIKELY(!evict_one(cache, part, spare, batch))) {
			note_eviction(cache, part, what->scope, what->range,
				      RGC_REMOVAL_EVICTED_UNPROVEN);
			return RGC_STAGE_UNCACHED;
		}
	}
	if (RGC_UNLIKELY(cache->partitions.devices) && !make_room_in_backend(cache, batch))
		return RGC_STAGE_UNCACHED;
	return came_back ? RGC_STAGE_MAIN : RGC_STAGE_PROBATION;
}
