/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/open.h"

#include <unistd.h>

#include "base/sized.h"
#include "core/inspect.h"
#include "core/invalidate.h"
#include "core/process.h"
#include "core/reap.h"
#include "core/stage.h"
#include "monitor/watch/trust.h"
#include "os/syscall.h"
#include "runtime/fork.h"

#define BACKEND_SIZE_1_0 RGC_SIZE_THROUGH(struct regcache_backend, dereg)
#define BACKEND_FLAGS                                                                              \
	((uint32_t)(REGCACHE_BACKEND_ANY_THREAD | REGCACHE_BACKEND_FLUSH_ON_FORK |                 \
		    REGCACHE_BACKEND_FOLLOWS_WRITES | REGCACHE_BACKEND_VAGUE_ERRORS |              \
		    REGCACHE_BACKEND_PARALLEL | REGCACHE_BACKEND_ON_DEMAND))
#define MAX_DATA_SIZE ((size_t)64 << 10)

/* Spells out its defaults. Returns NULL, or what is wrong. */
static const char *read_backend(const struct regcache_backend *theirs,
				struct regcache_backend *ours)
{
	if (rgc_sized_read(ours, sizeof(*ours), theirs, BACKEND_SIZE_1_0))
		return "it is NULL, its size is not set, or it has fields that this version lacks";
	if (!ours->reg || !ours->dereg)
		return "it needs both reg() and dereg()";
	if (ours->flags & ~BACKEND_FLAGS || ours->access & ~RGC_RIGHTS)
		return "it has unknown flags or rights";
	if (ours->align & (ours->align - 1))
		return "its alignment is not a power of two";
	if (ours->data_size > MAX_DATA_SIZE)
		return "its data_size is over 64 KiB";
	ours->align = ours->align ? ours->align : 1;
	ours->max_len = ours->max_len ? ours->max_len : SIZE_MAX;
	ours->access = ours->access ? ours->access : RGC_RIGHTS;
	ours->max_regions = ours->max_regions ? ours->max_regions : SIZE_MAX;
	return NULL;
}

static void log_monitor(const struct regcache *cache, const struct regcache_monitor_info *info)
{
	static const char *const names[] = {
		"hooks", "uffd", "probe", "reloc", "the host's word", "kdreg2",
	};
	char live[64] = "";

	for (size_t i = 0; i < RGC_COUNT(names); i++)
		if (info->live & 1u << i)
			rgc_append(live, sizeof(live), "%s%s", live[0] ? " + " : "", names[i]);
	rgc_log(&cache->config.log, info->missing ? REGCACHE_LOG_WARN : REGCACHE_LOG_INFO,
		"monitor %s: %s%s%s", info->name, live[0] ? live : "none, so nothing is kept",
		info->reason[0] ? ". " : "", info->reason);
}

static int refuse_watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	(void)ctx, (void)addr, (void)len, (void)token;
	return -ENOTSUP;
}

/* Whoever borrows it keeps nothing on its word, unless their regions follow their pages too. */
static int open_no_watch(struct regcache_monitor_info *info, struct regcache_monitor **monitor)
{
	const struct regcache_monitor_ops ops = { .size = sizeof(ops),
						  .watch = refuse_watch,
						  .name = "on-demand" };
	int err = regcache_monitor_create(&ops, monitor);

	return err ? err : regcache_monitor_query(*monitor, info);
}

static int choose_monitor(struct regcache *cache, struct regcache_monitor **monitor)
{
	const struct rgc_config *config = &cache->config;
	struct regcache_monitor_info info = { .size = sizeof(info) };
	int err;

	cache->owns_monitor = config->disabled || !config->monitor;
	if (!config->disabled && !config->monitor &&
	    cache->backend.flags & REGCACHE_BACKEND_ON_DEMAND &&
	    strcmp(config->monitor_name, RGC_MONITOR_NONE) != 0) {
		err = open_no_watch(&info, monitor);
	} else if (cache->owns_monitor) {
		err = rgc_monitor_open(config->disabled ? RGC_MONITOR_NONE : config->monitor_name,
				       &info, monitor);
	} else {
		*monitor = config->monitor;
		err = regcache_monitor_query(*monitor, &info);
	}
	if (err == -ENOTSUP)
		rgc_log(&config->log, REGCACHE_LOG_ERROR, "monitor %s does not work here. %s",
			info.name, info.reason);
	if (err)
		return err;
	log_monitor(cache, &info);
	if (!info.live) /* That has been said. */
		cache->warned = 1u << RGC_UNWATCHED_NO_MONITOR;
	return 0;
}

int rgc_cache_start(struct regcache *cache)
{
	int err = 0;

	rgc_monitor_reinit_after_fork(cache->host.monitor);
	rgc_lock(&cache->setup);
	if (!cache->ready) {
		err = rgc_index_init(&cache->index);
		if (!err)
			err = rgc_entry_pool_init(&cache->pool, cache->backend.data_size,
						  ++cache->generation);
		cache->holds.may_be_exclusive = !cache->config.disabled && rgc_rseq_works();
		cache->ready = !err;
	}
	rgc_unlock(&cache->setup);
	return err;
}

static void unsubscribe(struct regcache *cache)
{
	rgc_monitor_unsubscribe(cache->host.monitor, &cache->host.subscriber);
	for (uint32_t i = 0; i < cache->device_count; i++)
		rgc_monitor_unsubscribe(cache->devices[i].monitor, &cache->devices[i].subscriber);
}

/* A forked child's copy of its parent's entries stays mapped: they may still be looked at. */
static void free_cache(struct regcache *cache)
{
	if (cache->owns_monitor && cache->host.monitor)
		regcache_monitor_close(cache->host.monitor);
	rgc_trust_release(&cache->trust);
	rgc_event_queue_destroy(&cache->events);
	rgc_keys_destroy(&cache->keys);
	RGC_FOR_EACH_PARTITION (part, &cache->partitions)
		rgc_history_destroy(&part->history);
	rgc_index_destroy(&cache->index);
	rgc_entry_pool_destroy(&cache->pool);
	rgc_holds_destroy(&cache->holds);
	rgc_wiped_unmap(cache, sizeof(*cache), RGC_CACHE_INHERITED);
}

int regcache_open(const struct regcache_backend *backend, const struct regcache_config *config,
		  struct regcache **cache)
{
	struct regcache_monitor *monitor = NULL;
	struct regcache_backend device;
	struct rgc_config settings;
	struct regcache *fresh;
	const char *problem = read_backend(backend, &device);
	int err = rgc_config_read(config, &settings);

	if (problem)
		rgc_log(&settings.log, REGCACHE_LOG_ERROR, "the backend is refused: %s", problem);
	if (err || problem || !cache)
		return -EINVAL;
	fresh = rgc_wiped_map(sizeof(*fresh), RGC_CACHE_INHERITED);
	if (!fresh)
		return -ENOMEM;
	fresh->backend = device;
	fresh->config = settings;
	fresh->config.max_regions = rgc_min(settings.max_regions, device.max_regions);
	fresh->config.max_device_regions = rgc_min(settings.max_device_regions, device.max_regions);
	fresh->max_regions_asked = fresh->config.max_regions;
	fresh->exact_rights = settings.flags & REGCACHE_EXACT_ACCESS ? RGC_REMOTE_RIGHTS : 0;
	fresh->plain_mask = rgc_access_seq(fresh->exact_rights, RGC_SEQ_NOT_PLAIN);

	if (!settings.disabled)
		rgc_rseq_enrol_if_alone();
	err = choose_monitor(fresh, &monitor);
	if (err)
		goto out_free;
	fresh->needs_no_watch =
		device.flags & REGCACHE_BACKEND_ON_DEMAND && monitor->ops.watch == refuse_watch;
	fresh->checks_forks = rgc_fork_needs_checks();
	fresh->gate_mask = fresh->checks_forks ? RGC_GATE_ALWAYS : monitor->gate_mask;
	rgc_subscribe(fresh, &fresh->host, monitor, REGCACHE_MEMORY_HOST);
	err = rgc_cache_start(fresh);
	if (!err)
		err = rgc_process_add(fresh);
	if (err)
		goto out_stop;
	*cache = fresh;
	return 0;

out_stop:
	unsubscribe(fresh);
out_free:
	free_cache(fresh);
	return err;
}

static bool is_held(void *holds, struct rgc_entry *entry)
{
	return entry->state & RGC_UNBIASED || rgc_holds_count(holds, entry);
}

static bool is_anything_held(struct regcache *cache)
{
	bool held;

	rgc_cache_lock(cache);
	held = cache->entries != rgc_kept(cache).regions ||
	       rgc_set_visit_all(&cache->live, is_held, &cache->holds);
	rgc_cache_unlock(cache);
	return held;
}

/* Another thread's put may have let go of its region and still be deregistering. */
static void await_inflight_ops(struct regcache *cache)
{
	uint64_t begun;

	rgc_cache_lock(cache);
	begun = cache->inflight_ops_begun;
	rgc_cache_unlock(cache);
	while (cache->inflight_ops_done < begun)
		rgc_nap(RGC_NAP_NS);
}

/* dereg() may unmap, and so kill regions that the same flush had not reached. */
static void flush_all(struct regcache *cache)
{
	while (regcache_flush(cache, REGCACHE_FLUSH_IDLE) > 0)
		;
}

/* Returns how many holds the entry had. It is in the batch if it was in use at all. */
static uint32_t end_holds(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch)
{
	uint32_t holds;

	if (!(entry->state & RGC_COUNT_MASK))
		return 0;
	rgc_entry_revoke(cache, entry, batch);
	holds = (uint32_t)(atomic_fetch_and(&entry->state, ~RGC_COUNT_MASK) & RGC_COUNT_MASK);
	if (holds)
		rgc_entry_queue_dereg(cache, entry, batch);
	return holds;
}

/* By the pool, since a revoked region is in no tree. Returns how many there were. */
static int dereg_held(struct regcache *cache)
{
	struct rgc_batch batch = { 0 };
	int count = 0;

	rgc_cancel_off();
	rgc_cache_lock(cache);
	for (uint32_t id = 0; (id = rgc_entry_pool_next(&cache->pool, id));) {
		struct rgc_entry *entry = rgc_entry_at(&cache->pool, id);
		uint32_t holds = end_holds(cache, entry, &batch);

		if (!holds)
			continue;
		count++;
		rgc_cache_unlock(cache);
		rgc_log(&cache->config.log, REGCACHE_LOG_WARN,
			"deregistering %zu bytes at %#lx with rkey %#lx, which are still held: holds=%u",
			entry->region.len, (unsigned long)entry->region.addr,
			(unsigned long)entry->region.rkey, holds);
		rgc_cache_lock(cache);
	}
	rgc_unlock_and_dereg_uncancellable(cache, batch);
	rgc_cancel_restore();
	return count;
}

/* Returns how many regions were held. */
static int close_cache(struct regcache *cache, bool even_if_held)
{
	int held = 0;

	if (!cache)
		return -EINVAL;
	rgc_fork_check();
	if (!even_if_held && is_anything_held(cache)) {
		rgc_log(&cache->config.log, REGCACHE_LOG_WARN,
			"cannot close while a region is held");
		return -EBUSY;
	}
	if (cache->owns_monitor && cache->host.monitor->users > 1) {
		rgc_log(&cache->config.log, REGCACHE_LOG_WARN,
			"cannot close while a listener or another cache uses this one's monitor");
		return -EBUSY;
	}
	rgc_process_remove(cache);
	rgc_reaper_stop(cache);
	if (cache->config.print_stats && cache->ready)
		rgc_print_stats(cache, STDERR_FILENO);
	flush_all(cache);
	if (even_if_held) {
		held = dereg_held(cache);
		flush_all(cache);
	}
	await_inflight_ops(cache);
	RGC_ASSERT(!cache->entries && !rgc_kept(cache).regions && !rgc_kept(cache).bytes &&
		   !cache->pending && !cache->poll.ring.count);
	unsubscribe(cache);
	if (cache->backend.close)
		cache->backend.close(cache->backend.ctx);
	free_cache(cache);
	return held;
}

int regcache_close(struct regcache *cache)
{
	return close_cache(cache, false);
}

int regcache_destroy(struct regcache *cache)
{
	return close_cache(cache, true);
}
