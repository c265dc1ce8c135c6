/* SPDX-License-Identifier: BSD-2-Clause */
#include "workloads.h"

#include <fcntl.h>
#include <sys/shm.h>

#include <regcache/inspect.h>
#include <regcache/pair.h>

#include "faults.h"
#include "inject.h"

#define BUFFERS 3
#define RIGHTS REGCACHE_LOCAL_WRITE

/* More than a chunk of entries; and so far apart that the index needs a node for each few. */
#define MANY 33000
#define STRIDE (16 * KIB)

/* More than are listed on the stack. */
#define PIECES 65

static struct rgc_oracle *oracle;
static char *arena;
static atomic_int live, closes, heard;

void prepare_workloads(void)
{
	oracle = open_oracle(64);
	arena = rgc_quiet_address();
	assert_non_null(arena);
}

/* Each is a VMA of its own. */
static char *buffer(size_t number)
{
	return arena + 2 * number * PAGE;
}

static bool succeeded(int result)
{
	if (result) {
		assert_true(fault_has_struck());
		assert_in_range(-result, 1, 4095);
	}
	return !result;
}

/* Without a context it pins nothing, and the key is the address. */
static int reg(void *pins, const struct regcache_request *req, struct regcache_region *region)
{
	int err = failure_of(CALL_REG);

	region->rkey = region->addr;
	if (!err && pins)
		err = oracle->backend.reg(oracle->backend.ctx, req, region);
	live += !err;
	return err;
}

static int dereg(void *pins, struct regcache_region *region)
{
	assert_true(live-- > 0);
	if (pins)
		assert_int_equal(oracle->backend.dereg(oracle->backend.ctx, region), 0);
	return failure_of(CALL_DEREG);
}

static void count_close(void *pins)
{
	(void)pins;
	closes++;
}

static struct regcache *try_open(struct rgc_oracle *pins, struct regcache_config config)
{
	struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = pins,
		.reg = reg,
		.dereg = dereg,
		.close = count_close,
		.flags = REGCACHE_BACKEND_ANY_THREAD | REGCACHE_BACKEND_FLUSH_ON_FORK,
	};
	struct regcache *cache = NULL;

	closes = 0;
	config.size = sizeof(config);
	if (!succeeded(regcache_open(&backend, &config, &cache)))
		assert_null(cache);
	assert_int_equal(closes, 0);
	return cache;
}

static void must_close(struct regcache *cache)
{
	assert_int_equal(regcache_close(cache), 0);
	assert_int_equal(live, 0);
	assert_int_equal(closes, 1);
}

/* NULL if the get failed. */
static const struct regcache_region *try_get(struct regcache *cache, void *buf)
{
	const struct regcache_region *region = NULL;

	if (succeeded(regcache_get(cache, buf, PAGE, RIGHTS, &region)))
		assert_true(
			holds_current_pages((struct pinned){ oracle, cache }, region, buf, PAGE));
	else
		assert_null(region);
	return region;
}

static void try_transfer(struct regcache *cache, void *buf)
{
	regcache_put(cache, try_get(cache, buf));
}

static void miss_hit_and_evict(struct regcache *cache)
{
	for (size_t i = 0; i < BUFFERS; i++) {
		try_transfer(cache, buffer(i));
		try_transfer(cache, buffer(i));
	}
	if (!fault_has_struck()) {
		assert_int_equal(stats_of(cache).hits, BUFFERS);
		assert_int_equal(stats_of(cache).evictions, 1);
	}
}

static void change_pages(struct regcache *cache, char *buf)
{
	int segment = shmget(IPC_PRIVATE, PAGE, 0600);

	assert_true(segment >= 0);
	assert_ptr_not_equal(shmat(segment, buffer(BUFFERS), 0), MAP_FAILED);
	assert_int_equal(shmctl(segment, IPC_RMID, NULL), 0);

	try_transfer(cache, buf);
	assert_int_equal(madvise(buf, PAGE, MADV_DONTNEED), 0);
	try_transfer(cache, buf);
	replace_stealthily(cache, buf, PAGE);
	try_transfer(cache, buf);
	assert_ptr_equal(shmat(segment, buf, SHM_REMAP), buf);
	try_transfer(cache, buf);
	assert_int_equal(shmdt(buf), 0);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
	try_transfer(cache, buf);
	assert_int_equal(shmdt(buffer(BUFFERS)), 0);
}

static void check_key(struct regcache *cache, const struct regcache_region *region)
{
	const struct regcache_region *found = NULL;

	if (succeeded(regcache_get_key(cache, region->rkey, region->iova, 1, RIGHTS, &found)))
		assert_ptr_equal(found, region);
	regcache_put(cache, found);
}

static void use_key_and_retire(struct regcache *cache)
{
	const struct regcache_region *region = try_get(cache, buffer(1));
	int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

	succeeded(regcache_dump(cache, nowhere));
	close(nowhere);
	if (!region)
		return;
	check_key(cache, region);
	succeeded(regcache_retire(cache, region));
}

static void hear(void *buf, uint32_t event, uintptr_t addr, size_t len)
{
	(void)event;
	heard += (uintptr_t)buf - addr < len;
}

static void listen_to_an_unmap(struct regcache_monitor *monitor, char *buf)
{
	struct regcache_listener *listener;
	bool promised;

	heard = 0;
	if (!succeeded(
		    regcache_monitor_listen(monitor, REGCACHE_EVENT_UNMAP, hear, buf, &listener)))
		return;
	promised = succeeded(regcache_monitor_watch(monitor, (uintptr_t)buf, PAGE, 0));
	replace_pages(buf, PAGE);
	if (succeeded(regcache_monitor_sync(monitor, (uintptr_t)buf, PAGE)) && promised)
		assert_true(heard > 0);
	assert_int_equal(regcache_monitor_unlisten(listener), 0);
}

static void *transfer_on_thread(void *cache)
{
	try_transfer(cache, buffer(1));
	try_transfer(cache, buffer(1));
	return NULL;
}

static void use_across_fork(struct regcache *cache, char *buf)
{
	uint64_t misses;
	pid_t child;

	try_transfer(cache, buf);
	child = fork();
	/* ThreadSanitizer takes a child's new thread for the parent's whose stack it gets. */
	if (!child && UNDER_TSAN)
		_exit(0);
	if (!child) {
		live = 0;
		try_transfer(cache, buf);
		replace_stealthily(cache, buf, PAGE);
		try_transfer(cache, buf);
		must_close(cache);
		_exit(0);
	}
	join_child(child);
	misses = stats_of(cache).misses;
	try_transfer(cache, buf);
	assert_true(stats_of(cache).misses > misses); /* the backend asked for a flush */
}

void use_everything(void)
{
	struct regcache *cache;

	cache = try_open(oracle, (struct regcache_config){ .flags = REGCACHE_KEEP_SHARED,
							   .max_regions = BUFFERS - 1,
							   .max_bytes = MIB,
							   .log = record_log });
	if (!cache)
		return;
	for (size_t i = 0; i < BUFFERS; i++)
		assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buffer(i), PAGE, RGC_MAP_FIXED_NOREPLACE),
				 0);
	miss_hit_and_evict(cache);
	change_pages(cache, buffer(0));
	use_key_and_retire(cache);
	listen_to_an_unmap(regcache_monitor_of(cache), buffer(2));
	run_on_thread(transfer_on_thread, cache);
	use_across_fork(cache, buffer(0));
	must_close(cache);
	assert_int_equal(munmap(arena, (size_t)(buffer(BUFFERS) - arena)), 0);
}

/* Returns true if the get worked. */
static bool try_cycle(struct regcache *cache, size_t number)
{
	const char *addr = arena + number * STRIDE;
	const struct regcache_region *region;

	if (!succeeded(regcache_get(cache, addr, 1, RIGHTS, &region)))
		return false;
	assert_int_equal(region->rkey, (uintptr_t)addr);
	if (number % 1000 == 0)
		check_key(cache, region);
	regcache_put(cache, region);
	return true;
}

static void fill_and_empty(struct regcache *cache)
{
	size_t got = 0;

	while (got < MANY && try_cycle(cache, got))
		got++;
	/* A table that could not grow loses no region, and hides none from an invalidation. */
	for (size_t i = 0; i < got; i += 7)
		assert_true(try_cycle(cache, i));
	/* Only the pool of entries may evict, when it is that which could not grow. */
	if (stats_of(cache).evictions)
		got = stats_of(cache).misses - stats_of(cache).evictions;
	assert_int_equal(live, got);
	regcache_invalidate(cache, 0, (uintptr_t)arena, MANY * STRIDE);
	assert_int_equal(stats_of(cache).invalidations, got);
}

void outgrow_every_table(void)
{
	struct regcache_config config = { .max_bytes = SIZE_MAX };
	struct regcache *cache;

	if (!succeeded(regcache_monitor_open("manual", &config.monitor)))
		return;
	cache = try_open(NULL, config);
	if (cache) {
		fill_and_empty(cache);
		must_close(cache);
	}
	assert_int_equal(regcache_monitor_close(config.monitor), 0);
}

/* The first is a hit. */
static void try_pieces(struct regcache *cache)
{
	const struct regcache_request req = { .size = sizeof(req),
					      .addr = (uintptr_t)arena,
					      .len = PIECES * STRIDE };
	const struct regcache_region *regions[PIECES] = { 0 }, *first;
	size_t count = PIECES;
	int before;

	if (!succeeded(regcache_get(cache, arena, STRIDE, 0, &first)))
		return;
	before = live;
	if (succeeded(regcache_get_pieces(cache, &req, PAGE, regions, &count))) {
		for (size_t i = 0; i < PIECES; i++) {
			assert_int_equal(regions[i]->rkey, req.addr + i * STRIDE);
			regcache_put(cache, regions[i]);
		}
	} else {
		assert_null(regions[0]);
		assert_int_equal(live, before);
	}
	regcache_put(cache, first);
}

void get_pieces_side_by_side(void)
{
	const struct regcache_backend member = {
		.size = sizeof(member),
		.reg = reg,
		.dereg = dereg,
		.max_len = STRIDE,
		.flags = REGCACHE_BACKEND_PARALLEL,
	};
	const struct regcache_backend *const members[] = { &member, &member };
	struct regcache_backend pair = { .size = sizeof(pair) };
	struct regcache *cache;

	assert_int_equal(regcache_pair_backend(members, 2, NULL, &pair), 0);
	if (!succeeded(regcache_open(&pair, NULL, &cache))) {
		pair.close(pair.ctx);
		return;
	}
	try_pieces(cache);
	assert_int_equal(regcache_close(cache), 0);
	assert_int_equal(live, 0);
}
