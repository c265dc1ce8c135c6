/* SPDX-License-Identifier: BSD-2-Clause */
/* What a cache takes of its host's address space: mapped bytes, and VMAs. */
#include "faults.h"

/* mlockall() counts them all. The monitor is opened first, since caches share what it maps. */
static void a_cache_with_few_regions_maps_little(void)
{
	static const size_t data_sizes[] = { 64, 1000 };
	char *bufs = map_quiet(32 * PAGE);
	struct regcache_monitor *monitor;

	if (sanitized)
		skip_because("a sanitizer maps memory of its own");
	assert_int_equal(regcache_monitor_open("manual", &monitor), 0);
	for (size_t d = 0; d < COUNT(data_sizes); d++) {
		struct device device = { 0 };
		struct regcache_backend backend = device_backend(&device);
		long before = process_status("VmSize");
		struct regcache *cache;

		backend.data_size = data_sizes[d];
		cache = open_cache(backend, CONFIG(.monitor = monitor));
		for (size_t i = 0; i < 64; i++)
			cycle(cache, bufs + i % 32 * PAGE, PAGE, 0);
		assert_int_equal(stats_of(cache).hits, 32);
		assert_in_range(process_status("VmSize") - before, 0, 640 + 16 * (PAGE / KIB));
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void closing_spares_what_the_host_mapped_between_the_caches_arrays(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);
	char *bufs = map_quiet(6000 * PAGE), *ours;
	const struct regcache_region *region = must_get(cache, bufs, PAGE, 0);

	ours = (char *)((uintptr_t)region / PAGE * PAGE + MIB);
	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, ours, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
	memset(ours, 7, PAGE);
	regcache_put(cache, region);
	for (size_t i = 0; i < 12000; i++)
		cycle(cache, bufs + i % 6000 * PAGE, PAGE, 0);
	assert_int_equal(device.regs, 6000);
	assert_int_equal(regcache_close(cache), 0);
	for (size_t i = 0; i < PAGE; i++)
		assert_int_equal(ours[i], 7);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_cache_with_few_regions_maps_little, UNDER_DEFAULT),
		SCENARIO(closing_spares_what_the_host_mapped_between_the_caches_arrays,
			 UNDER_HOOKS),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
