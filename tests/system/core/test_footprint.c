/* SPDX-License-Identifier: BSD-2-Clause */
/* What a cache takes of its host's address space: mapped bytes, and VMAs. */
#include <sys/resource.h>

#include "faults.h"
#include "sandbox.h"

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

static void a_cache_that_cannot_map_more_reuses_its_entries(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);
	char *bufs = map_quiet(2000 * PAGE);
	rlim_t limit;

	if (sanitized)
		skip_because("a sanitizer maps memory of its own");
	limit = (rlim_t)process_status("VmSize") * KIB + 2 * MIB;
	assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){ limit, limit }), 0);
	for (size_t i = 0; i < 4000; i++)
		cycle(cache, bufs + i / 2 * PAGE, PAGE, 0);
	assert_int_equal(device.regs, 2000);
}

static void thousands_of_regions_can_be_held_after_mlockall_under_8_mib(void)
{
	static const size_t data_sizes[] = { 0, 4096, 65536 };
	static const struct regcache_region *held[4000];
	char *bufs = map_quiet(COUNT(held) * PAGE);
	struct regcache *caches[COUNT(data_sizes)];
	struct device device = { 0 };

	if (sanitized)
		skip_because("a sanitizer maps memory of its own");
	for (size_t d = 0; d < COUNT(data_sizes); d++) {
		struct regcache_backend backend = device_backend(&device);

		backend.data_size = data_sizes[d] ? data_sizes[d] : backend.data_size;
		caches[d] = open_cache(backend, NULL);
	}
	drop_capabilities();
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 * MIB, 8 * MIB }))
		skip_because("the memlock limit is below 8 MiB");
	assert_int_equal(mlockall(MCL_FUTURE), 0);
	for (size_t d = 0; d < COUNT(data_sizes); d++) {
		for (size_t i = 0; i < COUNT(held); i++)
			held[i] = must_get(caches[d], bufs + i * PAGE, PAGE, 0);
		for (size_t i = 0; i < COUNT(held); i++)
			regcache_put(caches[d], held[i]);
		assert_int_equal(regcache_close(caches[d]), 0);
	}
}

static bool protecting = true;

/* As libibverbs does after ibv_fork_init(). */
static void keep_from_children(const struct regcache_region *region)
{
	if (protecting)
		assert_int_equal(madvise((void *)region->addr, region->len, MADV_DONTFORK), 0);
}

static void give_to_children(const struct regcache_region *region)
{
	assert_int_equal(madvise((void *)region->addr, region->len, MADV_DOFORK), 0);
}

static size_t max_vmas(void)
{
	FILE *file = fopen("/proc/sys/vm/max_map_count", "r");
	char text[32] = "";

	assert_non_null(file);
	assert_non_null(fgets(text, sizeof(text), file));
	fclose(file);
	return strtoul(text, NULL, 10);
}

static void fork_protection_leaves_the_host_its_vmas(void)
{
	struct device device = { .on_reg = keep_from_children, .on_dereg = give_to_children };
	const size_t share = max_vmas() / 16, count = 3 * share / 2, before = count_vmas();
	struct regcache *caches[2];
	char *bufs;

	if (share > 65536 / 2)
		skip_because("vm.max_map_count is too high to matter");
	bufs = map_quiet(4 * count * PAGE);
	for (size_t c = 0; c < COUNT(caches); c++)
		caches[c] = open_cache(device_backend(&device), CONFIG(.log = record_log));
	for (size_t i = 0; i < 2 * count; i++)
		cycle(caches[i % 2], bufs + 2 * i * PAGE, PAGE, 0);
	assert_in_range(count_vmas() - before, share, 2 * share + 200);
	assert_int_equal(times_logged("vm.max_map_count"), 2);
	assert_true(stats_of(caches[0]).fallbacks & REGCACHE_FALLBACK_VMAS);
	assert_true(is_cached(caches[1], bufs + (4 * count - 2) * PAGE, PAGE));

	/* The way back, which is quick only where the kernel can be asked for one VMA. */
	if (!linux_is_at_least(6, 11))
		return;
	protecting = false;
	assert_int_equal(regcache_close(caches[1]), 0);
	for (size_t i = 0; i < 5000; i++) {
		regcache_invalidate(caches[0], 0, 0, SIZE_MAX);
		cycle(caches[0], bufs + PAGE, PAGE, 0);
	}
	assert_false(stats_of(caches[0]).fallbacks & REGCACHE_FALLBACK_VMAS);
}

static void a_backend_that_splits_nothing_keeps_its_limit(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);
	const size_t count = 10000;
	char *bufs = map_quiet(2 * count * PAGE);

	for (size_t i = 0; i < count; i++)
		cycle(cache, bufs + 2 * i * PAGE, PAGE, 0);
	assert_int_equal(stats_of(cache).regions, count);
	assert_int_equal(stats_of(cache).fallbacks, 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_cache_with_few_regions_maps_little, UNDER_DEFAULT),
		SCENARIO(closing_spares_what_the_host_mapped_between_the_caches_arrays,
			 UNDER_HOOKS),
		SCENARIO(a_cache_that_cannot_map_more_reuses_its_entries, UNDER_AUTO),
		SCENARIO(thousands_of_regions_can_be_held_after_mlockall_under_8_mib, UNDER_AUTO),
		SCENARIO(fork_protection_leaves_the_host_its_vmas, UNDER_AUTO | UNDER_HOOKS),
		SCENARIO(a_backend_that_splits_nothing_keeps_its_limit, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
