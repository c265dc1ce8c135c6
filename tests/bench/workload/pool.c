/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registers a pool in pieces, with REGCACHE_BACKEND_PARALLEL. Each sample also does so without the
 * flag, and notes that as "serial", and the flushes' times. Only regcache has the call.
 */
#include "workload.h"

#ifdef SUBJECT_REGCACHE_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <regcache/pair.h>

enum {
	POOL_MIB = 4096, /* or BENCH_POOL_MIB */
	PIECES = 4,
	MOST_MEMBERS = 8,
	SLEEP_NS_PER_MIB = 12207, /* 50 ms for the usual pool */
};

/* Looked up, so that a worker also runs on a library that lacks it. */
static __typeof__(regcache_get_pieces) *get_pieces;

static struct regcache *caches[2]; /* serial, parallel */
static int rings[2][MOST_MEMBERS];
static char *pool;
static size_t pool_len, piece_len;
static bool is_touched;
static atomic_size_t regs;

static int pin_piece(void *ring, const struct regcache_request *req, struct regcache_region *region)
{
	(void)req;
	regs++;
	region->lkey = (region->addr - (uintptr_t)pool) / piece_len;
	return device_pin_in_ring(*(int *)ring, (unsigned)region->lkey, region->addr, region->len);
}

static int unpin_piece(void *ring, struct regcache_region *region)
{
	return device_pin_in_ring(*(int *)ring, (unsigned)region->lkey, 0, 0);
}

static int sleep_in_dereg(void *ctx, struct regcache_region *region)
{
	const size_t ns = region->len / MIB * SLEEP_NS_PER_MIB;

	(void)ctx;
	return nanosleep(&(struct timespec){ (time_t)(ns / 1000000000), (long)(ns % 1000000000) },
			 NULL);
}

static int sleep_in_reg(void *ctx, const struct regcache_request *req,
			struct regcache_region *region)
{
	(void)req;
	regs++;
	return sleep_in_dereg(ctx, region);
}

static void open_pair(bool parallel, bool pins)
{
	const struct regcache_config config = { .size = sizeof(config), .max_bytes = SIZE_MAX };
	struct regcache_backend backends[MOST_MEMBERS], pair = { .size = sizeof(pair) };
	const struct regcache_backend *members[MOST_MEMBERS];
	int err;

	for (size_t i = 0; i < workload->count; i++) {
		rings[parallel][i] = pins ? device_open_ring() : -1;
		members[i] = &backends[i];
		backends[i] = (struct regcache_backend){
			.size = sizeof(backends[i]),
			.ctx = &rings[parallel][i],
			.reg = pins ? pin_piece : sleep_in_reg,
			.dereg = pins ? unpin_piece : sleep_in_dereg,
			.max_len = piece_len,
			.flags = parallel ? REGCACHE_BACKEND_PARALLEL : 0,
		};
	}
	err = regcache_pair_backend(members, (unsigned)workload->count, NULL, &pair);
	if (!err)
		err = regcache_open(&pair, &config, &caches[parallel]);
	if (err)
		fail("opening a pair: %s", strerror(-err));
}

static void set_up(bool pins)
{
	const char *setting = getenv("BENCH_POOL_MIB");
	const size_t mib = setting ? strtoul(setting, NULL, 10) : POOL_MIB;

	*(void **)&get_pieces = dlsym(RTLD_DEFAULT, "regcache_get_pieces");
	if (!get_pieces)
		skip("this library has no regcache_get_pieces()");
	if (!mib || mib > POOL_MIB)
		fail("BENCH_POOL_MIB is not a number from 1 to %d", POOL_MIB);
	pool_len = mib * MIB;
	if (pins &&
	    pool_len / (size_t)sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_AVPHYS_PAGES) / 2)
		skip("it needs twice %zu MiB of free memory; BENCH_POOL_MIB sets that", mib);
	piece_len = pins ? pool_len / PIECES : pool_len;
	pool = map_area(pool_len);
	open_pair(false, pins);
	open_pair(true, pins);
	cache = caches[true];
}

static void setup_sleeping(void)
{
	set_up(false);
}

static void setup_untouched(void)
{
	set_up(true);
}

static void setup_touched(void)
{
	set_up(true);
	memset(pool, 1, pool_len);
	is_touched = true;
}

/* Returns the time of the get. */
static double get_and_flush(bool parallel)
{
	const struct regcache_request req = { sizeof(req), (uintptr_t)pool, pool_len,
					      .access = RIGHTS };
	handle regions[PIECES];
	size_t count = PIECES;
	uint64_t start = now_ns(), got;
	int err = get_pieces(caches[parallel], &req, 64 * KIB, regions, &count);

	got = now_ns();
	if (err == -ENOMEM)
		skip("ran out of memory that may be pinned (see ulimit -l)");
	if (err)
		fail("regcache_get_pieces: %s", strerror(-err));
	for (size_t i = 0; i < count; i++)
		regcache_put(caches[parallel], regions[i]);
	if (regcache_flush(caches[parallel], REGCACHE_FLUSH_IDLE) != (int)count)
		fail("the pieces were not kept");
	note(parallel ? "flush" : "serial_flush", (double)(now_ns() - got));
	if (!is_touched && madvise(pool, pool_len, MADV_DONTNEED))
		fail("madvise: %s", strerror(errno));
	return (double)(got - start);
}

static double measure_pool(struct runner *runner)
{
	const bool first = runner->cursor++ % 2;
	double ns[2];

	regs = 0;
	ns[first] = get_and_flush(first);
	ns[!first] = get_and_flush(!first);
	note("serial", ns[false]);
	runner->ops = 2 * workload->count * (pool_len / piece_len);
	device_calls.regs += regs;
	return ns[true];
}

#define POOL(name, about, members, set_it_up)                                                      \
	{                                                                                          \
		"pool-" name, "A pool of 4 GiB: " about,                                           \
			.needs = NEEDS_MONITOR, .count = (members), .min_misses = 1,               \
			.max_misses = 1, .setup = (set_it_up), .measure = measure_pool             \
	}

const struct workload pool_workloads[] = {
	POOL("sleeping", "eight members that sleep for 50 ms", 8, setup_sleeping),
	POOL("ring", "four pieces pinned in one ring", 1, setup_touched),
	POOL("ring-untouched", "the same, of untouched memory", 1, setup_untouched),
	POOL("rings", "four pieces pinned in each of four rings", 4, setup_touched),
	POOL("rings-untouched", "the same, of untouched memory", 4, setup_untouched),
	{ 0 },
};

#else

const struct workload pool_workloads[] = { { 0 } };

#endif
