// SPDX-License-Identifier: BSD-2-Clause
/*
 * libregcache-record.so stands in front of these calls, so it meets every cache of the shared
 * library, an adapter's or the program's own. Hits never come here.
 */
#include "backend.h"
#include "base/sized.h"
#include "next.h"
#include "recorder.h"
#include "trace.h"
#include "usage.h"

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
		rgc_recorder_unlock_after_change();
	}
	if (!recorded)
		return RGC_NEXT(regcache_open)(backend, config, cache);

	recorded->backend = theirs;
	ours = rgc_counting_backend(recorded);
	err = RGC_NEXT(regcache_open)(&ours, config, cache);
	if (!err)
		rgc_trace_open(rgc_caches_id(recorded), *cache, &whole);
	rgc_recorder_lock();
	if (err)
		rgc_caches_release(recorded);
	else
		recorded->cache = *cache;
	rgc_recorder_unlock_after_change();
	return err;
}

static int end_cache(struct regcache *cache, int (*end)(struct regcache *cache))
{
	struct rgc_recorded *recorded;
	int ret;

	if (!rgc_recorder_lock())
		return end(cache);
	recorded = rgc_caches_find(cache);
	if (recorded) {
		rgc_caches_count(recorded);
		recorded->cache = NULL;
	}
	rgc_recorder_unlock();
	if (!recorded)
		return end(cache);

	rgc_trace_before_close(rgc_caches_id(recorded));
	ret = end(cache);
	rgc_trace_after_close(rgc_caches_id(recorded), cache, ret >= 0);
	rgc_recorder_lock();
	if (ret < 0)
		recorded->cache = cache;
	else
		rgc_caches_release(recorded);
	if (ret < 0 || !recorded->account)
		rgc_recorder_unlock();
	else
		rgc_recorder_unlock_after_close();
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
