/* SPDX-License-Identifier: BSD-2-Clause */
/* Everything completes. These also run under allocators that unmap eagerly, holding their locks. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/time.h>

#include "faults.h"

#define THREADS 4
#define LEAST_ROUNDS 50

static struct device device;
static struct regcache *cache;
static struct pinned pins;
static atomic_bool over;

static void run_threads(void *(*work)(void *), void (*main_round)(void))
{
	pthread_t threads[THREADS];

	for (uintptr_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(work, (void *)i);
	for (unsigned long round = 0; keep_going(round, LEAST_ROUNDS); round++)
		main_round();
	over = true;
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void assert_still_keeps_and_closes(void)
{
	char *buf = map_quiet(PAGE);

	cycle(cache, buf, PAGE, 0);
	assert_true(is_cached(cache, buf, PAGE));
	assert_int_equal(regcache_close(cache), 0);
	assert_int_equal(device.live, 0);
}

static void cycle_a_block(void)
{
	static _Thread_local uint64_t seed = 1;
	size_t size = 1 + next_random(&seed) % (512 * KIB);
	char *block = malloc(size);

	assert_non_null(block);
	cycle(cache, block, size, 0);
	free(block);
}

static void *cycle_blocks(void *unused)
{
	while (!over)
		cycle_a_block();
	return unused;
}

/* It frees beside cached blocks, and takes pages from a mapping that the cache watches. */
static char *watched;

static void allocate_and_unmap(const struct regcache_region *region)
{
	void *volatile block = malloc(1 + region->len);

	free(block);
	unmap_fenced(map_fenced(PAGE), PAGE);
	assert_int_equal(madvise(watched, PAGE, MADV_DONTNEED), 0);
}

static void callbacks_may_allocate_free_and_unmap(void)
{
	watched = map_quiet(2 * PAGE);
	device.on_reg = device.on_dereg = allocate_and_unmap;
	cache = open_cache(device_backend(&device), CONFIG(.max_regions = 16));
	cycle(cache, watched + PAGE, PAGE, 0);
	run_threads(cycle_blocks, cycle_a_block);
	assert_still_keeps_and_closes();
}

static void flush_and_invalidate(const struct regcache_region *region)
{
	static _Thread_local unsigned calls;

	if (over)
		return;
	regcache_invalidate(cache, 0, region->addr, region->len);
	assert_true(regcache_flush(cache, calls++ % 3) >= 0);
}

static void callbacks_may_flush_and_invalidate(void)
{
	device.on_reg = device.on_dereg = flush_and_invalidate;
	cache = open_cache(device_backend(&device), NULL);
	run_threads(cycle_blocks, cycle_a_block);
	assert_int_equal(regcache_close(cache), 0);
	assert_int_equal(device.live, 0);
}

/* An allocator whose lock is needed by reg(), dereg() and the log, and is held across unmaps. */
static pthread_mutex_t allocator_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_ulong messages;

static void need_allocator(const struct regcache_region *region)
{
	(void)region;
	pthread_mutex_lock(&allocator_lock);
	pthread_mutex_unlock(&allocator_lock);
}

static void log_with_allocator(void *arg, int level, const char *message)
{
	(void)arg;
	(void)level;
	free(strdup(message));
	messages++;
	need_allocator(NULL);
}

static void *miss_in_arena(void *index)
{
	for (size_t i = (uintptr_t)index; !over; i++)
		cycle(cache, watched + i % 64 * PAGE, PAGE, 0);
	return NULL;
}

static void purge_under_lock(void)
{
	static unsigned round;
	enum rgc_route route = under(UNDER_EVENTS) ? round % 3 : RGC_VIA_LIBC;

	cycle(cache, watched, PAGE, 0);
	pthread_mutex_lock(&allocator_lock);
	if (round++ % 2)
		assert_int_equal(rgc_advise(route, watched, 64 * PAGE, MADV_DONTNEED), 0);
	else
		assert_int_equal(rgc_map_at(route, watched, 64 * PAGE, MAP_FIXED), 0);
	regcache_invalidate(cache, 0, (uintptr_t)watched, PAGE);
	pthread_mutex_unlock(&allocator_lock);
}

static void purge_while_others_miss(const struct regcache_config *config)
{
	struct regcache_backend backend = device_backend(&device);

	watched = map_quiet(64 * PAGE);
	device.on_reg = device.on_dereg = need_allocator;
	backend.flags = REGCACHE_BACKEND_ANY_THREAD;
	cache = open_cache(backend, config);
	run_threads(miss_in_arena, purge_under_lock);
	assert_still_keeps_and_closes();
}

static void an_allocator_may_unmap_under_its_lock_while_others_miss(void)
{
	purge_while_others_miss(NULL);
}

static void an_allocator_may_unmap_under_its_lock_with_logging_on(void)
{
	setenv("REGCACHE_LOG", "debug", 1);
	purge_while_others_miss(CONFIG(.log = log_with_allocator));
	assert_true(messages > 0);
}

static void *evict_or_unmap(void *index)
{
	char *bufs = watched + (uintptr_t)index * 16 * PAGE;

	for (size_t i = 0; !over; i++) {
		char *buf = bufs + i % 8 * PAGE;

		assert_true(transfer(pins, buf, PAGE));
		if ((uintptr_t)index % 2) {
			replace_pages(buf, PAGE);
			assert_true(transfer(pins, buf, PAGE));
		}
	}
	return NULL;
}

static void flush_oldest(void)
{
	assert_true(transfer(pins, watched + 15 * PAGE, PAGE));
	assert_true(regcache_flush(pins.cache, REGCACHE_FLUSH_OLDEST) >= 0);
}

static void threads_evict_at_a_tiny_limit_while_others_unmap(void)
{
	watched = map_quiet(THREADS * 16 * PAGE);
	pins = open_pinned(CONFIG(.max_regions = 2));
	run_threads(evict_or_unmap, flush_oldest);
	assert_true(stats_of(pins.cache).evictions > 0);
	close_pinned(pins);
}

/* The handler's buffer is cached before each signal, and transferred after it. */
static char *handlers_buf;
static volatile sig_atomic_t armed, fired;

static void unmap_in_handler(int signal)
{
	static unsigned calls;
	int saved = errno;

	(void)signal;
	if (!armed)
		return;
	if (calls++ % 2)
		madvise(handlers_buf, PAGE, MADV_DONTNEED);
	else if (munmap(handlers_buf, PAGE) ||
		 rgc_map_at(RGC_VIA_LIBC, handlers_buf, PAGE, RGC_MAP_FIXED_NOREPLACE))
		abort();
	armed = false;
	fired = true;
	errno = saved;
}

static void a_signal_handler_may_unmap_inside_any_call(void)
{
	struct itimerval often = { { 0, 97 }, { 0, 97 } };
	char *bufs = map_quiet(64 * PAGE);

	handlers_buf = bufs + 63 * PAGE;
	pins = open_pinned(CONFIG(.max_regions = 8));
	cache = open_cache(device_backend(&device), CONFIG(.max_regions = 8));
	sigaction(SIGALRM,
		  &(struct sigaction){ .sa_handler = unmap_in_handler, .sa_flags = SA_RESTART },
		  NULL);
	for (unsigned long round = 0, i = 0; keep_going(round, LEAST_ROUNDS); round++) {
		assert_true(transfer(pins, handlers_buf, PAGE));
		cycle(cache, handlers_buf, PAGE, 0);
		fired = false;
		armed = true;
		often.it_value.tv_usec = 1 + (long)(round % 97);
		setitimer(ITIMER_REAL, &often, NULL);
		for (; !fired; i++) {
			cycle(cache, bufs + i % 32 * PAGE, PAGE, 0);
			if (i % 64 == 0)
				replace_pages(bufs + i / 64 % 32 * PAGE, PAGE);
			if (i % 101 == 0)
				regcache_flush(cache, REGCACHE_FLUSH_IDLE);
		}
		setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
		assert_false(is_cached(cache, handlers_buf, PAGE));
	}
	assert_still_keeps_and_closes();
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(callbacks_may_allocate_free_and_unmap, UNDER_ALL),
		SCENARIO(callbacks_may_flush_and_invalidate, UNDER_AUTO),
		SCENARIO(an_allocator_may_unmap_under_its_lock_while_others_miss, UNDER_ALL),
		SCENARIO(an_allocator_may_unmap_under_its_lock_with_logging_on, UNDER_ALL),
		SCENARIO(threads_evict_at_a_tiny_limit_while_others_unmap, UNDER_ALL),
		SCENARIO(a_signal_handler_may_unmap_inside_any_call, UNDER_ALL),
	};
	const char *allocator = getenv("LD_PRELOAD"), *ci = getenv("CI");

	/* The loader goes on without a library that it cannot preload. */
	if (allocator && strstr(allocator, "jemalloc") && !dlsym(RTLD_DEFAULT, "mallctl")) {
		printf("jemalloc is not installed\n");
		return ci && strcmp(ci, "true") == 0 ? 1 : EXIT_SKIPPED;
	}
	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
