/* SPDX-License-Identifier: BSD-2-Clause */
/* When pins are released: by regcache_destroy(), under REGCACHE_LAZY_DEREG, and by limits. */
#include <glob.h>

#include "faults.h"

#define BUFFERS 16

static struct pinned pins;
static struct regcache_backend real;
static char *arena;
static pthread_mutex_t domain_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t deregs;
static atomic_bool over;

/* As a provider's does. A test that has the lock hangs if this runs. */
static int dereg_under_lock(void *ctx, struct regcache_region *region)
{
	int err;

	pthread_mutex_lock(&domain_lock);
	err = real.dereg(ctx, region);
	deregs++;
	pthread_mutex_unlock(&domain_lock);
	return err;
}

static void begin(const struct regcache_config *config)
{
	struct regcache_backend backend;

	pins.oracle = open_oracle(4 * BUFFERS);
	backend = real = pins.oracle->backend;
	backend.dereg = dereg_under_lock;
	pins.cache = open_cache(backend, config);
	arena = map_quiet(2 * BUFFERS * PAGE);
}

static char *buffer(size_t number)
{
	return arena + 2 * number * PAGE;
}

static const struct regcache_region *get_with(size_t number, uint32_t flags, uint64_t space)
{
	const struct regcache_request req = { .size = sizeof(req),
					      .addr = (uintptr_t)buffer(number),
					      .len = PAGE,
					      .access = REGCACHE_LOCAL_WRITE,
					      .flags = flags,
					      .space = space };
	const struct regcache_region *region = NULL;
	int err = regcache_get_ex(pins.cache, &req, &region);

	assert_true(!err || (flags & REGCACHE_GET_FIND && err == -ENOENT));
	return region;
}

/* By the kernel's list of each ring's buffers, where an empty slot may show a length too */
static size_t count_pinned_pages(void)
{
	size_t count = 0;
	char line[256];
	glob_t names;

	assert_int_equal(glob("/proc/self/fdinfo/*", 0, NULL, &names), 0);
	for (size_t i = 0; i < names.gl_pathc; i++) {
		FILE *info = fopen(names.gl_pathv[i], "r");

		while (info && fgets(line, sizeof(line), info))
			if (strstr(line, ": 0x") && strchr(line, '/'))
				count += strtoul(strchr(line, '/') + 1, NULL, 10) == PAGE;
		if (info)
			fclose(info);
	}
	globfree(&names);
	return count;
}

static void await_pinned_pages(size_t pages)
{
	while (count_pinned_pages() != pages)
		usleep(1000);
}

static void *hit_and_exit(void *number)
{
	return (void *)get_with((uintptr_t)number, 0, 0);
}

static void destroy_releases_every_kind_of_held_region(void)
{
	char text[64];

	begin(CONFIG(.log = record_log, .max_regions = 6));
	get_with(0, 0, 0);
	regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE); /* parks it */
	regcache_hold(pins.cache, get_with(1, 0, 7));
	get_with(2, REGCACHE_GET_PRIVATE, 0);
	get_with(3, 0, 0);
	replace_pages(buffer(3), PAGE);
	cycle(pins.cache, buffer(4), PAGE, REGCACHE_LOCAL_WRITE);
	pthread_join(start_thread(hit_and_exit, (void *)4), NULL);
	cycle(pins.cache, buffer(5), PAGE, 0);
	cycle(pins.cache, buffer(6), PAGE, 0);
	replace_pages(buffer(6), PAGE);

	assert_in_range(count_pinned_pages(), 6, 7);
	assert_int_equal(regcache_close(pins.cache), -EBUSY);
	assert_int_equal(regcache_destroy(pins.cache), 5);
	assert_int_equal(deregs, 7);
	await_pinned_pages(0);
	assert_int_equal(times_logged("still held"), 5);
	assert_int_equal(times_logged("holds=2"), 1);
	for (size_t i = 0; i < 5; i++) {
		snprintf(text, sizeof(text), "bytes at %p", (void *)buffer(i));
		assert_int_equal(times_logged(text), 1);
	}
	assert_true(is_kept(open_pinned(NULL), buffer(0), PAGE));
}

static void destroy_reaches_all_of_a_large_cache(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), CONFIG(.max_regions = 1000));

	arena = map_quiet(3000 * PAGE);
	for (size_t i = 0; i < 3000; i++)
		must_get(cache, arena + i * PAGE, PAGE, 0);
	assert_int_equal(regcache_destroy(cache), 3000);
	assert_int_equal(device.live, 0);
}

static void ignore_event(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	(void)arg, (void)event, (void)addr, (void)len;
}

static void a_refused_destroy_loses_nothing(void)
{
	const struct regcache_region *held;
	struct regcache_listener *listener;

	begin(NULL);
	held = get_with(0, 0, 0);
	assert_int_equal(regcache_destroy(NULL), -EINVAL);
	assert_int_equal(regcache_monitor_listen(regcache_monitor_of(pins.cache),
						 REGCACHE_EVENT_UNMAP, ignore_event, NULL,
						 &listener),
			 0);
	assert_int_equal(regcache_destroy(pins.cache), -EBUSY);
	assert_true(holds_current_pages(pins, held, buffer(0), PAGE));
	regcache_put(pins.cache, held);
	regcache_monitor_unlisten(listener);
	assert_int_equal(regcache_destroy(pins.cache), 0);
}

static void a_childs_destroy_leaves_the_parents_regions(void)
{
	const struct regcache_region *held;

	begin(NULL);
	held = get_with(0, 0, 0);
	for (int own = 0; own < 2; own++) {
		pid_t child = fork();

		if (!child) {
			if (own)
				get_with(1, 0, 0);
			_exit(regcache_destroy(pins.cache) != own || deregs != (size_t)own);
		}
		join_child(child);
	}
	assert_true(key_is_valid(pins.cache, held));
	assert_true(holds_current_pages(pins, held, buffer(0), PAGE));
}

static void no_hit_or_put_deregisters_in_a_lazy_cache(void)
{
	const struct regcache_region *private, *changed, *retired, *live;

	begin(CONFIG(.flags = REGCACHE_LAZY_DEREG));
	cycle(pins.cache, buffer(0), PAGE, 0);
	private = get_with(1, REGCACHE_GET_PRIVATE, 0);
	changed = get_with(2, 0, 0);
	live = get_with(3, 0, 0);
	retired = get_with(4, 0, 0);
	regcache_hold(pins.cache, retired);
	assert_int_equal(regcache_retire(pins.cache, retired), -EINPROGRESS);

	pthread_mutex_lock(&domain_lock);
	replace_pages(buffer(0), PAGE);
	replace_pages(buffer(2), PAGE);
	regcache_put(pins.cache, private);
	regcache_put(pins.cache, changed);
	regcache_put(pins.cache, retired);
	assert_true(transfer(pins, buffer(3), PAGE));
	assert_true(key_is_valid(pins.cache, live));
	assert_int_equal(regcache_check(pins.cache, live), 0);
	assert_null(get_with(0, REGCACHE_GET_FIND, 0));
	regcache_put(pins.cache, live);
	assert_int_equal(regcache_set_limits(
				 pins.cache,
				 &(struct regcache_limits){ .size = sizeof(struct regcache_limits),
							    .max_bytes = 1 }),
			 0);
	assert_int_equal(stats_of(pins.cache).dead_bytes, 5 * PAGE);
	usleep(30000); /* a reaper would have come by now */
	pthread_mutex_unlock(&domain_lock);
	usleep(1000);
	assert_int_equal(deregs, 0);

	assert_true(transfer(pins, buffer(0), PAGE));
	assert_int_equal(deregs, 5);
	assert_int_equal(regcache_flush(pins.cache, REGCACHE_FLUSH_DEAD), 1);
	assert_int_equal(regcache_retire(pins.cache, get_with(0, 0, 0)), 0);
	await_pinned_pages(0);
}

static void *find_and_put_under_lock(void *unused)
{
	for (size_t i = 0; !over; i++) {
		pthread_mutex_lock(&domain_lock);
		regcache_put(pins.cache, get_with(i % BUFFERS, REGCACHE_GET_FIND, 0));
		pthread_mutex_unlock(&domain_lock);
		sched_yield();
	}
	return unused;
}

static void a_lazy_caches_dead_pins_stay_bounded(void)
{
	pthread_t thread;

	begin(CONFIG(.flags = REGCACHE_LAZY_DEREG, .max_regions = BUFFERS / 2));
	thread = start_thread(find_and_put_under_lock, NULL);
	for (unsigned long round = 0; round < 300; round++) {
		struct regcache_stats stats;

		regcache_put(pins.cache, get_with(round % BUFFERS, REGCACHE_GET_PRIVATE, 0));
		assert_true(transfer(pins, buffer(round % BUFFERS), PAGE));
		if (round % 3 == 0)
			replace_pages(buffer(round % BUFFERS), PAGE);
		stats = stats_of(pins.cache);
		/* The limit, and what the two threads held at the last miss */
		assert_in_range(stats.misses - deregs, 0, BUFFERS / 2 + 2);
	}
	over = true;
	pthread_join(thread, NULL);
}

static void a_lazy_cache_makes_room_only_in_its_own_miss(void)
{
	struct device device = { .capacity = 4, .when_full = -ENOSPC };
	struct regcache_backend backend = device_backend(&device);
	const struct regcache_region *region;
	struct regcache *lazy, *other;

	backend.flags |= REGCACHE_BACKEND_ANY_THREAD;
	lazy = open_cache(backend, CONFIG(.flags = REGCACHE_LAZY_DEREG));
	other = open_cache(backend, NULL);
	arena = map_quiet(2 * BUFFERS * PAGE);
	for (size_t i = 0; i < 4; i++)
		cycle(lazy, buffer(i), PAGE, 0);
	assert_int_equal(regcache_get(other, buffer(4), PAGE, 0, &region), -ENOSPC);
	assert_int_equal(stats_of(lazy).regions, 4);
	regcache_invalidate(lazy, 0, (uintptr_t)buffer(0), PAGE);
	cycle(lazy, buffer(4), PAGE, 0);
	assert_int_equal(stats_of(lazy).evictions, 0);
	assert_int_equal(stats_of(lazy).reg_errors, 0); /* the dead one went before reg() */
}

static void idle_pins_go_at_their_age_while_the_host_sleeps(void)
{
	const struct regcache_region *held;
	double idle_since;

	setenv("REGCACHE_MAX_IDLE", "20 ms", 1);
	begin(NULL);
	held = get_with(0, 0, 0);
	idle_since = seconds_now();
	cycle(pins.cache, buffer(1), PAGE, 0);
	while (!deregs)
		usleep(500);
	assert_true(seconds_now() - idle_since >= 0.020);
	await_pinned_pages(1);
	assert_int_equal(regcache_check(pins.cache, held), 0);
	regcache_put(pins.cache, held);
	await_pinned_pages(0);
	assert_int_equal(stats_of(pins.cache).expired, 2);
	await_kept(pins, buffer(1), PAGE);
}

static void aging_goes_on_after_a_checkpoint_and_in_a_child(void)
{
	struct device device = { 0 };
	struct regcache_backend backend = device_backend(&device);
	struct regcache *cache;
	pid_t child;

	backend.flags |= REGCACHE_BACKEND_ANY_THREAD;
	cache = open_cache(backend, CONFIG(.max_idle_ms = 5));
	arena = map_quiet(PAGE);
	cycle(cache, arena, PAGE, 0);
	assert_int_equal(regcache_suspend() | regcache_resume(), 0);
	cycle(cache, arena, PAGE, 0);
	while (device.live)
		usleep(1000);
	if (sanitized)
		return; /* it allows no thread in that child */
	child = fork();
	if (!child) {
		cycle(cache, arena, PAGE, 0);
		while (device.live)
			usleep(1000);
		_exit(stats_of(cache).expired != 1);
	}
	join_child(child);
}

static void a_lower_limit_unpins(void)
{
	const struct regcache_limits limits = { .size = sizeof(limits), .max_bytes = 4 * PAGE };

	begin(NULL);
	for (size_t i = 0; i < BUFFERS; i++)
		assert_true(transfer(pins, buffer(i), PAGE));
	await_pinned_pages(BUFFERS);
	assert_int_equal(regcache_set_limits(pins.cache, &limits), 0);
	await_pinned_pages(4);
	assert_still_watched(pins, buffer(0), PAGE);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(destroy_releases_every_kind_of_held_region, UNDER_ALL),
		SCENARIO(destroy_reaches_all_of_a_large_cache, UNDER_AUTO),
		SCENARIO(a_refused_destroy_loses_nothing, UNDER_AUTO),
		SCENARIO(a_childs_destroy_leaves_the_parents_regions, UNDER_AUTO),
		SCENARIO(no_hit_or_put_deregisters_in_a_lazy_cache, UNDER_ALL),
		SCENARIO(a_lazy_caches_dead_pins_stay_bounded, UNDER_ALL),
		SCENARIO(a_lazy_cache_makes_room_only_in_its_own_miss, UNDER_AUTO),
		SCENARIO(idle_pins_go_at_their_age_while_the_host_sleeps, UNDER_AUTO),
		SCENARIO(aging_goes_on_after_a_checkpoint_and_in_a_child, UNDER_AUTO),
		SCENARIO(a_lower_limit_unpins, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
