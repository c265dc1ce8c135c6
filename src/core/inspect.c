/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/inspect.h"

#include <inttypes.h>
#include <regcache/inspect.h>
#include <unistd.h>

#include "base/sized.h"
#include "core/invalidate.h"
#include "os/syscall.h"
#include "runtime/thread.h"

#define STATS_SIZE_1_0 RGC_SIZE_THROUGH(struct regcache_stats, hits)

const char *regcache_version(void)
{
	return RGC_VERSION;
}

int regcache_in_callback(void)
{
	return rgc_thread.callbacks != 0;
}

/* Takes the lock, once the changes that have returned have reached the cache. */
static void settle_and_lock(struct regcache *cache)
{
	if (rgc_cache_is_ready(cache))
		rgc_monitor_admit(cache->host.monitor, (struct rgc_range){ 0, 0 });
	rgc_cache_lock(cache);
}

int regcache_read_stats(struct regcache *cache, struct regcache_stats *stats)
{
	struct regcache_stats ours;

	if (!cache || rgc_sized_check(stats, STATS_SIZE_1_0))
		return -EINVAL;
	settle_and_lock(cache);
	ours = cache->stats;
	ours.regions = rgc_kept(cache).regions;
	ours.bytes = rgc_kept(cache).bytes;
	ours.device_regions = ours.regions - cache->partitions.of->queues.regions;
	ours.device_bytes = ours.bytes - cache->partitions.of->queues.bytes;
	rgc_cache_unlock(cache);
	ours.hits = rgc_holds_hits(&cache->holds);
	ours.misuses = cache->misuses + cache->holds.overdrawn;
	ours.dereg_errors = cache->dereg_errors;
	if (rgc_suspended)
		ours.fallbacks |= REGCACHE_FALLBACK_SUSPENDED;
	if (cache->ready && cache->host.monitor->class->fallbacks)
		ours.fallbacks |= cache->host.monitor->class->fallbacks(cache->host.monitor);
	rgc_sized_write(stats, &ours, sizeof(ours));
	return 0;
}

/* Keeps a name to one word, so that it cannot pass for other fields or lines. */
static void append_word(char *line, size_t size, const char *label, const char *word)
{
	rgc_append(line, size, " %s=", label);
	for (word = *word ? word : "-"; *word; word++)
		rgc_append(line, size, "%c",
			   (unsigned char)*word <= ' ' || *word == '=' ? '_' : *word);
}

int rgc_print_stats(struct regcache *cache, int fd)
{
#define FIELD(name)                                                                                \
	{                                                                                          \
#name, offsetof(struct regcache_stats, name)                                       \
	}
	static const struct {
		const char *name;
		size_t offset;
	} fields[] = {
		FIELD(hits),
		FIELD(misses),
		FIELD(merges),
		FIELD(upgrades),
		FIELD(evictions),
		FIELD(invalidations),
		FIELD(unwatched),
		FIELD(reg_errors),
		FIELD(dereg_errors),
		FIELD(regions),
		FIELD(bytes),
		FIELD(dead_bytes),
		FIELD(miss_new),
		FIELD(miss_evicted),
		FIELD(miss_invalidated),
		FIELD(miss_rights),
		FIELD(miss_unwatched),
		FIELD(miss_private),
		FIELD(unwatched_no_monitor),
		FIELD(unwatched_shared),
		FIELD(unwatched_changing),
		FIELD(unwatched_refused),
		FIELD(over_limit),
		FIELD(reg_ns),
	};
#undef FIELD
	struct regcache_stats stats = { .size = sizeof(stats) };
	char line[1408] = "regcache:";
	uint64_t value;

	regcache_read_stats(cache, &stats);
	append_word(line, sizeof(line), "name", cache->config.log.name);
	rgc_append(line, sizeof(line), " pid=%d", (int)getpid());
	append_word(line, sizeof(line), "monitor", cache->host.monitor->name);
	for (size_t i = 0; i < RGC_COUNT(fields); i++) {
		memcpy(&value, (const char *)&stats + fields[i].offset, sizeof(value));
		rgc_append(line, sizeof(line), " %s=%" PRIu64, fields[i].name, value);
	}
	value = stats.misses ? stats.reg_ns / stats.misses * stats.hits / 1000 : 0;
	rgc_append(line, sizeof(line), " saved_us=%" PRIu64, value);
	rgc_append(line, sizeof(line), " fallbacks=%" PRIu64 " misuses=%" PRIu64, stats.fallbacks,
		   stats.misuses);
	rgc_append(line, sizeof(line), " deferred=%" PRIu64 " expired=%" PRIu64, stats.deferred,
		   stats.expired);
	rgc_append(line, sizeof(line), " device_regions=%" PRIu64 " device_bytes=%" PRIu64 "\n",
		   stats.device_regions, stats.device_bytes);
	return rgc_write_all(fd, line, strlen(line));
}

static struct regcache_region_info describe(struct regcache *cache, struct rgc_entry *entry)
{
	enum rgc_stage stage = rgc_stage_of(entry);
	bool hot = stage == RGC_STAGE_MAIN || stage == RGC_STAGE_PARKED_MAIN ||
		   (rgc_is_kept(entry) && entry->state & RGC_REFERENCED);

	RGC_ASSERT_LOCKED(&cache->events.lock);
	return (struct regcache_region_info){
		.size = sizeof(struct regcache_region_info),
		.region = entry->region,
		.space = rgc_entry_scope(entry).space,
		.memory = rgc_entry_scope(entry).memory,
		.holds = rgc_holds_count(&cache->holds, entry),
		.flags = (stage < RGC_STAGE_UNCACHED ? REGCACHE_REGION_KEPT : 0u) |
			 (hot ? REGCACHE_REGION_HOT : 0u),
	};
}

struct sighting {
	struct rgc_node node;
	struct regcache_region_info info;
};

struct snapshot {
	struct regcache *cache;
	struct sighting *sightings;
	size_t count;
};

static bool add_sighting(void *arg, struct rgc_entry *entry)
{
	struct snapshot *snapshot = arg;

	snapshot->sightings[snapshot->count++].info = describe(snapshot->cache, entry);
	return false;
}

int regcache_walk(struct regcache *cache,
		  int (*visit)(void *arg, const struct regcache_region_info *info), void *arg)
{
	struct snapshot snapshot = { .cache = cache };
	struct rgc_tree by_address = { 0 };
	int result = 0;
	size_t size;

	if (!cache || !visit)
		return -EINVAL;
	settle_and_lock(cache);
	size = (cache->entries + 1) * sizeof(*snapshot.sightings);
	snapshot.sightings = rgc_map(size);
	if (snapshot.sightings) {
		rgc_set_visit_all(&cache->live, add_sighting, &snapshot);
		rgc_set_visit_all(&cache->uncached, add_sighting, &snapshot);
	}
	rgc_cache_unlock(cache);
	if (!snapshot.sightings)
		return -ENOMEM;
	/* qsort() would allocate. */
	for (struct sighting *at = snapshot.sightings; snapshot.count--; at++)
		rgc_tree_insert(&by_address, NULL, &at->node,
				rgc_range_of(at->info.region.addr, at->info.region.len), NULL);
	RGC_TREE_FOR_EACH (node, &by_address, NULL, RGC_EVERYTHING) {
		result = visit(arg, &RGC_OWNER(node, struct sighting, node)->info);
		if (result)
			break;
	}
	rgc_unmap(snapshot.sightings, size);
	return result;
}

static int print_region(void *fd, const struct regcache_region_info *info)
{
	const struct regcache_region *region = &info->region;
	char line[320] = "";

	rgc_append(line, sizeof(line),
		   "region: addr=%#" PRIxPTR " len=%zu access=%#x space=%" PRIu64
		   " memory=%#x lkey=%#" PRIx64 " rkey=%#" PRIx64 " holds=%u kept=%d hot=%d\n",
		   region->addr, region->len, region->access, info->space, info->memory,
		   region->lkey, region->rkey, info->holds, !!(info->flags & REGCACHE_REGION_KEPT),
		   !!(info->flags & REGCACHE_REGION_HOT));
	return rgc_write_all(*(const int *)fd, line, strlen(line));
}

int regcache_dump(struct regcache *cache, int fd)
{
	int err = cache ? rgc_print_stats(cache, fd) : -EINVAL;

	return err ? err : regcache_walk(cache, print_region, &fd);
}
