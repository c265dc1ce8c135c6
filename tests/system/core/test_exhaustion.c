/* SPDX-License-Identifier: BSD-2-Clause */
/* The device, the memlock limit or the cache's own limit runs out. */
#include <sys/resource.h>

#include "faults.h"
#include "sandbox.h"

#define ROOM 8

static const int full_errors[] = { -ENOMEM, -ENOSPC, -EAGAIN };

static void a_full_device_is_relieved_by_eviction(void)
{
	char *bufs = map_quiet(64 * PAGE);

	for (size_t e = 0; e < COUNT(full_errors); e++) {
		struct device device = { .capacity = ROOM, .when_full = full_errors[e] };
		struct regcache *cache = open_cache(device_backend(&device), NULL);
		const struct regcache_region *held = must_get(cache, bufs, PAGE, 0);

		for (size_t i = 1; i < 64; i++) {
			cycle(cache, bufs + i * PAGE, PAGE, 0);
			assert_true(is_cached(cache, bufs + i * PAGE, PAGE));
		}
		assert_true(device_is_registered(held));
		regcache_put(cache, held);
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void a_device_full_of_held_regions_fails_until_one_is_put(void)
{
	char *bufs = map_quiet((ROOM + 1) * PAGE), *extra = bufs + ROOM * PAGE;

	for (size_t e = 0; e < COUNT(full_errors); e++) {
		struct device device = { .capacity = ROOM, .when_full = full_errors[e] };
		struct regcache *cache =
			open_cache(device_backend(&device), CONFIG(.log = record_log));
		const struct regcache_region *held[ROOM], *region = NULL;

		for (size_t i = 0; i < ROOM; i++)
			held[i] = must_get(cache, bufs + i * PAGE, PAGE, 0);
		assert_int_equal(regcache_get(cache, extra, PAGE, 0, &region), full_errors[e]);
		assert_null(region);
		assert_int_equal(times_logged("limit"), e + 1);
		regcache_put(cache, held[ROOM / 2]);
		cycle(cache, extra, PAGE, 0);
	}
}

static struct regcache *crowded;

static void *cycle_own_buffers(void *bufs)
{
	for (size_t i = 0; i < 3000; i++)
		cycle(crowded, (char *)bufs + i % 16 * PAGE, PAGE, 0);
	return NULL;
}

/* Each holds one region at most, so there is always room to be made. */
static void threads_that_compete_for_a_full_device_all_succeed(void)
{
	struct device device = { .capacity = ROOM, .when_full = -ENOMEM };
	pthread_t threads[ROOM / 2];

	crowded = open_cache(device_backend(&device), NULL);
	for (size_t i = 0; i < COUNT(threads); i++)
		threads[i] = start_thread(cycle_own_buffers, map_fenced(16 * PAGE));
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
}

/* CAP_IPC_LOCK lifts the limit, so root must give it up. */
static void limit_locked_memory(rlim_t bytes)
{
	drop_capabilities();
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }))
		skip_because("the memlock limit is below 4 MiB");
}

static void the_memlock_limit_fails_a_get_only_when_held_regions_fill_it(void)
{
	enum {
		BUFFERS = 64
	};
	const size_t len = 256 * KIB;
	const struct regcache_region *held[BUFFERS];
	char *bufs = map_quiet(BUFFERS * len);
	struct pinned pins;
	size_t count = 0;
	int err = 0;

	/* io_uring charges a huge page whole. */
	madvise(bufs, BUFFERS * len, MADV_NOHUGEPAGE);
	limit_locked_memory(4 * MIB);
	pins = open_pinned(CONFIG(.log = record_log));
	for (size_t i = 0; i < BUFFERS; i++)
		assert_true(transfer(pins, bufs + i * len, len));
	assert_true(stats_of(pins.cache).evictions > 0);

	while (count < BUFFERS &&
	       !(err = regcache_get(pins.cache, bufs + count * len, len, 0, &held[count])))
		count++;
	assert_int_equal(err, -ENOMEM);
	assert_int_equal(stats_of(pins.cache).regions, count);
	assert_true(times_logged("memlock") > 0);
	while (count)
		regcache_put(pins.cache, held[--count]);
	assert_true(transfer(pins, bufs + (BUFFERS - 1) * len, len));
	close_pinned(pins);
}

static void two_caches_share_the_memlock_limit(void)
{
	const size_t len = 256 * KIB, count = 32;
	char *bufs = map_quiet(count * len);
	struct pinned first, second;

	madvise(bufs, count * len, MADV_NOHUGEPAGE);
	limit_locked_memory(4 * MIB);
	first = open_pinned(NULL);
	second = open_pinned(NULL);
	for (size_t i = 0; i < count; i++)
		assert_true(transfer(first, bufs + i * len, len));
	assert_true(is_kept(second, bufs, 4 * len));
	assert_true(stats_of(first.cache).regions > 0);
	assert_true(is_kept(first, bufs + (count - 1) * len, len));
	close_pinned(first);
	close_pinned(second);
}

static void a_get_beyond_the_memlock_limit_spares_the_hot_set_until_that_is_raised(void)
{
	const size_t len = 64 * KIB, count = 24, tries = 50;
	char *bufs = map_quiet(8 * MIB), *large = bufs + 4 * MIB;
	const struct regcache_region *region;
	struct pinned pins;

	madvise(bufs, 8 * MIB, MADV_NOHUGEPAGE);
	limit_locked_memory(4 * MIB);
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 5 * MIB / 2, 4 * MIB }), 0);
	pins = open_pinned(NULL);
	for (size_t attempt = 0; attempt <= tries; attempt++) {
		for (size_t i = 0; i < count; i++)
			cycle(pins.cache, bufs + i * len, len, 0);
		if (attempt == tries / 2) /* for longer than any other failure is remembered */
			sleep(1);
		if (attempt < tries)
			assert_int_equal(regcache_get(pins.cache, large, 3 * MIB, 0, &region),
					 -ENOMEM);
	}
	assert_int_equal(stats_of(pins.cache).evictions, count);
	limit_locked_memory(4 * MIB);
	assert_true(transfer(pins, large, 3 * MIB));
	close_pinned(pins);
}

/* With the cache full, so that making room too early would show. */
static void a_get_that_fails_for_good_leaves_the_contents(void)
{
	static const uint32_t flags[] = { 0, REGCACHE_MERGE };
	char *bufs = map_quiet((ROOM + 2) * PAGE), *sealed = bufs + ROOM * PAGE;
	char *hole = sealed + 2 * PAGE, *last = sealed - PAGE;

	assert_int_equal(mprotect(sealed, PAGE, PROT_NONE), 0);
	for (size_t f = 0; f < COUNT(flags); f++) {
		struct pinned pins = open_pinned(CONFIG(.max_regions = ROOM, .flags = flags[f]));
		const struct regcache_region *region;
		uint64_t regions;

		for (size_t i = 0; i < ROOM; i++)
			assert_true(is_kept(pins, bufs + i * PAGE, PAGE));
		regions = stats_of(pins.cache).regions;
		assert_int_equal(regcache_get(pins.cache, hole, PAGE, 0, &region), -EFAULT);
		assert_int_equal(regcache_get(pins.cache, sealed, PAGE, 0, &region), -EFAULT);
		assert_int_equal(regcache_get(pins.cache, last, 2 * PAGE, 0, &region), -EFAULT);
		assert_int_equal(regcache_get(pins.cache, hole - 1, 2, 0, &region), -EFAULT);
		assert_int_equal(stats_of(pins.cache).regions, regions);
		assert_int_equal(stats_of(pins.cache).evictions, 0);
		for (size_t i = 0; i < ROOM; i++)
			assert_true(is_cached(pins.cache, bufs + i * PAGE, PAGE));
		close_pinned(pins);
	}
}

static void hold_one_more_than(const struct regcache_config *limit)
{
	char *bufs = map_quiet((ROOM + 1) * PAGE), *extra = bufs + ROOM * PAGE;
	struct pinned pins = open_pinned(limit);
	const struct regcache_region *held[ROOM + 1];

	for (size_t i = 0; i <= ROOM; i++)
		held[i] = must_get(pins.cache, bufs + i * PAGE, PAGE, REGCACHE_LOCAL_WRITE);
	assert_int_equal(stats_of(pins.cache).regions, ROOM);
	assert_int_equal(stats_of(pins.cache).over_limit, 1);
	assert_true(is_cached(pins.cache, extra, PAGE));
	for (size_t i = 0; i <= ROOM; i++)
		assert_true(holds_current_pages(pins, held[i], bufs + i * PAGE, PAGE));
	for (size_t i = 0; i <= ROOM; i++)
		regcache_put(pins.cache, held[i]);
	assert_false(is_cached(pins.cache, extra, PAGE));
	assert_true(is_kept(pins, extra, PAGE));
	close_pinned(pins);
}

static void one_get_beyond_the_region_limit_works_unkept(void)
{
	hold_one_more_than(CONFIG(.max_regions = ROOM));
}

static void one_get_beyond_the_byte_limit_works_unkept(void)
{
	hold_one_more_than(CONFIG(.max_bytes = ROOM * PAGE));
}

/*
 * A stand-in for a NIC that says EINVAL when it is full and for atomics, and for a GPU whose BAR,
 * in pages of 64 KiB, says EFAULT when it is full and for addresses that are not the GPU's.
 */
#define GPU REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0)
#define BAR_PAGE (64 * KIB)
#define GPU_PAGES 1024
#define GPU_BASE ((uintptr_t)GIB)
#define GPU_END (GPU_BASE + GPU_PAGES * BAR_PAGE)
#define HOT 64
#define TRIES 1000

static struct vague {
	pthread_mutex_t lock;
	size_t max_regions, max_bytes, max_len, bar_pages;
	size_t regions, bytes, mapped;
	unsigned users[GPU_PAGES];
	struct regcache_config config; /* of its caches */
	void (*on_bad_address)(void);
} vague = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.max_regions = SIZE_MAX,
	.max_bytes = SIZE_MAX,
	.max_len = SIZE_MAX,
	.bar_pages = SIZE_MAX,
};

static bool is_the_gpus(uintptr_t addr, size_t len)
{
	return addr >= GPU_BASE && addr + len <= GPU_END;
}

static void charge(const struct regcache_region *region, int step)
{
	vague.regions += (size_t)step;
	vague.bytes += (size_t)step * region->len;
	if (!region->lkey)
		return;
	for (size_t page = (region->addr - GPU_BASE) / BAR_PAGE;
	     page * BAR_PAGE < region->addr - GPU_BASE + region->len; page++) {
		vague.mapped -= !!vague.users[page];
		vague.users[page] += (unsigned)step;
		vague.mapped += !!vague.users[page];
	}
}

static int vague_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	int err = 0;

	(void)ctx;
	if (req->memory ? !is_the_gpus(region->addr, region->len) : region->addr < 16 * PAGE) {
		if (vague.on_bad_address)
			vague.on_bad_address();
		return -EFAULT;
	}
	if (region->access & REGCACHE_REMOTE_ATOMIC || region->len > vague.max_len)
		return -EINVAL;
	region->lkey = req->memory;
	pthread_mutex_lock(&vague.lock);
	charge(region, 1);
	if (vague.mapped > vague.bar_pages)
		err = -EFAULT;
	else if (vague.regions > vague.max_regions || vague.bytes > vague.max_bytes)
		err = -EINVAL;
	if (err)
		charge(region, -1);
	pthread_mutex_unlock(&vague.lock);
	return err;
}

static int vague_dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	pthread_mutex_lock(&vague.lock);
	charge(region, -1);
	pthread_mutex_unlock(&vague.lock);
	return 0;
}

static int watch_gpu(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	(void)ctx;
	*token = addr;
	return is_the_gpus(addr, len) ? 0 : -EFAULT;
}

static int always_valid(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx, (void)addr, (void)len, (void)token;
	return 1;
}

/* With `knows_gpu`, the monitor refuses bad addresses as CUDA's does. */
static struct regcache *open_vague(uint32_t flags, bool knows_gpu)
{
	const struct regcache_monitor_ops ops = { .size = sizeof(ops),
						  .watch = knows_gpu ? watch_gpu : NULL,
						  .valid = always_valid };
	const struct regcache_backend backend = {
		.size = sizeof(backend), .reg = vague_reg, .dereg = vague_dereg, .flags = flags
	};
	struct regcache *cache = open_cache(backend, &vague.config);
	struct regcache_monitor *monitor;

	assert_int_equal(regcache_monitor_create(&ops, &monitor), 0);
	assert_int_equal(regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, monitor), 0);
	return cache;
}

static int try_get(struct regcache *cache, uint32_t memory, uintptr_t addr, size_t len,
		   uint32_t access)
{
	const struct regcache_request req = {
		.size = sizeof(req), .addr = addr, .len = len, .access = access, .memory = memory
	};
	const struct regcache_region *region;
	int err = regcache_get_ex(cache, &req, &region);

	if (!err)
		regcache_put(cache, region);
	return err;
}

/* Uses HOT buffers of each kind of memory. Returns how many missed. */
static size_t use_hot_set(struct regcache *cache, char *bufs)
{
	const uint64_t before = stats_of(cache).misses;

	for (size_t i = 0; i < HOT; i++) {
		cycle(cache, bufs + i * PAGE, PAGE, 0);
		assert_int_equal(try_get(cache, GPU, GPU_BASE + 4 * i * BAR_PAGE, 2 * BAR_PAGE, 0),
				 0);
	}
	return stats_of(cache).misses - before;
}

static void einval_from_a_full_nic_is_relieved_only_for_a_backend_that_asks(void)
{
	char *bufs = map_quiet(64 * PAGE);
	struct regcache *cache = open_vague(0, true);

	vague.max_regions = ROOM;
	for (size_t i = 0; i <= ROOM; i++)
		assert_int_equal(try_get(cache, 0, (uintptr_t)bufs + i * PAGE, PAGE, 0),
				 i < ROOM ? 0 : -EINVAL);
	assert_int_equal(regcache_close(cache), 0);

	cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	for (size_t i = 0; i < 64; i++)
		cycle(cache, bufs + i * PAGE, PAGE, 0);
	assert_int_equal(stats_of(cache).regions, ROOM);
	assert_int_equal(vague.regions, ROOM);
}

static void a_nic_that_is_full_of_bytes_makes_room_for_a_long_request(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	char *bufs = map_quiet(256 * PAGE);

	vague.max_bytes = 64 * PAGE;
	for (size_t i = 0; i < 128; i++)
		cycle(cache, bufs + i * PAGE, PAGE, 0);
	cycle(cache, bufs + 128 * PAGE, 16 * PAGE, 0);
	assert_true(stats_of(cache).regions > 32);
	cycle(cache, bufs + 192 * PAGE, 64 * PAGE, 0);
}

static void a_nic_full_of_held_regions_says_einval_until_one_is_put(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	char *bufs = map_quiet((ROOM + 1) * PAGE), *extra = bufs + ROOM * PAGE;
	const struct regcache_region *held[ROOM];

	vague.max_regions = ROOM;
	for (size_t i = 0; i < ROOM; i++)
		held[i] = must_get(cache, bufs + i * PAGE, PAGE, 0);
	assert_int_equal(try_get(cache, 0, (uintptr_t)extra, PAGE, 0), -EINVAL);
	regcache_put(cache, held[0]);
	cycle(cache, extra, PAGE, 0);
}

static void a_full_bar_is_relieved_by_its_own_idle_regions(void)
{
	static const size_t lens[] = { BAR_PAGE, 4 * KIB, 15 * BAR_PAGE, 3 * BAR_PAGE };
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	struct regcache_request req = {
		.size = sizeof(req), .addr = GPU_BASE, .len = BAR_PAGE, .memory = GPU
	};
	const struct regcache_region *held, *again;
	char *bufs = map_quiet(HOT * PAGE);

	vague.bar_pages = 16;
	for (size_t i = 0; i < HOT; i++)
		cycle(cache, bufs + i * PAGE, PAGE, 0);
	assert_int_equal(regcache_get_ex(cache, &req, &held), 0);
	for (size_t i = 0; i < COUNT(lens); i++) {
		const uintptr_t base = GPU_BASE + (1 + 128 * i) * BAR_PAGE;

		for (size_t at = 0; at < 64 * BAR_PAGE; at += lens[i])
			assert_int_equal(try_get(cache, GPU, base + at, lens[i], 0), 0);
	}
	for (size_t i = 0; i < HOT; i++)
		assert_true(is_cached(cache, bufs + i * PAGE, PAGE));
	req.flags = REGCACHE_GET_FIND;
	assert_int_equal(regcache_get_ex(cache, &req, &again), 0);
}

static void a_full_bar_is_relieved_though_regions_share_its_pages(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	const size_t len = BAR_PAGE / 2;
	uint64_t random = 1;

	vague.bar_pages = GPU_PAGES / 2;
	for (size_t i = 0; i < 20000; i++) {
		const size_t place = (next_random(&random) >> 32) % (GPU_PAGES * BAR_PAGE / len);

		assert_int_equal(try_get(cache, GPU, GPU_BASE + place * len, len, 0), 0);
	}
	assert_true(vague.mapped > vague.bar_pages * 9 / 10);
}

static void a_new_working_set_displaces_the_old_from_a_full_bar(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	static const size_t firsts[] = { 512, 0, 900 };

	vague.bar_pages = 64;
	for (size_t set = 0; set < COUNT(firsts); set++) {
		uint64_t misses = 0;

		for (size_t lap = 0; lap < 32; lap++) {
			misses = stats_of(cache).misses;
			for (size_t i = 0; i < 16; i++)
				assert_int_equal(
					try_get(cache, GPU,
						GPU_BASE + (firsts[set] + 4 * i) * BAR_PAGE,
						4 * BAR_PAGE, 0),
					0);
		}
		assert_int_equal(stats_of(cache).misses, misses);
	}
}

static void another_cache_gives_way_on_a_nic_that_says_einval(void)
{
	const uint32_t flags = REGCACHE_BACKEND_VAGUE_ERRORS | REGCACHE_BACKEND_ANY_THREAD;
	struct regcache *first = open_vague(flags, true), *second = open_vague(flags, true);
	char *bufs = map_quiet(ROOM * PAGE);

	vague.max_regions = ROOM;
	for (size_t i = 0; i < ROOM; i++)
		cycle(first, bufs + i * PAGE, PAGE, 0);
	cycle(second, bufs, PAGE, 0);
	assert_int_equal(stats_of(first).regions, ROOM - 1);
}

static void *cycle_own_gpu_buffers(void *thread)
{
	const uintptr_t base = GPU_BASE + (uintptr_t)thread * 16 * BAR_PAGE;

	for (size_t i = 0; i < 3000; i++)
		assert_int_equal(try_get(crowded, GPU, base + i % 16 * BAR_PAGE, BAR_PAGE, 0), 0);
	return NULL;
}

static void threads_that_compete_for_a_vague_device_all_succeed(void)
{
	pthread_t threads[ROOM / 2];

	for (int on_gpu = 0; on_gpu < 2; on_gpu++) {
		vague.max_regions = on_gpu ? SIZE_MAX : ROOM;
		vague.bar_pages = ROOM;
		crowded = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
		for (size_t i = 0; i < COUNT(threads); i++)
			threads[i] =
				on_gpu ? start_thread(cycle_own_gpu_buffers, (void *)i)
				       : start_thread(cycle_own_buffers, map_fenced(16 * PAGE));
		for (size_t i = 0; i < COUNT(threads); i++)
			pthread_join(threads[i], NULL);
		assert_int_equal(regcache_close(crowded), 0);
	}
}

static void bad_pointers_and_bad_rights_cost_no_region(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	char *bufs = map_quiet(2 * HOT * PAGE);

	use_hot_set(cache, bufs);
	for (size_t i = 0; i < TRIES; i++) {
		const uint32_t atomic = REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_ATOMIC;

		assert_int_equal(try_get(cache, 0, PAGE + i, PAGE, 0), -EFAULT);
		assert_int_equal(try_get(cache, GPU, GPU_END + i * MIB, MIB, 0), -EFAULT);
		assert_int_equal(try_get(cache, GPU, GPU_BASE + i, GIB, 0), -EFAULT);
		assert_int_equal(try_get(cache, 0, (uintptr_t)bufs + i, HOT * PAGE, atomic),
				 -EINVAL);
		assert_int_equal(try_get(cache, GPU, GPU_BASE + i, MIB, atomic), -EINVAL);
		assert_int_equal(use_hot_set(cache, bufs), 0);
	}
	assert_int_equal(stats_of(cache).evictions, 0);
	assert_int_equal(vague.regions, 2 * HOT);
}

/* A failure is remembered for 0.9 s, so the bound grows with the time that the loop has taken. */
static size_t memories_since(double start)
{
	return 1 + (size_t)((seconds_now() - start) / 0.9);
}

/* Where no monitor can tell, such a pointer looks just like a BAR that is quite full. */
static void bad_device_pointers_that_look_good_cost_a_few_regions(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, false);
	char *bufs = map_quiet(HOT * PAGE);
	const double start = seconds_now();
	size_t misses = 0;

	use_hot_set(cache, bufs);
	for (size_t i = 0; i < TRIES; i++) {
		assert_int_equal(try_get(cache, GPU, GPU_END + i * MIB, (1 + i % 50) * MIB, 0),
				 -EFAULT);
		assert_int_equal(try_get(cache, GPU, GPU_BASE + i, GIB, 0), -EFAULT);
		misses += use_hot_set(cache, bufs);
	}
	assert_in_range(misses, 1, 6 * memories_since(start));
}

static void *miss_once(void *cache)
{
	cycle(cache, map_quiet(PAGE), PAGE, 0);
	return NULL;
}

static void miss_on_another_thread(void)
{
	pthread_join(start_thread(miss_once, crowded), NULL);
}

static void a_bad_device_pointer_beside_steady_misses_costs_a_few_regions_too(void)
{
	const size_t count = 256;

	crowded = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, false);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(
			try_get(crowded, GPU, GPU_BASE + 3 * i * BAR_PAGE, 3 * BAR_PAGE, 0), 0);
	vague.on_bad_address = miss_on_another_thread;
	assert_int_equal(try_get(crowded, GPU, GPU_END, MIB, 0), -EFAULT);
	assert_in_range(stats_of(crowded).evictions, 1, 17);
}

static void bad_rights_on_a_full_nic_cost_one_region_and_hinder_no_other_get(void)
{
	const uint32_t atomic = REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_ATOMIC;
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	char *bufs = map_quiet(4 * HOT * PAGE), *others = bufs + HOT * PAGE;
	const double start = seconds_now();

	vague.max_regions = HOT;
	for (size_t i = 0; i < TRIES; i++) {
		for (size_t hot = 0; hot < HOT; hot++)
			cycle(cache, bufs + hot * PAGE, PAGE, 0);
		assert_int_equal(try_get(cache, 0, (uintptr_t)others, PAGE, atomic), -EINVAL);
	}
	assert_in_range(stats_of(cache).evictions, 1, memories_since(start));
	for (size_t i = 0; i < 3 * HOT; i += 3) {
		assert_int_equal(try_get(cache, 0, (uintptr_t)others + i * PAGE, PAGE, atomic),
				 -EINVAL);
		cycle(cache, others + (i + 1) * PAGE, PAGE, 0);
		cycle(cache, others + (i + 2) * PAGE, PAGE, 0);
	}
}

static void a_get_recovers_from_a_full_bar_and_then_a_full_nic(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	char *bufs = map_quiet(4 * BAR_PAGE);

	vague.bar_pages = 4;
	vague.max_bytes = 4 * BAR_PAGE;
	for (size_t i = 0; i < 3; i++)
		cycle(cache, bufs + i * BAR_PAGE, BAR_PAGE, 0);
	assert_int_equal(try_get(cache, GPU, GPU_BASE, BAR_PAGE / 2, 0), 0);
	assert_int_equal(try_get(cache, GPU, GPU_BASE + BAR_PAGE, 4 * BAR_PAGE, 0), 0);
}

static void a_full_bar_recovers_beside_a_bad_pointer(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, false);

	vague.bar_pages = 16;
	for (size_t i = 0; i < TRIES; i++) {
		assert_int_equal(try_get(cache, GPU, GPU_END, BAR_PAGE, 0), -EFAULT);
		assert_int_equal(try_get(cache, GPU, GPU_BASE + i * BAR_PAGE, BAR_PAGE, 0), 0);
	}
}

static void a_request_that_is_too_long_for_the_nic_costs_twice_its_length(void)
{
	struct regcache *cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	char *bufs = map_quiet((HOT + 4) * PAGE);
	const double start = seconds_now();

	vague.max_len = 3 * PAGE;
	for (size_t i = 0; i < TRIES; i++) {
		for (size_t hot = 0; hot < HOT; hot++)
			cycle(cache, bufs + hot * PAGE, PAGE, 0);
		assert_int_equal(try_get(cache, 0, (uintptr_t)bufs + HOT * PAGE, 4 * PAGE, 0),
				 -EINVAL);
	}
	assert_in_range(stats_of(cache).evictions, 1, 8 * memories_since(start));
}

static void a_widening_that_the_nic_refuses_costs_no_region(void)
{
	char *bufs = map_quiet(4 * HOT * PAGE);
	struct regcache *cache;

	vague.config.align = 4 * PAGE;
	vague.max_len = PAGE;
	cache = open_vague(REGCACHE_BACKEND_VAGUE_ERRORS, true);
	for (size_t i = 1; i < HOT - 1; i++)
		cycle(cache, bufs + 4 * i * PAGE, PAGE, 0);
	assert_int_equal(stats_of(cache).evictions, 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_full_device_is_relieved_by_eviction, UNDER_AUTO),
		SCENARIO(a_device_full_of_held_regions_fails_until_one_is_put, UNDER_AUTO),
		SCENARIO(threads_that_compete_for_a_full_device_all_succeed, UNDER_AUTO),
		SCENARIO(the_memlock_limit_fails_a_get_only_when_held_regions_fill_it, UNDER_AUTO),
		SCENARIO(two_caches_share_the_memlock_limit, UNDER_AUTO),
		SCENARIO(a_get_beyond_the_memlock_limit_spares_the_hot_set_until_that_is_raised,
			 UNDER_AUTO),
		SCENARIO(a_get_that_fails_for_good_leaves_the_contents, UNDER_ALL),
		SCENARIO(one_get_beyond_the_region_limit_works_unkept, UNDER_AUTO),
		SCENARIO(one_get_beyond_the_byte_limit_works_unkept, UNDER_AUTO),
		SCENARIO(einval_from_a_full_nic_is_relieved_only_for_a_backend_that_asks,
			 UNDER_AUTO),
		SCENARIO(a_nic_that_is_full_of_bytes_makes_room_for_a_long_request, UNDER_AUTO),
		SCENARIO(a_nic_full_of_held_regions_says_einval_until_one_is_put, UNDER_AUTO),
		SCENARIO(a_full_bar_is_relieved_by_its_own_idle_regions, UNDER_AUTO),
		SCENARIO(a_full_bar_is_relieved_though_regions_share_its_pages, UNDER_AUTO),
		SCENARIO(a_new_working_set_displaces_the_old_from_a_full_bar, UNDER_AUTO),
		SCENARIO(another_cache_gives_way_on_a_nic_that_says_einval, UNDER_AUTO),
		SCENARIO(threads_that_compete_for_a_vague_device_all_succeed, UNDER_AUTO),
		SCENARIO(bad_pointers_and_bad_rights_cost_no_region, UNDER_AUTO),
		SCENARIO(bad_device_pointers_that_look_good_cost_a_few_regions, UNDER_AUTO),
		SCENARIO(a_bad_device_pointer_beside_steady_misses_costs_a_few_regions_too,
			 UNDER_AUTO),
		SCENARIO(bad_rights_on_a_full_nic_cost_one_region_and_hinder_no_other_get,
			 UNDER_AUTO),
		SCENARIO(a_get_recovers_from_a_full_bar_and_then_a_full_nic, UNDER_AUTO),
		SCENARIO(a_full_bar_recovers_beside_a_bad_pointer, UNDER_AUTO),
		SCENARIO(a_request_that_is_too_long_for_the_nic_costs_twice_its_length, UNDER_AUTO),
		SCENARIO(a_widening_that_the_nic_refuses_costs_no_region, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
