/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The input is a sequence of real mappings, and of gets by two caches on the monitor that
 * REGCACHE_MONITOR names. A shared page must be kept if REGCACHE_GET_KEEP has vouched for it, to
 * that cache and since it was mapped, and otherwise must not be. No hit may have an earlier
 * mapping's pages.
 */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regcache/monitor.h>

#include "check/call.h"
#include "fuzz.h"

#define PAGES 16
#define MOST_PAGES 6 /* in a range */
#define CACHES 2
#define EXIT_SKIPPED 77

enum trust {
	DISTRUSTED,
	MAYBE_TRUSTED, /* by a get that could not be kept */
	TRUSTED,
};

struct range {
	size_t first, count;
};

static struct regcache_monitor *monitor;
static struct regcache *caches[CACHES];
static const uint8_t *next, *end;
static size_t page_size;
static char *arena;
static int file;

/* Which mmap() each page is from. A region's data is a copy, as of its registration. */
static uint64_t mappings[PAGES], last_mapping;
static bool is_shared[PAGES];
static enum trust trusts[CACHES][PAGES];

static unsigned take(void)
{
	return next < end ? *next++ : 0;
}

static struct range take_range(void)
{
	unsigned bits = take();
	size_t first = bits % PAGES, count = 1 + bits / PAGES % MOST_PAGES;

	return (struct range){ first, count < PAGES - first ? count : PAGES - first };
}

static char *start_of(struct range range)
{
	return arena + range.first * page_size;
}

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	(void)ctx;
	(void)req;
	memcpy(regcache_region_data(region), mappings, sizeof(mappings));
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	(void)region;
	return 0;
}

static void reopen(size_t which)
{
	static const struct regcache_backend backend = {
		.size = sizeof(backend),
		.reg = reg,
		.dereg = dereg,
		.data_size = sizeof(mappings),
		.flags = REGCACHE_BACKEND_FOLLOWS_WRITES,
	};
	const struct regcache_config config = {
		.size = sizeof(config),
		.flags = which ? REGCACHE_MERGE : 0,
		.monitor = monitor,
	};

	REQUIRE(!caches[which] || regcache_close(caches[which]) == 0);
	REQUIRE(regcache_open(&backend, &config, &caches[which]) == 0);
	memset(trusts[which], 0, sizeof(trusts[which]));
}

/* The file's pages are in the arena's order, so the kernel joins neighbours into one VMA. */
static void map(struct range range, bool shared, bool unmap_first)
{
	size_t len = range.count * page_size;
	long start = (long)start_of(range);
	int flags = MAP_FIXED | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);

	/* By these calls, since the stand-in for kdreg2 sees no others. */
	REQUIRE(!unmap_first || rgc_unmap_via(RGC_VIA_LIBC, (void *)start, len) == 0);
	REQUIRE(rgc_call(RGC_VIA_LIBC, SYS_mmap, start, (long)len, PROT_READ | PROT_WRITE, flags,
			 shared ? file : -1, (long)(range.first * page_size)) == start);
	last_mapping++;
	for (size_t i = range.first; i < range.first + range.count; i++) {
		mappings[i] = last_mapping;
		is_shared[i] = shared;
		for (size_t which = 0; which < CACHES; which++)
			trusts[which][i] = DISTRUSTED;
	}
}

/* Splits a VMA or joins it again, and changes no page. */
static void advise(struct range range, bool dump)
{
	REQUIRE(madvise(start_of(range), range.count * page_size,
			dump ? MADV_DODUMP : MADV_DONTDUMP) == 0);
}

static struct regcache_stats stats_of(struct regcache *cache)
{
	struct regcache_stats stats = { .size = sizeof(stats) };

	REQUIRE(regcache_read_stats(cache, &stats) == 0);
	return stats;
}

static void get(size_t which, struct range range, bool keep)
{
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)start_of(range) + 8,
		.len = range.count * page_size - 16,
		.flags = keep ? REGCACHE_GET_KEEP : 0,
	};
	struct regcache *cache = caches[which];
	const struct regcache_stats before = stats_of(cache);
	const struct regcache_region *region;
	enum trust least = TRUSTED;
	struct regcache_stats after;
	bool kept, excused;

	REQUIRE(regcache_get_ex(cache, &req, &region) == 0);
	REQUIRE(memcmp((uint64_t *)regcache_region_data(region) + range.first,
		       mappings + range.first, range.count * sizeof(mappings[0])) == 0);
	kept = regcache_check(cache, region) == 0;
	regcache_put(cache, region);

	/* The report of the last unmap may still be under way. */
	after = stats_of(cache);
	excused = after.unwatched_changing > before.unwatched_changing ||
		  after.deferred > before.deferred;
	for (size_t i = range.first; i < range.first + range.count; i++) {
		enum trust *trust = &trusts[which][i];

		if (keep && *trust != TRUSTED)
			*trust = kept ? TRUSTED : MAYBE_TRUSTED;
		else if (is_shared[i] && *trust < least)
			least = *trust;
	}
	REQUIRE(!kept || least != DISTRUSTED);
	REQUIRE(kept || least != TRUSTED || excused);
}

static void step(void)
{
	unsigned bits = take(), op = bits % 16;
	size_t which = bits >> 7;

	if (op < 9)
		get(which, take_range(), op < 3);
	else if (op < 12)
		map(take_range(), bits & 48, bits & 64);
	else if (op < 13)
		advise(take_range(), bits & 16);
	else if (op < 15 || bits & 112)
		REQUIRE(regcache_flush(caches[which], REGCACHE_FLUSH_IDLE) >= 0);
	else
		reopen(which);
}

static void set_up(void)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	arena = rgc_quiet_address();
	REQUIRE(arena);
	page_size = (size_t)sysconf(_SC_PAGESIZE);
	file = memfd_create("pool", 0);
	REQUIRE(ftruncate(file, (off_t)(PAGES * page_size)) == 0);
	REQUIRE(regcache_monitor_open(NULL, &monitor) == 0);
	REQUIRE(regcache_monitor_query(monitor, &info) == 0);
	if (!info.live) {
		printf("skipped: no monitor works here. %s\n", info.reason);
		fflush(stdout);
		_exit(EXIT_SKIPPED);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!monitor)
		set_up();
	next = data;
	end = data + size;
	map((struct range){ 0, PAGES }, true, false);
	/* What a closed cache trusted must not pass to the next. */
	reopen(0);
	get(0, (struct range){ 0, PAGES }, true);
	for (size_t which = 0; which < CACHES; which++)
		reopen(which);
	while (next < end)
		step();
	return 0;
}
