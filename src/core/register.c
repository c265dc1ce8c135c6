/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/register.h"

#include <string.h>

#include "core/evict.h"
#include "core/invalidate.h"
#include "core/reap.h"
#include "os/limits.h"
#include "os/syscall.h"

/* Other threads can take the room that we make, but not for ever. */
#define MAX_ROUNDS 1000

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

/* Returns true if anything has been deregistered, by any thread, since `done_before`. */
static RGC_NOINLINE bool free_some(struct regcache *cache, size_t count, uint64_t done_before)
{
	struct rgc_batch batch;
	uint64_t begun;

	rgc_cache_lock(cache);
	batch = rgc_take_dead(cache);
	if (!batch.count)
		rgc_evict(cache, count, &batch);
	begun = cache->inflight_ops_begun;
	rgc_unlock_and_dereg(cache, batch);
	/* Inside a callback, the unfinished dereg() may be this thread's own. */
	while (!rgc_thread.callbacks && cache->inflight_ops_done == done_before &&
	       begun > done_before)
		rgc_nap(RGC_NAP_NS);
	return cache->inflight_ops_done != done_before;
}

int rgc_register(struct regcache *cache, const struct regcache_request *req,
		 const struct rgc_want *what, struct rgc_entry *entry, struct rgc_tally *tally)
{
	size_t count = 1;

	for (int round = 0;; round++) {
		uint64_t done_before = cache->inflight_ops_done;
		int err = call_reg(cache, req, what, &entry->region, tally);

		if (!means_full(err) || round == MAX_ROUNDS ||
		    !free_some(cache, count, done_before))
			return err;
		count = rgc_min(2 * count, UINT32_MAX);
	}
}

RGC_NOINLINE void rgc_explain_failure(struct regcache *cache, const struct rgc_want *what, int err)
{
	size_t memlock = rgc_memlock_limit();
	char limit[160] = "";

	if (err == -ENOMEM && memlock != SIZE_MAX)
		rgc_append(
			limit, sizeof(limit),
			"; nothing idle is left to evict, and RLIMIT_MEMLOCK (ulimit -l) is %zu KiB",
			memlock >> 10);
	else if (means_full(err))
		rgc_append(limit, sizeof(limit),
			   "; nothing idle is left to evict: held regions fill the device's limit");
	rgc_log(&cache->config.log, REGCACHE_LOG_ERROR, "cannot register %zu bytes at %#lx: %s%s",
		rgc_range_len(what->range), (unsigned long)what->range.start, rgc_error_text(err),
		limit);
}
