/* SPDX-License-Identifier: BSD-2-Clause */
/* Several caches under one limit, and gets that no amount of eviction can help. */
#include <poll.h>
#include <sched.h>
#include <signal.h>

#include "faults.h"

#define HOT 32

/* A device's room, in pages, which any number of backends may share. */
struct room {
	atomic_size_t used, size;
	long reg_ns;	      /* how long reg() takes, once it has its room */
	char *cursed;	      /* reg() says "full" from here on, however much room there is */
	pthread_mutex_t lock; /* dereg() takes it */
	atomic_uint deregs;   /* that have begun */
	void (*on_dereg)(void);
};

#define ROOM(pages)                                                                                \
	{                                                                                          \
		.size = (pages), .lock = PTHREAD_MUTEX_INITIALIZER                                 \
	}

static _Thread_local bool is_main_thread;
static atomic_uint deregs_on_main_thread;

static size_t pages_of(const struct regcache_region *region)
{
	return (region->len + PAGE - 1) / PAGE;
}

static int room_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct room *room = ctx;
	size_t used = room->used;

	if (room->cursed && req->addr >= (uintptr_t)room->cursed)
		return -ENOMEM;
	do
		if (used + pages_of(region) > room->size)
			return -ENOMEM;
	while (!atomic_compare_exchange_weak(&room->used, &used, used + pages_of(region)));
	for (double end = seconds_now() + (double)room->reg_ns / 1e9; seconds_now() < end;)
		;
	return 0;
}

static int room_dereg(void *ctx, struct regcache_region *region)
{
	struct room *room = ctx;

	deregs_on_main_thread += is_main_thread;
	room->deregs++;
	if (room->on_dereg)
		room->on_dereg();
	pthread_mutex_lock(&room->lock);
	room->used -= pages_of(region);
	pthread_mutex_unlock(&room->lock);
	return 0;
}

static struct regcache *open_in(struct room *room, uint32_t flags,
				const struct regcache_config *config)
{
	return open_cache((struct regcache_backend){ .size = sizeof(struct regcache_backend),
						     .ctx = room,
						     .reg = room_reg,
						     .dereg = room_dereg,
						     .flags = flags },
			  config);
}

/* Gets and puts so many pages, one by one. Returns the misses. */
static uint64_t lap(struct regcache *cache, char *bufs, size_t pages)
{
	uint64_t before = stats_of(cache).misses;

	for (size_t i = 0; i < pages; i++)
		cycle(cache, bufs + i * PAGE, PAGE, 0);
	return stats_of(cache).misses - before;
}

static int try_get(struct regcache *cache, char *addr, size_t len)
{
	const struct regcache_region *region;
	int err = regcache_get(cache, addr, len, 0, &region);

	if (!err)
		regcache_put(cache, region);
	return err;
}

static void another_caches_own_thread_makes_room_where_its_backend_allows(void)
{
	char *bufs = map_quiet(65 * PAGE), *extra = bufs + 64 * PAGE;

	is_main_thread = true;
	for (uint32_t flags = 0; flags <= REGCACHE_BACKEND_ANY_THREAD; flags++) {
		struct room room = ROOM(64);
		struct regcache *rich = open_in(&room, flags, NULL),
				*poor = open_in(&room, 0, NULL);
		const struct regcache_region *held = must_get(rich, bufs, PAGE, 0);

		lap(rich, bufs, 64);
		deregs_on_main_thread = 0;
		assert_int_equal(try_get(poor, extra, PAGE), flags ? 0 : -ENOMEM);
		assert_int_equal(stats_of(rich).regions, flags ? 63 : 64);
		assert_int_equal(deregs_on_main_thread, 0);
		assert_int_equal(regcache_check(rich, held), 0);
		regcache_put(rich, held);
		assert_int_equal(regcache_close(rich), 0);
		assert_int_equal(regcache_close(poor), 0);
	}
}

static void a_busy_cache_takes_what_it_needs_from_an_unused_one(void)
{
	struct room room = ROOM(128);
	struct regcache *unused = open_in(&room, REGCACHE_BACKEND_ANY_THREAD, NULL);
	struct regcache *busy = open_in(&room, 0, NULL);
	char *bufs = map_quiet(128 * PAGE);

	lap(unused, bufs, 124);
	for (int laps = 0; lap(busy, bufs, 100); laps++)
		assert_in_range(laps, 0, 20);
	assert_int_equal(stats_of(unused).regions, 28);
}

static void a_scan_leaves_another_cache_its_share(void)
{
	struct room room = ROOM(128);
	struct regcache *other = open_in(&room, REGCACHE_BACKEND_ANY_THREAD, NULL);
	char *bufs = map_quiet(1000 * PAGE);

	lap(other, bufs, 64);
	lap(open_in(&room, 0, NULL), bufs, 1000);
	assert_int_equal(lap(other, bufs, 64), 0);
}

static void a_cache_on_another_device_loses_little(void)
{
	struct room small = ROOM(4), large = ROOM(1000);
	struct regcache *other = open_in(&large, REGCACHE_BACKEND_ANY_THREAD, NULL);
	struct regcache *cache = open_in(&small, 0, NULL);
	char *bufs = map_quiet(1000 * PAGE);

	lap(other, bufs, 1000);
	for (int i = 0; i < 20; i++)
		lap(cache, bufs, 25);
	assert_in_range(stats_of(other).regions, 950, 1000);
}

/* A program may hold such a lock, as long as it is not around a call into that cache. */
static void a_get_under_a_lock_that_another_caches_dereg_takes_returns(void)
{
	struct room room = ROOM(8);
	struct regcache *other = open_in(&room, REGCACHE_BACKEND_ANY_THREAD, NULL);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *bufs = map_quiet(8 * PAGE);

	lap(other, bufs, 8);
	pthread_mutex_lock(&room.lock);
	assert_int_equal(try_get(cache, bufs, PAGE), -ENOMEM);
	pthread_mutex_unlock(&room.lock);
	assert_int_equal(try_get(cache, bufs, PAGE), 0);
}

static struct room crowded = ROOM(16);

static void *get_all_the_room(void *cache)
{
	try_get(cache, map_fenced(crowded.size * PAGE), crowded.size * PAGE);
	/* The get may have run out of patience, and what holds up dereg() may need this thread. */
	if (crowded.on_dereg)
		crowded.on_dereg();
	return NULL;
}

/* Returns once `giver` has given up all that it kept, and its reaper is in the first dereg(). */
static pthread_t start_asking(struct regcache *asker, struct regcache *giver)
{
	pthread_t thread;

	lap(giver, map_quiet(crowded.size * PAGE), crowded.size);
	crowded.deregs = 0;
	thread = start_thread(get_all_the_room, asker);
	while (!crowded.deregs)
		sched_yield();
	return thread;
}

static void dawdle(void)
{
	usleep(1000);
}

static void a_flush_or_a_fork_waits_for_the_regions_that_were_given_up(void)
{
	crowded.on_dereg = dawdle;
	for (int forks = 0; forks < 2; forks++) {
		struct regcache *asker = open_in(&crowded, 0, NULL);
		struct regcache *giver =
			open_in(&crowded,
				REGCACHE_BACKEND_ANY_THREAD | REGCACHE_BACKEND_FLUSH_ON_FORK, NULL);
		pthread_t thread = start_asking(asker, giver);

		if (forks) {
			pid_t child = fork();

			if (!child)
				_exit(crowded.deregs != crowded.size);
			join_child(child);
		} else {
			regcache_flush(giver, REGCACHE_FLUSH_IDLE);
			assert_int_equal(crowded.deregs, crowded.size);
		}
		pthread_join(thread, NULL);
		assert_int_equal(regcache_close(asker), 0);
		assert_int_equal(regcache_close(giver), 0);
	}
}

static void a_flush_under_a_lock_that_the_reapers_dereg_takes_returns(void)
{
	struct regcache *giver = open_in(&crowded, REGCACHE_BACKEND_ANY_THREAD, NULL);
	pthread_t thread;

	pthread_mutex_lock(&crowded.lock);
	thread = start_asking(open_in(&crowded, 0, NULL), giver);
	assert_int_equal(regcache_flush(giver, REGCACHE_FLUSH_IDLE), 0);
	pthread_mutex_unlock(&crowded.lock);
	pthread_join(thread, NULL);
}

static atomic_bool is_stalled, is_closed;

/* Gives a close that does not wait for this thread the time to unmap the cache under it. */
static void stall(int signal)
{
	(void)signal;
	is_stalled = true;
	for (int i = 0; i < 100 && !is_closed; i++)
		poll(NULL, 0, 1);
}

static void hold_up_until_stalled(void)
{
	while (!is_stalled)
		sched_yield();
}

static void close_under_a_stalled_asker(struct regcache *asker)
{
	struct regcache *giver = open_in(&crowded, REGCACHE_BACKEND_ANY_THREAD, NULL);
	pthread_t thread;

	signal(SIGUSR1, stall);
	crowded.on_dereg = hold_up_until_stalled;
	thread = start_asking(asker, giver);
	pthread_kill(thread, SIGUSR1);
	hold_up_until_stalled();
	assert_int_equal(regcache_close(giver), 0);
	is_closed = true;
	pthread_join(thread, NULL);
	regcache_flush(asker, REGCACHE_FLUSH_IDLE);
}

static void *open_fill_and_close(void *bufs)
{
	for (int round = 0; round < 30; round++) {
		struct regcache *cache = open_in(&crowded, REGCACHE_BACKEND_ANY_THREAD, NULL);

		for (size_t i = 0; i < 24; i++) {
			int err = try_get(cache, (char *)bufs + i * PAGE, PAGE);

			assert_true(!err || err == -ENOMEM);
		}
		assert_int_equal(regcache_close(cache), 0);
	}
	return NULL;
}

static void caches_close_while_others_ask_them_for_room(void)
{
	struct regcache *lasting = open_in(&crowded, 0, NULL); /* it keeps the monitor running */
	pthread_t threads[3];

	close_under_a_stalled_asker(lasting);
	for (size_t i = 0; i < COUNT(threads); i++)
		threads[i] = start_thread(open_fill_and_close, map_fenced(24 * PAGE));
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(regcache_close(lasting), 0);
	assert_int_equal(crowded.used, 0);
}

static atomic_bool scan_is_over;

static void *scan(void *cache)
{
	char *bufs = map_fenced(4096 * PAGE);

	for (size_t i = 0; !scan_is_over; i++)
		try_get(cache, bufs + i % 4096 * PAGE, PAGE);
	return NULL;
}

static void a_cache_that_keeps_missing_gives_way_too(void)
{
	struct room room = ROOM(1024);
	struct regcache *busy = open_in(&room, REGCACHE_BACKEND_ANY_THREAD, NULL);
	struct regcache *poor = open_in(&room, 0, NULL);
	char *bufs = map_quiet(1024 * PAGE);
	pthread_t thread;

	lap(busy, bufs, 1024);
	room.reg_ns = 10000;
	thread = start_thread(scan, busy);
	for (int i = 0; i < 20; i++) {
		while (room.used < room.size)
			sched_yield();
		assert_int_equal(try_get(poor, bufs, 4 * PAGE), 0);
		assert_int_equal(regcache_flush(poor, REGCACHE_FLUSH_IDLE), 1);
	}
	scan_is_over = true;
	pthread_join(thread, NULL);
}

static void a_forked_child_asks_no_cache_of_its_parents(void)
{
	struct room room = ROOM(8);
	struct regcache *other = open_in(&room, REGCACHE_BACKEND_ANY_THREAD, NULL);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *bufs = map_quiet(8 * PAGE);
	pid_t child;

	if (sanitized)
		skip_because("a sanitizer lets no such child start a thread");
	lap(other, bufs, 8);
	child = fork();
	if (!child)
		_exit(try_get(cache, bufs, PAGE) != -ENOMEM || room.used != 8);
	join_child(child);
}

#define TRIES 100

/* The bounds allow for a thorough effort in each second of a slow machine. */
static void gets_that_never_fit_leave_every_caches_hot_set(void)
{
	struct room room = ROOM(3 * HOT);
	struct regcache *other = open_in(&room, REGCACHE_BACKEND_ANY_THREAD, NULL);
	struct regcache *cache = open_in(&room, 0, CONFIG(.log = record_log));
	char *hot = map_quiet(HOT * PAGE), *huge = map_quiet(2000 * PAGE);
	uint64_t misses = 0;

	for (size_t i = 0; i < TRIES; i++) {
		misses += lap(cache, hot, HOT) + lap(other, hot, HOT);
		/* Unaligned, so that the exact range is tried too. */
		assert_int_equal(try_get(cache, huge + i * PAGE + 1, (100 << (4 - i % 5)) * PAGE),
				 -ENOMEM);
	}
	assert_in_range(misses, 0, TRIES / 5 * 2 * HOT);
	assert_true(times_logged("a like request") > 0);
}

static void small_gets_that_always_fail_cost_little_and_stop_no_others(void)
{
	struct room room = ROOM(HOT);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *bufs = map_quiet((HOT + 3 * TRIES) * PAGE);
	uint64_t misses = 0;

	room.cursed = bufs + (HOT + 2 * TRIES) * PAGE;
	for (size_t i = 0; i < TRIES; i++) {
		misses += lap(cache, bufs, HOT);
		assert_int_equal(try_get(cache, room.cursed + i * PAGE, PAGE), -ENOMEM);
	}
	assert_in_range(misses, 0, TRIES / 5 * HOT);
	lap(cache, bufs, HOT + 2 * TRIES);
}

static void a_get_succeeds_as_soon_as_a_held_region_is_put(void)
{
	struct room room = ROOM(100);
	struct regcache *cache = open_in(&room, 0, NULL), *other = open_in(&room, 0, NULL);
	char *bufs = map_quiet(200 * PAGE), *large = bufs + 100 * PAGE;
	const struct regcache_region *held;
	struct regcache_request private = { .size = sizeof(private),
					    .addr = (uintptr_t)bufs,
					    .len = 50 * PAGE };

	for (int round = 0; round < 2; round++) {
		struct regcache *holder = round ? other : cache;

		private.flags = round ? REGCACHE_GET_PRIVATE : 0;
		assert_int_equal(regcache_get_ex(holder, &private, &held), 0);
		for (int i = 0; i < 5; i++) {
			lap(cache, bufs + 50 * PAGE, HOT);
			assert_int_equal(try_get(cache, large, 90 * PAGE), -ENOMEM);
		}
		regcache_put(holder, held);
		assert_int_equal(try_get(cache, large, 90 * PAGE), 0);
		assert_int_equal(regcache_close(cache), 0);
		cache = open_in(&room, 0, NULL);
	}
}

static void a_loop_that_puts_and_tries_again_succeeds_as_soon_as_it_can(void)
{
	struct room room = ROOM(100);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *bufs = map_quiet(200 * PAGE), *large = bufs + 100 * PAGE;
	const struct regcache_region *held[10];

	for (int round = 0; round < 3; round++) {
		for (size_t i = 0; i < 10; i++)
			held[i] = must_get(cache, bufs + 10 * i * PAGE, 10 * PAGE, 0);
		for (size_t i = 0; i < 10; i++) {
			assert_int_equal(try_get(cache, large, 70 * PAGE), i < 7 ? -ENOMEM : 0);
			regcache_put(cache, held[i]);
		}
	}
}

static void holds_that_come_and_go_do_not_bring_the_full_effort_back(void)
{
	struct room room = ROOM(2 * HOT);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *hot = map_quiet(HOT * PAGE), *huge = map_quiet(100 * PAGE);
	uint64_t misses = 0;

	for (size_t i = 0; i < TRIES; i++) {
		const struct regcache_region *held = must_get(cache, hot + i % HOT * PAGE, PAGE, 0);

		misses += lap(cache, hot, HOT);
		assert_int_equal(try_get(cache, huge, 100 * PAGE), -ENOMEM);
		regcache_put(cache, held);
	}
	assert_in_range(misses, 0, TRIES / 5 * HOT);
}

static void failures_in_one_kind_of_memory_stop_no_get_of_another(void)
{
	struct room room = ROOM(100);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *bufs = map_quiet(300 * PAGE);
	struct regcache_request on_device = { .size = sizeof(on_device),
					      .len = 20 * PAGE,
					      .memory = REGCACHE_MEMORY_CUDA };
	const struct regcache_region *region;

	room.cursed = bufs + 200 * PAGE;
	for (size_t i = 0; i < 5; i++) {
		lap(cache, bufs, 1);
		on_device.addr = (uintptr_t)room.cursed + i * on_device.len;
		assert_int_equal(regcache_get_ex(cache, &on_device, &region), -ENOMEM);
	}
	lap(cache, bufs, 90);
	assert_int_equal(try_get(cache, bufs + 100 * PAGE, 40 * PAGE), 0);
}

static void one_futile_request_stops_none_that_is_shorter_or_elsewhere(void)
{
	struct room room = ROOM(100);
	char *bufs = map_quiet(400 * PAGE), *large = bufs + 100 * PAGE;

	room.cursed = bufs + 300 * PAGE;
	for (int elsewhere = 0; elsewhere < 2; elsewhere++) {
		struct regcache *cache = open_in(&room, 0, NULL);

		for (int i = 0; i < 5; i++) {
			lap(cache, bufs, 50);
			assert_int_equal(elsewhere ? try_get(cache, room.cursed, 95 * PAGE)
						   : try_get(cache, large, 105 * PAGE),
					 -ENOMEM);
		}
		lap(cache, bufs, 50);
		assert_int_equal(try_get(cache, large, 95 * PAGE), 0);
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void ever_shorter_gets_that_never_fit_leave_the_hot_set(void)
{
	struct room room = ROOM(2 * HOT);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *hot = map_quiet(HOT * PAGE), *huge = map_quiet(1000 * PAGE);
	uint64_t misses = 0;

	for (size_t i = 0; i < TRIES; i++) {
		misses += lap(cache, hot, HOT);
		assert_int_equal(try_get(cache, huge, (1000 - i) * PAGE), -ENOMEM);
	}
	assert_in_range(misses, 0, TRIES / 5 * HOT);
}

static void a_get_succeeds_as_soon_as_the_cache_in_its_way_is_flushed_or_closed(void)
{
	struct room room = ROOM(100);
	char *bufs = map_quiet(200 * PAGE), *large = bufs + 100 * PAGE;

	for (int closes = 0; closes < 2; closes++) {
		struct regcache *cache = open_in(&room, 0, NULL), *other = open_in(&room, 0, NULL);

		lap(other, bufs, 60);
		lap(cache, bufs, 1);
		assert_int_equal(try_get(cache, large, 70 * PAGE), -ENOMEM);
		lap(cache, bufs, 40);
		if (closes)
			assert_int_equal(regcache_close(other), 0);
		else
			assert_int_equal(regcache_flush(other, REGCACHE_FLUSH_IDLE), 60);
		assert_int_equal(try_get(cache, large, 70 * PAGE), 0);
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void a_get_succeeds_again_once_the_device_has_grown(void)
{
	struct room room = ROOM(64);
	struct regcache *cache = open_in(&room, 0, NULL);
	char *bufs = map_quiet(200 * PAGE), *large = bufs + 100 * PAGE;

	lap(cache, bufs, HOT);
	assert_int_equal(try_get(cache, large, 90 * PAGE), -ENOMEM);
	lap(cache, bufs, HOT);
	room.size = 100;
	sleep(1);
	assert_int_equal(try_get(cache, large, 90 * PAGE), 0);
}

static void an_alignment_that_never_fits_evicts_nothing(void)
{
	struct room room = ROOM(2 * HOT);
	struct regcache *cache = open_in(&room, 0, CONFIG(.align = 128 * PAGE));
	char *bufs = map_quiet(512 * PAGE) + 128 * PAGE;

	assert_int_equal(lap(cache, bufs, HOT), HOT);
	assert_int_equal(lap(cache, bufs, HOT), 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(another_caches_own_thread_makes_room_where_its_backend_allows, UNDER_AUTO),
		SCENARIO(a_busy_cache_takes_what_it_needs_from_an_unused_one, UNDER_AUTO),
		SCENARIO(a_scan_leaves_another_cache_its_share, UNDER_AUTO),
		SCENARIO(a_cache_on_another_device_loses_little, UNDER_AUTO),
		SCENARIO(a_get_under_a_lock_that_another_caches_dereg_takes_returns, UNDER_AUTO),
		SCENARIO(a_flush_or_a_fork_waits_for_the_regions_that_were_given_up, UNDER_AUTO),
		SCENARIO(a_flush_under_a_lock_that_the_reapers_dereg_takes_returns, UNDER_AUTO),
		SCENARIO(caches_close_while_others_ask_them_for_room, UNDER_AUTO),
		SCENARIO(a_cache_that_keeps_missing_gives_way_too, UNDER_AUTO),
		SCENARIO(a_forked_child_asks_no_cache_of_its_parents, UNDER_AUTO),
		SCENARIO(gets_that_never_fit_leave_every_caches_hot_set, UNDER_AUTO),
		SCENARIO(small_gets_that_always_fail_cost_little_and_stop_no_others, UNDER_AUTO),
		SCENARIO(a_get_succeeds_as_soon_as_a_held_region_is_put, UNDER_AUTO),
		SCENARIO(a_loop_that_puts_and_tries_again_succeeds_as_soon_as_it_can, UNDER_AUTO),
		SCENARIO(holds_that_come_and_go_do_not_bring_the_full_effort_back, UNDER_AUTO),
		SCENARIO(failures_in_one_kind_of_memory_stop_no_get_of_another, UNDER_AUTO),
		SCENARIO(one_futile_request_stops_none_that_is_shorter_or_elsewhere, UNDER_AUTO),
		SCENARIO(ever_shorter_gets_that_never_fit_leave_the_hot_set, UNDER_AUTO),
		SCENARIO(a_get_succeeds_as_soon_as_the_cache_in_its_way_is_flushed_or_closed,
			 UNDER_AUTO),
		SCENARIO(a_get_succeeds_again_once_the_device_has_grown, UNDER_AUTO),
		SCENARIO(an_alignment_that_never_fits_evicts_nothing, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
