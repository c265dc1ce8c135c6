/* SPDX-License-Identifier: BSD-2-Clause */
/* REGCACHE_BACKEND_ON_DEMAND: a cache that watches nothing, and those that borrow its monitor. */
#include "faults.h"

static struct counter counter;

static struct regcache *open_on_demand(struct regcache_monitor *monitor)
{
	struct regcache_backend backend = counting_backend(&counter);

	backend.flags |= REGCACHE_BACKEND_ON_DEMAND;
	return open_cache(backend, CONFIG(.monitor = monitor));
}

static void one_region_serves_every_mapping_at_its_address(void)
{
	struct regcache *first = open_on_demand(NULL);
	struct regcache *second = open_on_demand(regcache_monitor_of(first));
	char *buf = map_quiet(PAGE);

	for (int round = 0; round < 3; round++) {
		cycle(first, buf, PAGE, 0);
		cycle(second, buf, PAGE, 0);
		replace_pages(buf, PAGE);
	}
	assert_int_equal(counter.regs, 2);
	assert_int_equal(count_vmas_with("uw"), 0);
}

static void a_cache_that_pins_keeps_nothing_on_that_monitors_word(void)
{
	struct regcache_monitor *monitor = regcache_monitor_of(open_on_demand(NULL));
	struct pinned pins = open_pinned(CONFIG(.monitor = monitor));
	char *buf = map_quiet(PAGE);

	assert_false(is_kept(pins, buf, PAGE));
	replace_pages(buf, PAGE);
	assert_true(transfer(pins, buf, PAGE));
	assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)buf, PAGE, 0), -EFAULT);
}

static void device_memory_still_needs_a_monitor(void)
{
	const struct regcache_request req = {
		.size = sizeof(req), .addr = PAGE, .len = PAGE, .memory = REGCACHE_MEMORY_CUDA
	};
	struct regcache *cache = open_on_demand(NULL);
	const struct regcache_region *region;

	for (int attached = 0; attached < 2; attached++) {
		assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
		regcache_put(cache, region);
		assert_int_equal(stats_of(cache).regions, 0);
		regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, regcache_monitor_of(cache));
	}
}

static void the_site_can_still_turn_it_off(void)
{
	static const char *const settings[][2] = { { "REGCACHE_MONITOR", "none" },
						   { "REGCACHE_DISABLE", "1" } };
	char *buf = map_quiet(PAGE);

	for (size_t i = 0; i < COUNT(settings); i++) {
		setenv(settings[i][0], settings[i][1], 1);
		cycle(open_on_demand(NULL), buf, PAGE, 0);
		assert_int_equal(counter.deregs, i + 1);
		unsetenv(settings[i][0]);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(one_region_serves_every_mapping_at_its_address, UNDER_DEFAULT),
		SCENARIO(a_cache_that_pins_keeps_nothing_on_that_monitors_word, UNDER_DEFAULT),
		SCENARIO(device_memory_still_needs_a_monitor, UNDER_DEFAULT),
		SCENARIO(the_site_can_still_turn_it_off, UNDER_DEFAULT),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
