// SPDX-License-Identifier: BSD-2-Clause
/*
 * regcache-replay TRACE [BYTES:REGIONS]...
 *
 * For regcache-report. Runs a trace through real caches, whose backend pins nothing and whose
 * monitor says what the trace says. It prints a line of JSON for the recorded limits, and one for
 * each pair. A limit of 0 is none.
 */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <regcache/monitor.h>

#include "base/base.h"
#include "trace_format.h"

#define REPLAYED_FLAGS ((uint32_t)(REGCACHE_MERGE | REGCACHE_EXACT_ACCESS | REGCACHE_NO_IDLE))

/* The gets that shared a recorded region may each have got another here. */
struct replay_holds {
	uint64_t recorded; /* first, as it is the key */
	size_t count, room;
	const struct regcache_region **regions;
};

struct replay_cache {
	struct regcache *cache;
	struct regcache_monitor *monitor;
	void *holds; /* a tree of struct replay_holds */
	bool refuses_watch;
	uint64_t bytes, regions;
};

static struct {
	struct regcache_limits limits; /* a size of 0: as recorded */
	struct replay_cache caches[RGC_TRACE_CACHES];
	uint64_t gets, hits, recorded_hits, peak_bytes, peak_regions, regs;
} replay;

static void *must(void *memory)
{
	if (!memory)
		errx(1, "there is not enough memory to replay it");
	return memory;
}

static int pretend_reg(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	struct replay_cache *own = ctx;

	(void)req;
	region->rkey = ++replay.regs;
	own->bytes += region->len;
	own->regions++;
	replay.peak_bytes = rgc_max(replay.peak_bytes, own->bytes);
	replay.peak_regions = rgc_max(replay.peak_regions, own->regions);
	return 0;
}

static int pretend_dereg(void *ctx, struct regcache_region *region)
{
	struct replay_cache *own = ctx;

	own->bytes -= region->len;
	own->regions--;
	return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is that of the callback */
static int watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	(void)addr;
	(void)len;
	(void)token;
	return ((const struct replay_cache *)ctx)->refuses_watch ? -EPERM : 0;
}

static int open_cache(struct replay_cache *own, const struct rgc_trace_record *record)
{
	const struct regcache_monitor_ops ops = { .size = sizeof(ops), .ctx = own, .watch = watch };
	const struct regcache_backend backend = {
		.size = sizeof(backend), .ctx = own, .reg = pretend_reg, .dereg = pretend_dereg
	};
	struct regcache_config config = {
		.size = sizeof(config),
		.flags = (uint32_t)record->space & REPLAYED_FLAGS,
		.align = record->len,
	};
	int err = regcache_monitor_create(&ops, &own->monitor);

	config.monitor = own->monitor;
	if (!err)
		err = regcache_open(&backend, &config, &own->cache);
	return err || !replay.limits.size ? err : regcache_set_limits(own->cache, &replay.limits);
}

static void free_holds(void *holds)
{
	free((void *)((struct replay_holds *)holds)->regions);
	free(holds);
}

static void close_cache(struct replay_cache *own)
{
	regcache_destroy(own->cache);
	regcache_monitor_close(own->monitor);
	tdestroy(own->holds, free_holds);
	*own = (struct replay_cache){ 0 };
}

static int set_limits(struct replay_cache *own, const struct rgc_trace_record *record)
{
	struct regcache_limits limits = { .size = sizeof(limits) };

	*(record->memory ? &limits.max_device_bytes : &limits.max_bytes) = record->len;
	*(record->memory ? &limits.max_device_regions : &limits.max_regions) = record->region;
	return replay.limits.size ? 0 : regcache_set_limits(own->cache, &limits);
}

static int compare_holds(const void *a, const void *b)
{
	const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static struct replay_holds *holds_of(struct replay_cache *own, uint64_t recorded)
{
	struct replay_holds **found = tfind(&recorded, &own->holds, compare_holds), *holds;

	if (found)
		return *found;
	holds = must(calloc(1, sizeof(*holds)));
	holds->recorded = recorded;
	must(tsearch(holds, &own->holds, compare_holds));
	return holds;
}

static void push(struct replay_holds *holds, const struct regcache_region *region)
{
	if (holds->count == holds->room) {
		holds->room = 2 * holds->room + 1;
		holds->regions =
			must(reallocarray((void *)holds->regions, holds->room, sizeof(void *)));
	}
	holds->regions[holds->count++] = region;
}

static int get(struct replay_cache *own, const struct rgc_trace_record *record)
{
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = record->addr,
		.len = record->len,
		.access = record->access,
		.flags = record->flags & RGC_TRACE_PRIVATE ? REGCACHE_GET_PRIVATE : 0,
		.space = record->space,
		/* A private dmabuf may be at address 0, which only a device's memory may. */
		.memory = record->memory || record->addr ? record->memory : REGCACHE_MEMORY_CUDA,
	};
	const uint64_t regs = replay.regs;
	const struct regcache_region *region;
	int err;

	if (req.memory)
		regcache_monitor_attach(own->cache, REGCACHE_MEMORY_KIND(req.memory), own->monitor);
	if (record->flags & RGC_TRACE_CHANGED)
		regcache_monitor_notify(own->monitor, req.addr, req.len);
	own->refuses_watch = record->flags & RGC_TRACE_UNKEPT;
	err = regcache_get_ex(own->cache, &req, &region);
	if (err)
		return err;
	push(holds_of(own, record->region), region);
	replay.gets++;
	replay.hits += replay.regs == regs;
	replay.recorded_hits += !(record->flags & RGC_TRACE_MISSED);
	return 0;
}

/* A hold by key may be of a region that nobody holds, which cannot be told here. Its put is
 * skipped. */
static void hold_or_put(struct replay_cache *own, const struct rgc_trace_record *record)
{
	struct replay_holds *holds = holds_of(own, record->region);
	const struct regcache_region *last;

	if (!holds->count)
		return;
	last = holds->regions[--holds->count];
	if (record->kind == RGC_TRACE_PUT) {
		regcache_put(own->cache, last);
	} else if (record->kind == RGC_TRACE_RETIRE) {
		regcache_retire(own->cache, last);
	} else {
		regcache_hold(own->cache, last);
		push(holds, last);
		push(holds, last);
	}
}

static int apply(const struct rgc_trace_record *record)
{
	struct replay_cache *own = &replay.caches[record->cache];

	if (!own->cache != (record->kind == RGC_TRACE_OPEN))
		return -EINVAL;
	switch (record->kind) {
	case RGC_TRACE_OPEN:
		return open_cache(own, record);
	case RGC_TRACE_LIMITS:
		return set_limits(own, record);
	case RGC_TRACE_CLOSE:
		close_cache(own);
		return 0;
	case RGC_TRACE_GET:
		return get(own, record);
	case RGC_TRACE_HOLD:
	case RGC_TRACE_PUT:
	case RGC_TRACE_RETIRE:
		hold_or_put(own, record);
		return 0;
	case RGC_TRACE_INVALIDATE:
		regcache_invalidate(own->cache, record->space, record->addr, record->len);
		return 0;
	case RGC_TRACE_FLUSH:
		regcache_flush(own->cache, (enum regcache_flush)record->space);
		return 0;
	case RGC_TRACE_PAGES_CHANGE:
		regcache_monitor_notify(own->monitor, record->addr, record->len);
		return 0;
	default:
		return -EINVAL;
	}
}

static void replay_file(FILE *file, struct regcache_limits limits)
{
	struct rgc_trace_header header;
	struct rgc_trace_record record;

	memset(&replay, 0, sizeof(replay));
	replay.limits = limits;
	if (fseek(file, 0, SEEK_SET) || fread(&header, sizeof(header), 1, file) != 1 ||
	    memcmp(header.magic, RGC_TRACE_MAGIC, sizeof(header.magic)) != 0)
		errx(1, "it is not a trace of regcache's");
	if (header.version != RGC_TRACE_VERSION)
		errx(1, "it has format %" PRIu32 ", and this release reads format %d",
		     header.version, RGC_TRACE_VERSION);
	for (uint64_t i = 0; i < header.records; i++) {
		int ret;

		if (fread(&record, sizeof(record), 1, file) != 1)
			errx(1, "it is cut short, at record %" PRIu64 " of %" PRIu64, i,
			     header.records);
		ret = apply(&record);
		if (ret)
			errx(1, "record %" PRIu64 " cannot be replayed: %s", i, strerror(-ret));
	}
	for (size_t id = 0; id < RGC_TRACE_CACHES; id++)
		if (replay.caches[id].cache)
			close_cache(&replay.caches[id]);
	printf("{\"gets\":%" PRIu64 ",\"hits\":%" PRIu64 ",\"recorded_hits\":%" PRIu64
	       ",\"peak_bytes\":%" PRIu64 ",\"peak_regions\":%" PRIu64 ",\"is_full\":%s}\n",
	       replay.gets, replay.hits, replay.recorded_hits, replay.peak_bytes,
	       replay.peak_regions, header.is_full ? "true" : "false");
}

/* The devices get the host's, as they do from REGCACHE_MAX_BYTES and REGCACHE_MAX_REGIONS. */
static struct regcache_limits read_limits(const char *text)
{
	struct regcache_limits limits = { .size = sizeof(limits) };
	char *end;
	size_t bytes = strtoull(text, &end, 10), regions = 0;

	if (*end == ':')
		regions = strtoull(end + 1, &end, 10);
	if (*end)
		errx(2, "'%s' is not BYTES:REGIONS", text);
	limits.max_bytes = limits.max_device_bytes = bytes ? bytes : SIZE_MAX;
	limits.max_regions = limits.max_device_regions = regions ? regions : SIZE_MAX;
	return limits;
}

int main(int argc, char **argv)
{
	FILE *file;

	if (argc < 2)
		errx(2, "this is for regcache-report to run");
	/* The settings of whoever reads the report are not the job's. */
	clearenv();
	file = fopen(argv[1], "re");
	if (!file)
		err(1, "it cannot be read");
	replay_file(file, (struct regcache_limits){ 0 });
	for (int i = 2; i < argc; i++)
		replay_file(file, read_limits(argv[i]));
	fclose(file);
	return fflush(stdout) != 0;
}
