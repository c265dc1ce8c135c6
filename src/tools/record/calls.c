// SPDX-License-Identifier: BSD-2-Clause
/*
 * libregcache-record.so stands in front of these calls, so it meets every cache of the shared
 * library, an adapter's or the program's own. Hits never come here.
 */
#include "backend.h"
#include "base/base.h"
#include "base/sized.h"
#include "next.h"
#include "recorder.h"
#include "trace.h"
#include "usage.h"

RGC_FIND_NEXT(regcache_open)
RGC_FIND_NEXT(regcache_close)
RGC_FIND_NEXT(regcache_destroy)
RGC_FIND_NEXT(regcache_set_limits)
RGC_FIND_NEXT(regcache_suspend)
RGC_FIND_NEXT(regcache_resume)

/* The most that a setting can make a limit: the program's own outranks it, and the device's bounds
 * it. */
static size_t ceiling(size_t programs, size_t devices)
{
	return rgc_min(programs ? programs : SIZE_MAX, devices ? devices : SIZE_MAX);
}

int regcache_open(const struct regcache_backend *backend, const struct regcache_config *config,
		  struct regcache **cache)
{
	struct regcache_backend theirs, ours;
	struct regcache_config whole = { 0 };
	struct rgc_recorded *recorded = NULL;
	struct rgc_figures *figures = NULL;
	int err;

	/* What is malformed is the library's to refuse. */
	if (!rgc_sized_read(&theirs, sizeof(theirs), backend, sizeof(size_t)) && theirs.reg &&
	    theirs.dereg &&
	    (!config || !rgc_sized_read(&whole, sizeof(whole), config, sizeof(size_t))))
		figures = rgc_recorder_lock();
	if (figures) {
		recorded = rgc_caches_reserve(figures, whole.name);
		rgc_recorder_unlock();
	}
	if (!recorded)
		return RGC_NEXT(regcache_open)(backend, config, cache);

	recorded->backend = theirs;
	ours = rgc_counting_backend(recorded);
	err = RGC_NEXT(regcache_open)(&ours, config, cache);
	if (!err)
		rgc_trace_open(rgc_caches_id(recorded), *cache, &whole);
	rgc_recorder_lock();
	if (err) {
		rgc_caches_release(recorded);
	} else {
		recorded->cache = *cache;
		recorded->account->most_bytes = ceiling(whole.max_bytes, 0);
		recorded->account->most_regions = ceiling(whole.max_regions, theirs.max_regions);
	}
	rgc_recorder_unlock_after_change();
	return err;
}

/* Its last figures are taken now, and the recorder's thread leaves it alone. */
static struct rgc_recorded *withdraw(const struct regcache *cache)
{
	struct rgc_recorded *recorded;

	if (!rgc_recorder_lock())
		return NULL;
	recorded = rgc_caches_find(cache);
	if (recorded) {
		rgc_caches_count(recorded);
		recorded->cache = NULL;
	}
	rgc_recorder_unlock();
	return recorded;
}

static int end_cache(struct regcache *cache, int (*end)(struct regcache *cache))
{
	struct rgc_recorded *recorded = withdraw(cache);
	struct rgc_traced *traced = rgc_trace_before_close(cache);
	const int ret = end(cache);

	rgc_trace_after_close(traced, cache, ret >= 0);
	if (!recorded)
		return ret;
	rgc_recorder_lock();
	if (ret < 0)
		recorded->cache = cache;
	else
		rgc_caches_release(recorded);
	if (recorded->account)
		rgc_recorder_unlock_after_change();
	else
		rgc_recorder_unlock();
	return ret;
}

int regcache_close(struct regcache *cache)
{
	return end_cache(cache, RGC_NEXT(regcache_close));
}

int regcache_destroy(struct regcache *cache)
{
	return end_cache(cache, RGC_NEXT(regcache_destroy));
}

int regcache_set_limits(struct regcache *cache, const struct regcache_limits *limits)
{
	int err = RGC_NEXT(regcache_set_limits)(cache, limits);

	if (!err)
		rgc_trace_limits(cache);
	return err;
}

/* The process must then have no thread of ours. */
int regcache_suspend(void)
{
	int err = RGC_NEXT(regcache_suspend)();

	if (!err)
		rgc_recorder_suspend(true);
	return err;
}

int regcache_resume(void)
{
	int err = RGC_NEXT(regcache_resume)();

	if (!err)
		rgc_recorder_suspend(false);
	return err;
}

void rgc_record_passed(const char *reason)
{
	struct rgc_figures *figures = rgc_recorder_lock();

	if (!figures)
		return;
	for (size_t i = 0; i < RGC_RECORD_REASONS; i++) {
		if (!figures->passed[i].reason)
			figures->passed[i].reason = reason;
		if (!strcmp(figures->passed[i].reason, reason)) {
			figures->passed[i].count++;
			break;
		}
	}
	rgc_recorder_unlock_after_change();
}
