/* SPDX-License-Identifier: BSD-2-Clause */
#include "cache_model.h"

#include <errno.h>
#include <regcache/monitor.h>
#include <stdbool.h>
#include <string.h>

#define MAX_RECORDS 2048
#define MAX_HELD 24
#define REMOTE (REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE | REGCACHE_REMOTE_ATOMIC)

/* A registration that the backend has. */
struct record {
	const struct regcache_region *region;
	uintptr_t start, end;
	uint64_t space, key;
	uint32_t access;
	int holds;
	bool revoked, private;
	bool surely_kept; /* it has been hit or left idle, and nothing has replaced it since */
};

struct model {
	const uint8_t *next, *end;
	struct model_result result;
	struct regcache_config config;
	struct regcache *cache;
	unsigned scale;	 /* addresses are multiples of two to this */
	size_t capacity; /* of the backend */
	bool refuse_wide;
	struct record records[MAX_RECORDS];
	size_t count;
	uint64_t held[MAX_HELD]; /* keys */
	size_t held_count;
	uint64_t last_key;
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

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct model *model = ctx;
	uint64_t *data = regcache_region_data(region);

	REQUIRE(model, region->iova == region->addr && *data == 0);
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
		.private = req->flags & REGCACHE_GET_PRIVATE,
	};
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	struct model *model = ctx;
	struct record *record = find(model, region->rkey);

	REQUIRE(model, record && !record->holds);
	REQUIRE(model, *(uint64_t *)regcache_region_data(region) == region->rkey);
	if (record)
		*record = model->records[--model->count];
	model->result.deregs++;
	return 0;
}

static bool serves(const struct model *model, const struct record *record,
		   const struct regcache_request *req)
{
	uint32_t extra = record->access & ~req->access & REMOTE;

	return !record->revoked && record->space == req->space && record->start <= req->addr &&
	       req->addr + req->len <= record->end && !(req->access & ~record->access) &&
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

static void note_new(struct model *model, struct record *fresh, const struct regcache_request *req)
{
	bool unlimited =
		model->config.max_regions == SIZE_MAX && model->config.max_bytes == SIZE_MAX;
	size_t aligned = req->len + 2 * model->config.align;

	if (fresh->private) {
		REQUIRE(model,
			fresh->end - fresh->start == req->len && fresh->access == req->access);
		return;
	}
	REQUIRE(model, fresh->end - fresh->start <=
			       (model->config.flags & REGCACHE_MERGE ? 16 : 1) * aligned);
	for (size_t i = 0; i < model->count; i++)
		if (model->records[i].start >= fresh->start && model->records[i].end <= fresh->end)
			model->records[i].surely_kept = false;
	fresh->surely_kept = unlimited;
}

static void get(struct model *model)
{
	struct regcache_request req = take_range(model);
	unsigned bits = take(model);
	const struct regcache_region *region = NULL;
	uint64_t before = model->last_key;
	bool expect_hit = false;
	struct record *record;
	int err;

	req.access = bits & 16 ? bits & 15 : 0;
	req.flags = bits >> 5 == 7 ? REGCACHE_GET_PRIVATE : bits >> 5 == 6 ? REGCACHE_GET_FIND : 0;
	for (size_t i = 0; i < model->count && req.flags != REGCACHE_GET_PRIVATE; i++) {
		record = &model->records[i];
		expect_hit |=
			(record->surely_kept || !record->holds) && serves(model, record, &req);
	}
	if (req.flags || req.space)
		err = regcache_get_ex(model->cache, &req, &region);
	else
		err = regcache_get(model->cache, (void *)req.addr, req.len, req.access, &region);
	if (err) {
		REQUIRE(model, !expect_hit && !region);
		REQUIRE(model, err == (req.flags == REGCACHE_GET_FIND ? -ENOENT : -ENOSPC));
		for (size_t i = 0; i < model->count && err == -ENOSPC; i++)
			REQUIRE(model, model->records[i].holds);
		model->result.misses += err == -ENOSPC;
		return;
	}
	record = find(model, region->rkey);
	REQUIRE(model, record && record->region == region && serves(model, record, &req));
	if (!record)
		return;
	if (record->key > before) {
		REQUIRE(model, !expect_hit && req.flags != REGCACHE_GET_FIND);
		model->result.misses++;
		note_new(model, record, &req);
	} else {
		REQUIRE(model, !record->private && req.flags != REGCACHE_GET_PRIVATE);
		model->result.hits++;
		record->surely_kept = true;
	}
	record->holds++;
	model->held[model->held_count++] = record->key;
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
	must_go = record->revoked || record->private || model->config.flags & REGCACHE_NO_IDLE;
	if (retire)
		REQUIRE(model,
			regcache_retire(model->cache, record->region) == (last ? 0 : -EINPROGRESS));
	else
		regcache_put(model->cache, record->region);
	if (last && must_go)
		REQUIRE(model, !find(model, key));
}

static void hold(struct model *model)
{
	struct record *record = find(model, model->held[take(model) % model->held_count]);

	regcache_hold(model->cache, record->region);
	record->holds++;
	model->held[model->held_count++] = record->key;
}

static void invalidate(struct model *model, bool every_space)
{
	struct regcache_request req = take_range(model);

	for (size_t i = 0; i < model->count; i++) {
		struct record *record = &model->records[i];

		record->revoked |= (every_space || record->space == req.space) &&
				   record->start < req.addr + req.len && req.addr < record->end;
	}
	if (every_space)
		regcache_monitor_notify(model->config.monitor, req.addr, req.len);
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
	size_t dead = 0, idle = 0, expected;

	for (size_t i = 0; i < model->count; i++) {
		dead += !model->records[i].holds && model->records[i].revoked;
		idle += !model->records[i].holds && !model->records[i].revoked;
	}
	expected =
		dead + (what == REGCACHE_FLUSH_IDLE ? idle : what == REGCACHE_FLUSH_OLDEST && idle);
	REQUIRE(model, regcache_flush(model->cache, what) == (int)expected);
}

static void compare_stats(struct model *model, bool reaped)
{
	struct regcache_stats stats = { .size = sizeof(stats) };
	size_t dead_bytes = 0, idle = 0;

	for (size_t i = 0; i < model->count; i++) {
		const struct record *record = &model->records[i];

		dead_bytes += !record->holds && record->revoked ? record->end - record->start : 0;
		idle += !record->holds && !record->revoked;
	}
	REQUIRE(model, regcache_read_stats(model->cache, &stats) == 0);
	REQUIRE(model, stats.hits == model->result.hits && stats.misses == model->result.misses);
	REQUIRE(model, stats.dead_bytes == dead_bytes && !(reaped && dead_bytes));
	REQUIRE(model, idle <= stats.regions && stats.regions <= model->count);
	REQUIRE(model, stats.regions <= model->config.max_regions);
	REQUIRE(model, stats.bytes <= model->config.max_bytes);
	REQUIRE(model, stats.misses == stats.miss_new + stats.miss_evicted +
					       stats.miss_invalidated + stats.miss_rights +
					       stats.miss_unwatched + stats.miss_private);
}

static void step(struct model *model)
{
	unsigned op = take(model);
	bool full = model->held_count == MAX_HELD, reaps = true;

	if (full || (model->held_count && op >= 112 && op < 228)) {
		put(model, take(model) % model->held_count, op % 16 == 0);
	} else if (op < 228) {
		get(model);
	} else if (op < 238) {
		invalidate(model, op & 1);
		reaps = false;
	} else if (op < 248) {
		get_key(model);
	} else if (op < 250) {
		flush(model);
	} else {
		if (model->held_count && op < 255)
			hold(model);
		else if (model->held_count)
			REQUIRE(model, regcache_close(model->cache) == -EBUSY);
		reaps = false;
	}
	compare_stats(model, reaps);
}

static void configure(struct model *model)
{
	static const unsigned scales[] = { 3, 6, 10, 12, 13, 18, 22, 34 };
	unsigned flags = take(model), limits = take(model), shape = take(model);

	model->scale = scales[shape & 7];
	model->refuse_wide = (shape >> 3 & 7) == 7;
	model->capacity = shape >> 6 == 3 ? 12 : MAX_RECORDS;
	model->config = (struct regcache_config){
		.size = sizeof(model->config),
		.flags = (flags & 1 ? REGCACHE_MERGE : 0u) |
			 (flags & 2 ? REGCACHE_EXACT_ACCESS : 0u) |
			 ((flags & 28) == 28 ? REGCACHE_NO_IDLE : 0u),
		.align = flags & 32 ? 1 : 4096,
		.max_regions = limits & 1 ? 1 + (limits >> 2) : SIZE_MAX,
		.max_bytes = limits & 2 ? 16384 + ((size_t)64 << model->scale) : SIZE_MAX,
	};
}

struct model_result cache_model_run(const uint8_t *program, size_t size)
{
	static struct model model;
	const struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = &model,
		.reg = reg,
		.dereg = dereg,
		.data_size = sizeof(uint64_t),
	};

	memset(&model, 0, sizeof(model));
	model.next = program;
	model.end = program + size;
	configure(&model);
	REQUIRE(&model, regcache_monitor_open("manual", &model.config.monitor) == 0 &&
				regcache_open(&backend, &model.config, &model.cache) == 0);
	for (; model.next < model.end && !model.result.disagreement; model.result.step++)
		step(&model);
	if (model.result.disagreement)
		return model.result;
	while (model.held_count)
		put(&model, 0, false);
	REQUIRE(&model, regcache_close(model.cache) == 0 && !model.count);
	REQUIRE(&model, regcache_monitor_close(model.config.monitor) == 0);
	return model.result;
}
