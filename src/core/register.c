/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/register.h"

#include <string.h>
#include <sys/mman.h>

#include "core/extent.h"
#include "core/invalidate.h"
#include "core/poll.h"
#include "core/reap.h"
#include "core/room.h"
#include "os/limits.h"
#include "os/memory.h"
#include "os/syscall.h"

/* A device that stays full fails every miss, so each looks at only so many for freed memory. */
#define POLLS_WHEN_FULL 128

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
	bool timed = RGC_UNLIKELY(cache->config.flags & REGCACHE_TIME_REG);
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

/* A registration that has failed, and is being tried again. */
struct retry {
	struct regcache *cache;
	const struct regcache_request *req;
	const struct rgc_want *what;
	struct rgc_entry *entry;
	struct rgc_tally *tally;
	uint64_t done_before; /* inflight_ops_done, before its last call */
	int err;
};

static int retry_reg(struct retry *retry)
{
	retry->done_before = retry->cache->inflight_ops_done;
	retry->err = call_reg(retry->cache, retry->req, retry->what, &retry->entry->region,
			      retry->tally);
	return retry->err;
}

/* The request in whole pages. Merging and large alignments can make it many times as long. */
static size_t needed_len(const struct retry *retry)
{
	size_t align = rgc_max(retry->cache->backend.align, rgc_page_size());

	return rgc_range_len(
		rgc_range_round(rgc_range_of(retry->req->addr, retry->req->len), align));
}

static void make_room_and_retry(struct retry *retry)
{
	struct rgc_effort effort;

	rgc_effort_begin(&effort, retry->cache, retry->what,
			 rgc_range_len(retry->what->range) / 2 > needed_len(retry));
	while (rgc_effort_step(&effort, retry->done_before))
		if (!means_full(retry_reg(retry)))
			return;
	rgc_effort_failed(&effort);
	retry->tally->spared = effort.plea.modest;
}

/* Whether the device takes this byte now. The registration is undone at once. */
static bool takes_byte(const struct retry *retry, const struct regcache_request *req,
		       uint32_t access)
{
	struct regcache *cache = retry->cache;
	struct regcache_region *region = &retry->entry->region;
	const struct rgc_want want = {
		.range = rgc_range_round(rgc_range_of(req->addr, 1), cache->backend.align),
		.access = access,
	};

	if (call_reg(cache, req, &want, region, retry->tally))
		return false;
	rgc_thread.callbacks++;
	RGC_LOG_DEBUG(&cache->config.log, "dereg: addr=%#lx len=%zu rkey=%#lx", region->addr,
		      region->len, region->rkey);
	cache->dereg_errors += cache->backend.dereg(cache->backend.ctx, region) != 0;
	rgc_thread.callbacks--;
	return true;
}

static bool takes_byte_at(const struct retry *retry, size_t offset)
{
	struct regcache_request req = *retry->req;

	req.addr += offset;
	req.fd_offset += offset;
	req.len = 1;
	return takes_byte(retry, &req, retry->what->access);
}

/* If so, the address and the rights are good, and the device objects to the length. */
static bool takes_both_ends(const struct retry *retry)
{
	return takes_byte_at(retry, 0) && takes_byte_at(retry, retry->req->len - 1);
}

/* Nothing can be wrong with fresh host memory and no rights. */
static bool takes_anything(const struct retry *retry)
{
	const size_t size = rgc_max(retry->cache->backend.align, rgc_page_size());
	void *scratch = rgc_map_aligned(size, size);
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)scratch,
		.len = 1,
		.space = retry->req->space,
		.arg = retry->req->arg,
	};
	bool taken = scratch && takes_byte(retry, &req, 0);

	/* Through libc, so that a cache below the backend hears of it too. */
	if (scratch)
		munmap(scratch, size);
	return taken;
}

/* What the monitor of a device can tell of a request's addresses */
enum pointer {
	MAYBE_GOOD,
	GOOD,
	BAD
};

static enum pointer judge_pointer(const struct retry *retry)
{
	const struct regcache_request *req = retry->req;
	const struct rgc_subscription *device = rgc_device_subscription(retry->cache, req->memory);
	const bool accepted = rgc_entry_watcher(retry->entry);

	if (!device)
		return MAYBE_GOOD;
	/* A monitor with tokens stays the watcher of all that it accepts. */
	if (!device->monitor->ops.extent)
		return rgc_monitor_has_tokens(device->monitor) && !rgc_is_private(req) && !accepted
			       ? BAD
			       : MAYBE_GOOD;
	if (accepted || rgc_extent_is_allocated(device->monitor, rgc_range_of(req->addr, req->len)))
		return GOOD;
	/* A private dmabuf's address may be made up, and a bad descriptor gives another error. */
	return req->flags & REGCACHE_GET_DMABUF && rgc_is_private(req) ? GOOD : BAD;
}

/* In the host's memory, whole pages and more rights are the rule. */
static bool is_widened(const struct retry *retry)
{
	const struct regcache_request *req = retry->req;
	const size_t len = rgc_range_len(retry->what->range);

	if (!REGCACHE_MEMORY_KIND(req->memory))
		return len > needed_len(retry);
	return retry->what->access != req->access ||
	       len > rgc_range_len(rgc_range_round(rgc_range_of(req->addr, req->len),
						   retry->cache->backend.align));
}

/*
 * The ionic driver gives EINVAL for whatever its firmware refuses. A GPU whose BAR is full gives
 * EFAULT, which for host memory always means a bad address.
 */
static bool may_mean_full(const struct retry *retry)
{
	const bool vague = retry->cache->backend.flags & REGCACHE_BACKEND_VAGUE_ERRORS;
	const bool in_device = REGCACHE_MEMORY_KIND(retry->req->memory);

	/* What was added may be the trouble, and the exact request is tried next. */
	if (!(retry->err == -EINVAL ? vague : retry->err == -EFAULT && in_device) ||
	    is_widened(retry))
		return false;
	return !in_device || (vague ? judge_pointer(retry) != BAD : judge_pointer(retry) == GOOD);
}

/* Nothing is evicted while the device shows that it has room, nor much before the ends fit. */
static void test_and_retry(struct retry *retry)
{
	const int err = retry->err;
	const bool in_bar = err == -EFAULT;
	struct rgc_want byte = *retry->what;
	struct rgc_effort effort;

	byte.range = rgc_range_of(retry->req->addr, 1);
	rgc_wary_begin(&effort, retry->cache, retry->what, &byte, in_bar);
	while (!takes_both_ends(retry)) {
		bool again = !in_bar && takes_anything(retry)
				     ? rgc_wary_recheck(&effort, retry->done_before)
				     : rgc_wary_step(&effort, retry->done_before);

		if (!again || retry_reg(retry) != err)
			return;
	}
	rgc_wary_begin(&effort, retry->cache, retry->what, retry->what, in_bar);
	while (retry_reg(retry) == err && rgc_wary_step(&effort, retry->done_before))
		;
}

/* Freed memory goes before any that may be wanted again. */
static void drop_freed_and_retry(struct retry *retry)
{
	struct regcache *cache = retry->cache;
	struct rgc_batch dead;

	if (!rgc_poll_and_wait(cache, POLLS_WHEN_FULL))
		return;
	rgc_cache_lock(cache);
	dead = rgc_take_dead(cache);
	rgc_unlock_and_dereg(cache, dead);
	if (dead.count)
		retry_reg(retry);
}

static RGC_NOINLINE int recover(struct retry *retry)
{
	int first;

	if (REGCACHE_MEMORY_KIND(retry->req->memory)) {
		drop_freed_and_retry(retry);
		if (retry->err && rgc_range_len(retry->what->range) > needed_len(retry))
			rgc_extent_note_refusal(retry->cache, retry->what);
	}
	first = retry->err;
	if (may_mean_full(retry))
		test_and_retry(retry);
	/* The GPU and the NIC may both be full. */
	if (retry->err != first && may_mean_full(retry))
		test_and_retry(retry);
	if (means_full(retry->err))
		make_room_and_retry(retry);
	return retry->err;
}

int rgc_register(struct regcache *cache, const struct regcache_request *req,
		 const struct rgc_want *what, struct rgc_entry *entry, struct rgc_tally *tally)
{
	uint64_t done_before = cache->inflight_ops_done;
	int err = call_reg(cache, req, what, &entry->region, tally);

	if (RGC_LIKELY(!err))
		return 0;
	return recover(&(struct retry){ cache, req, what, entry, tally, done_before, err });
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
