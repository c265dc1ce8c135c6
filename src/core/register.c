/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/register.h"

#include <string.h>

#include "core/room.h"
#include "os/limits.h"
#include "os/syscall.h"

static bool means_full(int err)
{
	return err == -ENOMEM || err == -ENOSPC || err == -EAGAIN;
}

/* A reader with a stale guess may be looking at these three. */
static void set_bounds(struct regcache_region *region, const struct rgc_want *what)
{
	RGC_WRITE_ONCE(&region->addr, what->range.start);
	RGC_WRITE_ONCE(&region->len, rgc_range_len(what->range));
	RGC_WRITE_ONCE(&region->access, what->access);
}

static int call_reg(struct regcache *cache, const struct regcache_request *req,
		    const struct rgc_want *what, struct regcache_region *region,
		    struct rgc_tally *tally)
{
	bool timed = cache->config.flags & REGCACHE_TIME_REG;
	uint64_t start = timed ? rgc_now_ns() : 0;
	int err;

	RGC_ASSERT_NO_LOCKS();
	set_bounds(region, what);
	region->iova = what->range.start;
	region->lkey = region->rkey = 0;
	region->desc = NULL;
	if (cache->backend.data_size)
		memset(regcache_region_data(region), 0, cache->backend.data_size);
	rgc_thread.callbacks++;
	err = cache->backend.reg(cache->backend.ctx, req, region);
	set_bounds(region, what); /* the tree and the watch rest on them */
	if (timed)
		tally->ns += rgc_now_ns() - start;
	tally->errors += err != 0;
	err = err > 0 ? -err : err;
	RGC_LOG_DEBUG(&cache->config.log,
		      "reg: addr=%#lx len=%zu access=%#x space=%lu memory=%#x rkey=%#lx result=%d",
		      region->addr, region->len, region->access, req->space, req->memory,
		      region->rkey, err);
	rgc_thread.callbacks--; /* after the log, whose callback must not wait for this miss */
	return err;
}

/* Merging and large alignments can make a request many times as long as it need be. */
static bool is_optional(const struct regcache *cache, const struct regcache_request *req,
			size_t len)
{
	size_t align = rgc_max(cache->backend.align, rgc_page_size());

	return len / 2 > rgc_range_len(rgc_range_round(rgc_range_of(req->addr, req->len), align));
}

static RGC_NOINLINE int make_room_and_retry(struct regcache *cache,
					    const struct regcache_request *req,
					    const struct rgc_want *what, struct rgc_entry *entry,
					    struct rgc_tally *tally, uint64_t done_before, int err)
{
	size_t len = rgc_range_len(what->range);
	struct rgc_effort effort;

	rgc_effort_begin(&effort, cache, what, is_optional(cache, req, len));
	while (rgc_effort_step(&effort, done_before)) {
		done_before = cache->inflight_ops_done;
		err = call_reg(cache, req, what, &entry->region, tally);
		if (!means_full(err))
			return err;
	}
	rgc_effort_failed(&effort);
	tally->spared = effort.plea.modest;
	return err;
}

int rgc_register(struct regcache *cache, const struct regcache_request *req,
		 const struct rgc_want *what, struct rgc_entry *entry, struct rgc_tally *tally)
{
	uint64_t done_before = cache->inflight_ops_done;
	int err = call_reg(cache, req, what, &entry->region, tally);

	if (RGC_UNLIKELY(err) && means_full(err))
		return make_room_and_retry(cache, req, what, entry, tally, done_before, err);
	return err;
}

RGC_NOINLINE void rgc_explain_failure(struct regcache *cache, const struct rgc_want *what, int err,
				      bool spared)
{
	const char *why = spared ? "evicting all that was idle has just failed for a like request"
				 : "nothing idle is left to evict";
	size_t memlock = rgc_memlock_limit();
	char limit[160] = "";

	if (err == -ENOMEM && memlock != SIZE_MAX)
		rgc_append(limit, sizeof(limit), "; %s, and RLIMIT_MEMLOCK (ulimit -l) is %zu KiB",
			   why, memlock >> 10);
	else if (means_full(err))
		rgc_append(limit, sizeof(limit), "; %s: held regions fill the device's limit", why);
	rgc_log(&cache->config.log, REGCACHE_LOG_ERROR, "cannot register %zu bytes at %#lx: %s%s",
		rgc_range_len(what->range), (unsigned long)what->range.start, rgc_error_text(err),
		limit);
}
