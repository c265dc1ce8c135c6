/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory, pins, threads and descriptors stay bounded, however long the host runs. */
#include "faults.h"

#define SLACK_KIB 256
#define LARGE (64 * MIB)
#define LARGE_COUNT 64

static struct device device;
static struct regcache *cache;
static char *arena;

/* The first rounds fill whatever is bounded. The rest must add nothing. */
static void assert_flat(void (*round)(size_t), size_t rounds)
{
	long resident, mapped;

	if (sanitized)
		skip_because("the sanitizer's own memory grows");
	for (size_t i = 0; i < rounds / 4; i++)
		round(i);
	resident = process_status("RssAnon");
	mapped = process_status("VmSize");
	for (size_t i = rounds / 4; i < rounds; i++)
		round(i);
	assert_in_range(process_status("RssAnon"), 0, resident + SLACK_KIB);
	assert_in_range(process_status("VmSize"), 0, mapped + 16 * SLACK_KIB);
}

#define ROUNDS 24000

static void begin(const struct regcache_config *config)
{
	arena = map_quiet(2 * ROUNDS * PAGE);
	cache = open_cache(device_backend(&device), config);
	cycle(cache, arena, PAGE, 0);
}

/* Each round has addresses of its own, in and outside a watched mapping. */
static void map_and_unmap(size_t round)
{
	char *hole = arena - (2 * round + 2) * PAGE,
	     *last = arena + (2 * ROUNDS - 1 - round) * PAGE;

	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, hole, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
	assert_int_equal(munmap(hole, PAGE), 0);
	assert_int_equal(madvise(last, PAGE, MADV_DONTNEED), 0);
	assert_int_equal(rgc_unmap_via(round % 2 ? RGC_VIA_LIBC : RGC_VIA_ASM, last, PAGE), 0);
}

static void an_idle_cache_does_not_grow_while_the_host_maps_and_unmaps(void)
{
	begin(NULL);
	assert_flat(map_and_unmap, ROUNDS);
}

/* Each such range must be remembered for a grace period, but not at any price. */
static void unannounced_discards_cost_bounded_memory_and_spare_other_mappings(void)
{
	enum {
		DISCARDS = 140000
	};
	struct pinned pins = open_pinned(NULL);
	char *other = map_quiet(PAGE), *heap = map_fenced(2 * PAGE * DISCARDS);
	long resident;

	if (sanitized)
		skip_because("the sanitizer's own memory grows");
	assert_true(is_kept(pins, heap, PAGE));
	resident = process_status("RssAnon");
	for (size_t i = 0; i < DISCARDS; i++)
		assert_int_equal(rgc_advise(RGC_VIA_ASM, heap + 2 * i * PAGE, PAGE, MADV_DONTNEED),
				 0);
	assert_in_range(process_status("RssAnon"), 0, resident + 4096);
	assert_true(transfer(pins, heap, PAGE));
	assert_still_watched(pins, other, PAGE);
}

static void cycle_a_new_mapping(size_t round)
{
	char *buf = arena - (2 * round + 2) * PAGE;

	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buf, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
	cycle(cache, buf, PAGE, 0);
	assert_int_equal(munmap(buf, PAGE), 0);
}

/* It may remember why recent regions went, to explain misses, but no more than it can keep. */
static void a_busy_cache_does_not_grow_as_buffers_come_and_go(void)
{
	begin(CONFIG(.max_regions = 256));
	assert_flat(cycle_a_new_mapping, ROUNDS / 2);
	assert_in_range(device.live, 1, 2);
}

static void *cycle_once(void *unused)
{
	cycle(cache, arena, PAGE, 0);
	return unused;
}

static void run_a_thread(size_t round)
{
	(void)round;
	pthread_join(start_thread(cycle_once, NULL), NULL);
}

static void threads_that_come_and_go_leave_nothing(void)
{
	begin(NULL);
	assert_flat(run_a_thread, 2000);
}

static void open_use_and_close(size_t round)
{
	struct regcache_backend backend = device_backend(&device);

	backend.flags = round % 2 ? REGCACHE_BACKEND_ANY_THREAD : 0;
	cache = open_cache(backend, NULL);
	for (size_t i = 0; i < 32; i++)
		cycle(cache, arena + i * PAGE, PAGE, 0);
	assert_int_equal(regcache_close(cache), 0);
}

static void caches_that_come_and_go_leave_nothing(void)
{
	size_t descriptors;

	arena = map_quiet(32 * PAGE);
	open_use_and_close(1);
	descriptors = count_descriptors();
	assert_flat(open_use_and_close, 120);
	assert_int_equal(count_descriptors(), descriptors);
	/* A thread that has been joined is listed for a moment longer. */
	for (int i = 0; i < 1000 && process_status("Threads") > 1; i++)
		usleep(10000);
	assert_int_equal(process_status("Threads"), 1);
}

static void cycle_and_free_large_buffers(uint32_t backend_flags)
{
	struct regcache_backend backend = device_backend(&device);
	char *bufs[LARGE_COUNT];

	backend.flags = backend_flags;
	cache = open_cache(backend, CONFIG(.max_bytes = SIZE_MAX));
	arena = map_quiet(PAGE);
	cycle(cache, arena, PAGE, 0);
	for (size_t i = 0; i < LARGE_COUNT; i++) {
		bufs[i] = map_fenced(LARGE);
		cycle(cache, bufs[i], LARGE, 0);
	}
	assert_int_equal(device.live, LARGE_COUNT + 1);
	for (size_t i = 0; i < LARGE_COUNT; i++)
		unmap_fenced(bufs[i], LARGE);
}

static void dead_pins_go_without_another_call(void)
{
	cycle_and_free_large_buffers(REGCACHE_BACKEND_ANY_THREAD);
	for (int i = 0; i < 3000 && device.live_bytes > LARGE + PAGE; i++)
		usleep(10000);
	assert_in_range(device.live_bytes, PAGE, LARGE + PAGE);
}

static pthread_t only_caller;

static void assert_on_callers_thread(const struct regcache_region *region)
{
	(void)region;
	assert_true(pthread_equal(pthread_self(), only_caller));
}

static void dead_pins_of_a_thread_bound_backend_go_at_the_next_hit(void)
{
	only_caller = pthread_self();
	device.on_dereg = assert_on_callers_thread;
	cycle_and_free_large_buffers(0);
	usleep(100000);
	assert_int_equal(device.live, LARGE_COUNT + 1);
	cycle(cache, arena, PAGE, 0);
	assert_int_equal(device.live, 1);
	assert_int_equal(stats_of(cache).dead_bytes, 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(an_idle_cache_does_not_grow_while_the_host_maps_and_unmaps,
			 UNDER_ALL & ~UNDER_STRICT),
		SCENARIO(a_busy_cache_does_not_grow_as_buffers_come_and_go,
			 UNDER_ALL & ~UNDER_STRICT),
		SCENARIO(unannounced_discards_cost_bounded_memory_and_spare_other_mappings,
			 UNDER_AUTO),
		SCENARIO(threads_that_come_and_go_leave_nothing, UNDER_AUTO),
		SCENARIO(caches_that_come_and_go_leave_nothing, UNDER_ALL),
		SCENARIO(dead_pins_go_without_another_call, UNDER_ALL),
		SCENARIO(dead_pins_of_a_thread_bound_backend_go_at_the_next_hit, UNDER_ALL),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
