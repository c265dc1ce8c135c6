/* SPDX-License-Identifier: BSD-2-Clause */
#include "cache_model.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <regcache/inspect.h>
#include <regcache/monitor.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#define MAX_RECORDS 2048
#define MAX_HELD 24
#define REMOTE (REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE | REGCACHE_REMOTE_ATOMIC)
#define RECENT 16
#define OWN_KIND 200
#define HOUR_MS 3600000
#define ALLOCATION_SHIFT 4 /* a GPU's allocations are so much longer than the scale */

/* A call must take so long for the cache to give the next to another thread. Few in a program do.
 */
#define SLOW_CALL_NS 250000
#define SLOW_CALLS 6
#define PATIENCE_MS 30000

/* A registration that the backend has. */
struct record {
	const struct regcache_region *region;
	uintptr_t start, end;
	uint64_t space, key;
	uint32_t access, memory;
	const struct regcache_monitor *monitor; /* NULL: none covers its kind */
	int holds;
	bool revoked, private;
	bool unwatched;	  /* a dmabuf is pinned, so on-demand paging does not vouch for it */
	bool listed;	  /* by the last walk */
	bool surely_kept; /* it has been hit or left idle, and nothing has replaced it since */
};

struct model {
	const uint8_t *next, *end;
	struct model_result result;
	struct regcache_config config;
	struct regcache_backend backend;
	struct regcache *cache;
	struct regcache_monitor *host, *gpus;
	struct regcache_limits limits;
	unsigned scale;	 /* addresses are multiples of two to this */
	size_t capacity; /* of the backend */
	bool refuse_wide, may_set_limits, may_age, destroys;
	bool was_limited;
	uint64_t expired;
	size_t warnings;

	pthread_t thread;
	pthread_mutex_t lock; /* for the backend's calls, which the rest never overlaps */
	bool in_pieces;
	unsigned slow_calls; /* that are left */
	size_t reg_calls;
	struct record records[MAX_RECORDS];
	size_t count;
	uint64_t held[MAX_HELD]; /* keys */
	size_t held_count;
	uint64_t last_key;
	struct regcache_request recent[RECENT];
};

#define REQUIRE(model, condition)                                                                  \
	do {                                                                                       \
		if (!(condition) && !(model)->result.disagreement)                                 \
			(model)->result.disagreement = #condition;                                 \
	} while (0)

static unsigned take(struct model *model)
{
	return model->next < model->end ? *model->next++ : 0;
}

static struct record *find(struct model *model, uint64_t key)
{
	for (size_t i = 0; i < model->count; i++)
		if (model->records[i].key == key)
			return &model->records[i];
	return NULL;
}

static void nap(long ns)
{
	nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

static bool is_lazy(const struct model *model)
{
	return model->config.flags & REGCACHE_LAZY_DEREG;
}

static bool is_private(const struct regcache_request *req)
{
	return req->flags & (REGCACHE_GET_PRIVATE | REGCACHE_GET_DMABUF) &&
	       !(req->flags & REGCACHE_GET_KEEP);
}

static bool is_unlimited(const struct regcache_limits *limits)
{
	return (limits->max_regions & limits->max_bytes & limits->max_device_regions &
		limits->max_device_bytes) == SIZE_MAX;
}

static int extent(void *ctx, uintptr_t addr, uintptr_t *start, size_t *len)
{
	const struct model *model = ctx;

	*len = (size_t)1 << (model->scale + ALLOCATION_SHIFT);
	*start = addr & ~(*len - 1);
	return 0;
}

static void enter_backend(struct model *model)
{
	bool parallel = model->backend.flags & REGCACHE_BACKEND_PARALLEL;

	pthread_mutex_lock(&model->lock);
	if (!pthread_equal(pthread_self(), model->thread)) {
		REQUIRE(model, parallel);
		model->result.on_workers++;
	}
	if (model->in_pieces && model->slow_calls) {
		model->slow_calls--;
		pthread_mutex_unlock(&model->lock);
		nap(SLOW_CALL_NS);
		pthread_mutex_lock(&model->lock);
	}
}

/* The manual monitor covers every kind, but on-demand paging only the host's. */
static const struct regcache_monitor *monitor_for(const struct model *model, uint32_t kind)
{
	if (kind == REGCACHE_MEMORY_CUDA)
		return model->gpus;
	return kind && model->backend.flags & REGCACHE_BACKEND_ON_DEMAND ? NULL : model->host;
}

static int add_record(struct model *model, const struct regcache_request *req,
		      struct regcache_region *region)
{
	uint64_t *data = regcache_region_data(region);

	model->reg_calls++;
	REQUIRE(model, region->iova == region->addr && *data == 0);
	REQUIRE(model, region->len <= model->backend.max_len);
	if (model->count == model->capacity)
		return -ENOSPC;
	if (model->refuse_wide && (region->len != req->len || region->access != req->access))
		return -EFAULT;
	*data = region->rkey = ++model->last_key;
	model->records[model->count++] = (struct record){
		.region = region,
		.start = region->addr,
		.end = region->addr + region->len,
		.space = req->space,
		.key = region->rkey,
		.access = region->access,
		.memory = req->memory,
		.monitor = monitor_for(model, REGCACHE_MEMORY_KIND(req->memory)),
		.unwatched = req->flags & REGCACHE_GET_DMABUF &&
			     !REGCACHE_MEMORY_KIND(req->memory) &&
			     model->backend.flags & REGCACHE_BACKEND_ON_DEMAND,
		.private = is_private(req),
	};
	return 0;
}

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct model *model = ctx;
	int err;

	enter_backend(model);
	err = add_record(model, req, region);
	pthread_mutex_unlock(&model->lock);
	return err;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	struct model *model = ctx;
	struct record *record;

	enter_backend(model);
	record = find(model, region->rkey);
	REQUIRE(model, record && !record->holds);
	REQUIRE(model, *(uint64_t *)regcache_region_data(region) == region->rkey);
	if (record)
		*record = model->records[--model->count];
	model->result.deregs++;
	pthread_mutex_unlock(&model->lock);
	return 0;
}

static void count_warning(void *arg, int level, const char *message)
{
	struct model *model = arg;

	(void)message;
	pthread_mutex_lock(&model->lock);
	model->warnings += level == REGCACHE_LOG_WARN;
	pthread_mutex_unlock(&model->lock);
}

static struct regcache_stats read_stats(struct model *model)
{
	struct regcache_stats stats = { .size = sizeof(stats) };

	REQUIRE(model, regcache_read_stats(model->cache, &stats) == 0);
	return stats;
}

struct census {
	size_t held, idle, dead, dead_bytes;
};

static struct census take_census(const struct model *model)
{
	struct census census = { 0 };

	for (size_t i = 0; i < model->count; i++) {
		const struct record *record = &model->records[i];

		if (record->holds) {
			census.held++;
		} else if (!record->revoked) {
			census.idle++;
		} else {
			census.dead++;
			census.dead_bytes += record->end - record->start;
		}
	}
	return census;
}

static int note_listed(void *arg, const struct regcache_region_info *info)
{
	struct model *model = arg;
	struct record *record = find(model, info->region.rkey);

	REQUIRE(model, record && !record->revoked && info->holds == (uint32_t)record->holds);
	if (record)
		record->listed = true;
	return 0;
}

/* A lazy cache evicts without dereg(), so only a walk tells which regions it has chosen. */
static void compare_walk(struct model *model)
{
	for (size_t i = 0; i < model->count; i++)
		model->records[i].listed = false;
	REQUIRE(model, regcache_walk(model->cache, note_listed, model) == 0);
	for (size_t i = 0; i < model->count; i++) {
		struct record *record = &model->records[i];

		if (record->listed || record->revoked)
			continue;
		REQUIRE(model, is_lazy(model) && !record->holds);
		REQUIRE(model, model->was_limited || !record->surely_kept);
		record->revoked = true;
	}
}

static void learn_of_evictions(struct model *model)
{
	if (is_lazy(model) && read_stats(model).dead_bytes != take_census(model).dead_bytes)
		compare_walk(model);
}

static bool is_shared(const struct record *record)
{
	return !record->private && !record->unwatched && record->monitor;
}

static bool serves(const struct model *model, const struct record *record,
		   const struct regcache_request *req)
{
	uint32_t extra = record->access & ~req->access & REMOTE;

	return !record->revoked && record->space == req->space &&
	       (record->memory == req->memory || req->memory == REGCACHE_MEMORY_ANY) &&
	       record->start <= req->addr && req->addr + req->len <= record->end &&
	       !(req->access & ~record->access) &&
	       !(extra && model->config.flags & REGCACHE_EXACT_ACCESS);
}

static struct regcache_request take_range(struct model *model)
{
	struct regcache_request req = { .size = sizeof(req) };
	unsigned bits = take(model), place = take(model);

	req.addr = ((uintptr_t)1 << 46) + ((uintptr_t)place << model->scale) + (bits & 1 ? 24 : 0);
	req.len = (size_t)(1 + take(model) % (bits & 14 ? 4 : 64)) << model->scale;
	req.space = bits >> 4 == 15 ? 2 : bits >> 4 == 14;
	return req;
}

static struct regcache_request take_request(struct model *model)
{
	static const uint32_t others[] = {
		REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0),
		REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 1),
		REGCACHE_MEMORY(REGCACHE_MEMORY_HOST, 1),
		OWN_KIND,
	};
	struct regcache_request req = take_range(model);
	unsigned bits = take(model), more = take(model), which = take(model);
	struct regcache_request *recent = &model->recent[which % RECENT];

	if ((more & 12) == 12)
		req.memory = others[more & 3];
	/* Chance alone seldom brings a range, a space and a kind together again. */
	if (which >> 7 && recent->len)
		req = *recent;
	*recent = req;
	req.access = bits & 16 ? bits & 15 : 0;
	req.flags = bits >> 5 == 7 ? REGCACHE_GET_PRIVATE : bits >> 5 == 6 ? REGCACHE_GET_FIND : 0;
	if (more >> 5 == 7)
		req.flags |= REGCACHE_GET_KEEP; /* which these monitors have no need of */
	if ((more >> 5 == 7 && which & 64) || more >> 4 == 13) {
		req.flags |= REGCACHE_GET_DMABUF;
		req.fd = INT_MAX; /* so its size is not known, and nothing is added */
	}
	if (req.flags & REGCACHE_GET_FIND ? more & 16 : (more & 31) == 31)
		req.memory = REGCACHE_MEMORY_ANY;
	return req;
}

static bool has_bad_flags(const struct regcache_request *req)
{
	return (req->memory == REGCACHE_MEMORY_ANY && !(req->flags & REGCACHE_GET_FIND)) ||
	       (req->flags & REGCACHE_GET_KEEP && req->flags & REGCACHE_GET_PRIVATE) ||
	       (req->flags & REGCACHE_GET_FIND && is_private(req));
}

static bool must_hit(const struct model *model, const struct regcache_request *req)
{
	for (size_t i = 0; i < model->count && !is_private(req); i++) {
		const struct record *record = &model->records[i];

		if ((record->surely_kept || !record->holds) && serves(model, record, req))
			return true;
	}
	return false;
}

static void note_replaced(struct model *model, const struct record *fresh)
{
	for (size_t i = 0; i < model->count; i++)
		if (model->records[i].start >= fresh->start && model->records[i].end <= fresh->end)
			model->records[i].surely_kept = false;
}

/* Whether a new region is the allocations under its request. It must be if nothing is in the way.
 */
static bool is_whole(struct model *model, const struct record *fresh,
		     const struct regcache_request *req)
{
	const uintptr_t mask = ((uintptr_t)1 << (model->scale + ALLOCATION_SHIFT)) - 1;
	const bool whole = fresh->start == (req->addr & ~mask) &&
			   fresh->end == ((req->addr + req->len - 1) | mask) + 1;

	if (!(model->config.flags & REGCACHE_WHOLE_ALLOCATIONS) ||
	    model->config.flags & REGCACHE_NO_IDLE || fresh->monitor != model->gpus)
		return false;
	REQUIRE(model, whole || model->was_limited || model->refuse_wide ||
			       model->capacity != MAX_RECORDS ||
			       model->backend.max_len != SIZE_MAX ||
			       req->flags & REGCACHE_GET_DMABUF);
	model->result.whole += whole;
	return fresh->start >= (req->addr & ~mask) &&
	       fresh->end - 1 <= ((req->addr + req->len - 1) | mask);
}

static void note_new(struct model *model, struct record *fresh, const struct regcache_request *req)
{
	const size_t aligned = req->len + 2 * model->config.align, len = fresh->end - fresh->start;

	if (fresh->private) {
		REQUIRE(model, len == req->len && fresh->access == req->access);
		return;
	}
	REQUIRE(model, len == req->len || !(req->flags & REGCACHE_GET_DMABUF));
	REQUIRE(model, is_whole(model, fresh, req) ||
			       len <= (model->config.flags & REGCACHE_MERGE ? 16 : 1) * aligned);
	note_replaced(model, fresh);
	fresh->surely_kept = is_unlimited(&model->limits) && is_shared(fresh);
}

/* Checks a region that a get has returned. Keys above `before` are those that the call made. */
static struct record *note_got(struct model *model, const struct regcache_region *region,
			       const struct regcache_request *req, uint64_t before)
{
	struct record *record = find(model, region->rkey);
	uint64_t space = UINT64_MAX;
	uint32_t memory = UINT32_MAX;

	REQUIRE(model, record && record->region == region && serves(model, record, req));
	if (!record)
		return NULL;
	REQUIRE(model, regcache_region_scope(region, &space, &memory) == 0);
	REQUIRE(model, space == record->space && memory == record->memory);
	if (record->key > before) {
		REQUIRE(model, !(req->flags & REGCACHE_GET_FIND));
		model->result.misses++;
	} else {
		REQUIRE(model, is_shared(record) && !is_private(req));
		model->result.hits++;
		model->result.found_in_any += req->memory == REGCACHE_MEMORY_ANY && memory;
	}
	record->holds++;
	model->held[model->held_count++] = record->key;
	return record;
}

/* Returns true if it must have deregistered the dead regions. */
static bool get(struct model *model)
{
	struct regcache_request req = take_request(model);
	const struct regcache_region *region = NULL;
	uint64_t before = model->last_key;
	bool expect_hit = must_hit(model, &req);
	struct record *record;
	int err;

	if (req.flags || req.space || req.memory)
		err = regcache_get_ex(model->cache, &req, &region);
	else
		err = regcache_get(model->cache, (void *)req.addr, req.len, req.access, &region);
	if (has_bad_flags(&req) || req.len > model->backend.max_len) {
		REQUIRE(model, err == -EINVAL && !region && model->last_key == before);
		return false;
	}
	if (err) {
		REQUIRE(model, !expect_hit && !region);
		REQUIRE(model, err == (req.flags & REGCACHE_GET_FIND ? -ENOENT : -ENOSPC));
		REQUIRE(model, err != -ENOSPC || take_census(model).held == model->capacity);
		model->result.misses += err == -ENOSPC;
		return !is_lazy(model) && req.memory != REGCACHE_MEMORY_ANY;
	}
	record = note_got(model, region, &req, before);
	if (record && record->key > before) {
		REQUIRE(model, !expect_hit);
		note_new(model, record, &req);
		return true;
	}
	if (record)
		record->surely_kept = true;
	return !is_lazy(model);
}

/* The longest piece that `rest` can start with, which gives the fewest. 0: there is none. */
static size_t first_piece(const struct model *model, size_t rest, size_t unit)
{
	size_t max_len = model->backend.max_len;

	return !unit ? 0 : rest <= max_len ? rest : max_len - max_len % unit;
}

static size_t cut(const struct model *model, const struct regcache_request *whole, size_t unit,
		  struct regcache_request pieces[MAX_HELD])
{
	size_t count = 0, len;

	for (size_t done = 0; done < whole->len; done += len, count++) {
		len = first_piece(model, whole->len - done, unit);
		if (!len)
			return 0;
		if (count >= MAX_HELD)
			continue;
		pieces[count] = *whole;
		pieces[count].addr += done;
		pieces[count].len = len;
	}
	return count;
}

/* Some pieces may have been got and let go again, so the counts are taken from the cache. */
static void note_failed_pieces(struct model *model, int err, size_t needed, bool all_hit)
{
	struct regcache_stats stats = read_stats(model);

	REQUIRE(model, !all_hit);
	REQUIRE(model, err == -ENOENT || take_census(model).held + needed > model->capacity);
	REQUIRE(model,
		stats.hits + stats.misses <= model->result.hits + model->result.misses + needed);
	model->result.hits = stats.hits;
	model->result.misses = stats.misses;
	for (size_t i = 0; err != -ENOENT && i < model->count; i++)
		model->records[i].surely_kept = false;
	compare_walk(model);
}

static void get_pieces(struct model *model)
{
	struct regcache_request whole = take_request(model), pieces[MAX_HELD];
	const struct regcache_region *regions[MAX_HELD + 1] = { NULL };
	const unsigned bits = take(model);
	const size_t unit = ((size_t)(bits % 8) << model->scale) + (bits >> 5 == 7 ? 5 : 0);
	const size_t room = bits & 24 ? MAX_HELD - model->held_count : 1;
	const uint64_t before = model->last_key;
	size_t count = room, needed, sure_hits = 0;
	bool expect_hit[MAX_HELD];
	int err;

	whole.len *= 1 + take(model) % 16;
	needed = has_bad_flags(&whole) ? 0 : cut(model, &whole, unit, pieces);
	for (size_t i = 0; i < needed && i < room; i++)
		sure_hits += expect_hit[i] = must_hit(model, &pieces[i]);
	model->in_pieces = true;
	err = regcache_get_pieces(model->cache, &whole, unit, regions, &count);
	model->in_pieces = false;
	REQUIRE(model, !regions[err ? 0 : count]);
	if (!needed || needed > room) {
		REQUIRE(model, err == (needed ? -ENOBUFS : -EINVAL) && model->last_key == before);
		REQUIRE(model, count == (needed ? needed : room));
		return;
	}
	REQUIRE(model, count == (err ? room : needed));
	if (err) {
		REQUIRE(model, err == (whole.flags & REGCACHE_GET_FIND ? -ENOENT : -ENOSPC));
		note_failed_pieces(model, err, needed, sure_hits == needed);
		return;
	}
	for (size_t i = 0; i < needed && !model->result.disagreement; i++) {
		struct record *record = note_got(model, regions[i], &pieces[i], before);

		if (record && record->key > before) {
			REQUIRE(model, !expect_hit[i]);
			note_new(model, record, &pieces[i]);
		}
	}
	model->result.pieces += needed > 1 ? needed : 0;
}

static void put(struct model *model, size_t which, bool retire)
{
	uint64_t key = model->held[which];
	struct record *record = find(model, key);
	bool last, must_go;

	model->held[which] = model->held[--model->held_count];
	if (!record)
		return;
	REQUIRE(model, record->region->addr == record->start && record->region->rkey == key);
	last = !--record->holds;
	record->revoked |= retire;
	must_go = record->revoked || !is_shared(record) || model->config.flags & REGCACHE_NO_IDLE;
	if (retire)
		REQUIRE(model,
			regcache_retire(model->cache, record->region) == (last ? 0 : -EINPROGRESS));
	else
		regcache_put(model->cache, record->region);
	record = find(model, key);
	if (last && must_go && record) {
		REQUIRE(model, is_lazy(model) && !retire);
		record->revoked = true;
	}
	learn_of_evictions(model);
}

static void hold(struct model *model)
{
	struct record *record = find(model, model->held[take(model) % model->held_count]);

	regcache_hold(model->cache, record->region);
	record->holds++;
	model->held[model->held_count++] = record->key;
}

static void invalidate(struct model *model, bool by_monitor)
{
	struct regcache_request req = take_range(model);
	struct regcache_monitor *monitor = take(model) % 4 ? model->host : model->gpus;

	for (size_t i = 0; i < model->count; i++) {
		struct record *record = &model->records[i];

		record->revoked |=
			(by_monitor ? record->monitor == monitor : record->space == req.space) &&
			record->start < req.addr + req.len && req.addr < record->end;
	}
	if (by_monitor)
		regcache_monitor_notify(monitor, req.addr, req.len);
	else
		regcache_invalidate(model->cache, req.space, req.addr, req.len);
}

static void get_key(struct model *model)
{
	uint64_t key = model->last_key + 1 - take(model) % 32;
	struct record *record = find(model, key);
	uintptr_t start = record ? record->start : 0;
	size_t len = record ? record->end - start : 1;
	unsigned bits = take(model);
	const struct regcache_region *region;
	int expected = 0;

	if (!record || record->revoked)
		expected = -ENOENT;
	else if (bits & 16)
		expected = -ERANGE;
	else if (bits & 3 & ~record->access)
		expected = -EACCES;
	REQUIRE(model, regcache_get_key(model->cache, key, start + (bits >> 4 & 1), len, bits & 3,
					&region) == expected);
	if (expected || model->result.disagreement)
		return;
	find(model, key)->holds++;
	model->held[model->held_count++] = key;
}

static void flush(struct model *model)
{
	enum regcache_flush what = (enum regcache_flush)(take(model) % 3);
	struct census now = take_census(model);
	size_t idle =
		what == REGCACHE_FLUSH_IDLE ? now.idle : what == REGCACHE_FLUSH_OLDEST && now.idle;

	REQUIRE(model, regcache_flush(model->cache, what) == (int)(now.dead + idle));
}

static void apply_limits(struct model *model, struct regcache_limits wanted)
{
	struct regcache_limits *limits = &model->limits, shown = { .size = sizeof(shown) };

	wanted.size = sizeof(wanted);
	limits->max_regions = wanted.max_regions ? wanted.max_regions : limits->max_regions;
	limits->max_bytes = wanted.max_bytes ? wanted.max_bytes : limits->max_bytes;
	limits->max_idle_ms = wanted.max_idle_ms ? wanted.max_idle_ms : limits->max_idle_ms;
	limits->max_device_regions = wanted.max_device_regions ?: limits->max_device_regions;
	limits->max_device_bytes = wanted.max_device_bytes ?: limits->max_device_bytes;
	model->was_limited |= !is_unlimited(limits);
	REQUIRE(model, regcache_set_limits(model->cache, &wanted) == 0);
	REQUIRE(model, regcache_read_limits(model->cache, &shown) == 0);
	REQUIRE(model, memcmp(&shown, limits, sizeof(shown)) == 0);
}

/* 0, which leaves a limit as it is; none; or a small one */
static size_t take_limit(struct model *model, unsigned shift)
{
	unsigned bits = take(model);

	return bits & 1 ? (size_t)(1 + (bits >> 2)) << shift : bits & 2 ? SIZE_MAX : 0;
}

static void set_limits(struct model *model)
{
	const struct regcache_stats before = read_stats(model);
	struct regcache_limits wanted = { .max_regions = take_limit(model, 0) };
	const struct regcache_limits *limits = &model->limits;
	size_t fitting = before.regions - before.device_regions;
	struct regcache_stats after;

	wanted.max_bytes = take_limit(model, model->scale + 2);
	wanted.max_device_regions = take_limit(model, 0);
	wanted.max_device_bytes = take_limit(model, model->scale + 2);
	wanted.max_idle_ms = model->may_age ? HOUR_MS : 0;
	apply_limits(model, wanted);
	learn_of_evictions(model);
	after = read_stats(model);
	if (fitting > limits->max_regions)
		fitting = limits->max_regions;
	REQUIRE(model, before.bytes - before.device_bytes > limits->max_bytes ||
			       after.regions - after.device_regions >= fitting);
	REQUIRE(model, before.device_bytes > limits->max_device_bytes ||
			       before.device_regions > limits->max_device_regions ||
			       after.device_regions == before.device_regions);
}

/* This takes real time, so a program does it once at most. */
static void age(struct model *model)
{
	model->expired += take_census(model).idle;
	model->may_age = false;
	for (size_t i = 0; i < model->count; i++)
		model->records[i].revoked |= !model->records[i].holds;
	apply_limits(model, (struct regcache_limits){ .max_idle_ms = 1 });
	for (int ms = 0; ms < PATIENCE_MS && read_stats(model).expired < model->expired; ms++)
		nap(1000000);
	apply_limits(model, (struct regcache_limits){ .max_idle_ms = UINT64_MAX });
	compare_walk(model);
}

/* Of one device, or of the host */
static struct regcache_stats count_idle(const struct model *model, uint32_t memory)
{
	struct regcache_stats idle = { 0 };

	for (size_t i = 0; i < model->count; i++) {
		const struct record *record = &model->records[i];

		if (record->holds || record->revoked ||
		    (REGCACHE_MEMORY_KIND(record->memory) ? record->memory : 0) != memory)
			continue;
		idle.regions++;
		idle.bytes += record->end - record->start;
	}
	return idle;
}

static void compare_with_limits(struct model *model, const struct regcache_stats *stats)
{
	static const uint32_t devices[] = { REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0),
					    REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 1), OWN_KIND };
	const struct regcache_limits *limits = &model->limits;
	const bool fits = stats->regions - stats->device_regions <= limits->max_regions &&
			  stats->bytes - stats->device_bytes <= limits->max_bytes;
	size_t in_devices = 0;

	/* Regions that are held outlast the lowering of a limit. */
	REQUIRE(model, fits || (model->may_set_limits && !count_idle(model, 0).regions));
	for (size_t i = 0; i < sizeof(devices) / sizeof(devices[0]); i++) {
		const struct regcache_stats idle = count_idle(model, devices[i]);

		REQUIRE(model, idle.regions <= limits->max_device_regions &&
				       idle.bytes <= limits->max_device_bytes);
		in_devices += idle.regions;
	}
	REQUIRE(model, in_devices <= stats->device_regions);
}

static void compare_stats(struct model *model, bool reaped)
{
	const struct regcache_stats stats = read_stats(model);
	const struct census now = take_census(model);

	REQUIRE(model, stats.hits == model->result.hits && stats.misses == model->result.misses);
	REQUIRE(model, stats.dead_bytes == now.dead_bytes && !(reaped && now.dead));
	REQUIRE(model, now.idle <= stats.regions && stats.regions <= model->count);
	compare_with_limits(model, &stats);
	REQUIRE(model, stats.expired == model->expired);
	REQUIRE(model, stats.misses == stats.miss_new + stats.miss_evicted +
					       stats.miss_invalidated + stats.miss_rights +
					       stats.miss_unwatched + stats.miss_private);
}

static void step(struct model *model)
{
	const size_t deregs = model->result.deregs, reg_calls = model->reg_calls;
	const unsigned op = take(model);
	bool reaps = !is_lazy(model), may_dereg = !is_lazy(model);

	if (model->held_count == MAX_HELD || (model->held_count && op >= 112 && op < 228)) {
		may_dereg |= op % 16 == 0;
		put(model, take(model) % model->held_count, op % 16 == 0);
	} else if (op >= 104 && op < 110) {
		get_pieces(model);
		reaps = false;
	} else if (op == 110 && model->may_set_limits) {
		set_limits(model);
	} else if (op == 111 && model->may_age && take_census(model).idle) {
		age(model);
	} else if (op < 228) {
		reaps = get(model);
	} else if (op < 238) {
		invalidate(model, op & 1);
		reaps = may_dereg = false;
	} else if (op < 248) {
		get_key(model);
	} else if (op < 250) {
		flush(model);
		reaps = may_dereg = true;
	} else {
		if (model->held_count && op < 255)
			hold(model);
		else if (model->held_count)
			REQUIRE(model, regcache_close(model->cache) == -EBUSY);
		reaps = false;
	}
	REQUIRE(model, may_dereg || model->result.deregs == deregs || model->reg_calls > reg_calls);
	compare_stats(model, reaps);
}

static void configure(struct model *model)
{
	static const unsigned scales[] = { 3, 6, 10, 12, 13, 18, 22, 34 };
	unsigned flags = take(model), limits = take(model), shape = take(model), more = take(model);

	model->scale = scales[shape & 7];
	model->refuse_wide = (shape >> 3 & 7) == 7;
	model->capacity = shape >> 6 == 3 ? 12 : MAX_RECORDS;
	model->config = (struct regcache_config){
		.size = sizeof(model->config),
		.flags = (flags & 1 ? REGCACHE_MERGE : 0u) |
			 (flags & 2 ? REGCACHE_EXACT_ACCESS : 0u) |
			 ((flags & 28) == 28 ? REGCACHE_NO_IDLE : 0u) |
			 (flags >> 6 == 3 ? REGCACHE_LAZY_DEREG : 0u) |
			 (more & 128 ? REGCACHE_WHOLE_ALLOCATIONS : 0u),
		.align = flags & 32 ? 1 : 4096,
		.max_regions = limits & 1 ? 1 + (limits >> 2) : SIZE_MAX,
		.max_bytes = limits & 2 ? 16384 + ((size_t)64 << model->scale) : SIZE_MAX,
		.log = count_warning,
		.log_arg = model,
	};
	model->limits = (struct regcache_limits){
		.size = sizeof(model->limits),
		.max_regions = model->config.max_regions,
		.max_bytes = model->config.max_bytes,
		.max_idle_ms = UINT64_MAX,
		.max_device_regions = model->config.max_regions,
		.max_device_bytes = model->config.max_bytes,
	};
	model->was_limited = limits & 3;
	model->backend = (struct regcache_backend){
		.size = sizeof(model->backend),
		.ctx = model,
		.reg = reg,
		.dereg = dereg,
		.data_size = sizeof(uint64_t),
		.max_len = more & 1 ? (size_t)(6 + (more & 2) * 5) << model->scale : SIZE_MAX,
		.flags = (more & 4 ? REGCACHE_BACKEND_ON_DEMAND : 0u) |
			 ((more & 25) == 25 ? REGCACHE_BACKEND_PARALLEL : 0u),
	};
	model->may_set_limits = more & 32;
	model->destroys = more & 64;
}

/* These wait in real time. Each byte has a say, so that a fuzzer cannot choose them every time. */
static void allow_waits(struct model *model)
{
	uint32_t hash = 0;

	for (const uint8_t *at = model->next; at < model->end; at++)
		hash = hash * 31 + *at;
	model->may_age = hash % 101 == 0;
	if (model->backend.flags & REGCACHE_BACKEND_PARALLEL && hash % 3 == 0)
		model->slow_calls = SLOW_CALLS;
}

/* Nothing is mapped at these addresses, so a monitor that watched them would keep none. */
static void open_cache(struct model *model)
{
	const struct regcache_monitor_ops gpus = { sizeof(gpus), model, .extent = extent };

	if (!(model->backend.flags & REGCACHE_BACKEND_ON_DEMAND))
		REQUIRE(model, regcache_monitor_open("manual", &model->config.monitor) == 0);
	REQUIRE(model, regcache_open(&model->backend, &model->config, &model->cache) == 0);
	REQUIRE(model, regcache_monitor_create(&gpus, &model->gpus) == 0);
	REQUIRE(model,
		regcache_monitor_attach(model->cache, REGCACHE_MEMORY_CUDA, model->gpus) == 0);
	model->host = regcache_monitor_of(model->cache);
}

static void close_cache(struct model *model)
{
	size_t held;

	while (model->held_count && !model->destroys)
		put(model, 0, false);
	held = take_census(model).held;
	for (size_t i = 0; i < model->count; i++)
		model->records[i].holds = 0;
	model->warnings = 0;
	REQUIRE(model,
		(model->destroys ? regcache_destroy : regcache_close)(model->cache) == (int)held);
	REQUIRE(model, !model->count && model->warnings == held);
	REQUIRE(model, !model->config.monitor || regcache_monitor_close(model->host) == 0);
	REQUIRE(model, regcache_monitor_close(model->gpus) == 0);
	model->result.destroyed = held;
	model->result.expired = model->expired;
}

struct model_result cache_model_run(const uint8_t *program, size_t size)
{
	static struct model model;

	memset(&model, 0, sizeof(model));
	model.next = program;
	model.end = program + size;
	model.thread = pthread_self();
	pthread_mutex_init(&model.lock, NULL);
	configure(&model);
	allow_waits(&model);
	open_cache(&model);
	for (; model.next < model.end && !model.result.disagreement; model.result.step++)
		step(&model);
	if (!model.result.disagreement)
		close_cache(&model);
	pthread_mutex_destroy(&model.lock);
	return model.result;
}
