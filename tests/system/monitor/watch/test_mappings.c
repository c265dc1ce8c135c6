/* SPDX-License-Identifier: BSD-2-Clause */
/* The host can map, protect, grow and shrink as it could without a cache. */
#include <malloc.h>
#include <sys/syscall.h>

#include "faults.h"
#include "sandbox.h"

#define REGIONS 120000
/* The library's own memory, and its threads' stacks. */
#define OWN_VMAS 200

static struct device device;

static struct regcache *open_unlimited(void)
{
	return open_cache(device_backend(&device),
			  CONFIG(.max_regions = SIZE_MAX, .max_bytes = SIZE_MAX));
}

static void assert_host_can_map_and_protect(void)
{
	enum {
		PIECES = 2000
	};
	char *pages = map_fenced(2 * PAGE * PIECES);

	for (size_t i = 0; i < PIECES; i++)
		assert_int_equal(mprotect(pages + 2 * i * PAGE, PAGE, PROT_READ), 0);
	unmap_fenced(pages, 2 * PAGE * PIECES);
}

static void many_regions_in_one_mapping_cost_no_vmas(void)
{
	size_t len = 2 * PAGE * REGIONS, vmas = count_vmas();
	struct regcache *cache = open_unlimited();
	char *bufs = map_fenced(len), *moved;

	for (size_t i = 0; i < REGIONS; i++)
		cycle(cache, bufs + 2 * i * PAGE, PAGE, 0);
	assert_int_equal(stats_of(cache).regions, REGIONS);
	if (!sanitized)
		assert_in_range(count_vmas(), vmas, vmas + OWN_VMAS);
	assert_host_can_map_and_protect();

	/* The kernel refuses to grow a range that spans two VMAs. */
	moved = mremap(bufs, len, len + MIB, MREMAP_MAYMOVE);
	assert_ptr_not_equal(moved, MAP_FAILED);
	assert_ptr_not_equal(moved, bufs);
	assert_false(is_cached(cache, bufs + len - 2 * PAGE, PAGE));
	regcache_flush(cache, REGCACHE_FLUSH_DEAD);
	assert_int_equal(device.live, 0);
}

/* Alone, the kernel would join them all into one VMA. A watched one joins no unwatched one. */
static void many_adjacent_mappings_cost_a_bounded_number_of_vmas(void)
{
	struct regcache *cache = open_unlimited();
	size_t vmas = count_vmas();
	char *bufs = rgc_quiet_address() - 250 * MIB;

	if (PAGE > 4 * KIB)
		skip_because("the mappings would not fit in the gap");
	for (size_t i = 0; i < REGIONS; i++) {
		char *buf = bufs + i * PAGE;

		assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buf, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
		/* A touched mapping has an anon_vma of its own, which bars later joins. */
		if (i % 2 == 0) {
			*(volatile char *)buf = 1;
			cycle(cache, buf, PAGE, 0);
		}
	}
	print_message("%zu VMAs more, for %zu regions\n", count_vmas() - vmas,
		      (size_t)stats_of(cache).regions);
	assert_in_range(count_vmas(), vmas, vmas + 65530 / 4);
	assert_host_can_map_and_protect();
}

/* Counting the VMAs stalls a miss, and opens /proc/self/maps to do it. */
static void mappings_that_come_and_go_never_have_the_vmas_counted(void)
{
	struct regcache *cache = open_unlimited();

	if (!linux_is_at_least(6, 11))
		skip_because("with no PROCMAP_QUERY, finding one VMA opens that file too");
	for (int i = 0; i < 2000; i++) {
		char *buf = map_quiet(PAGE);

		cycle(cache, buf, PAGE, 0);
		assert_true(is_cached(cache, buf, PAGE));
		munmap(buf, PAGE);
		if (i == 0)
			deny_syscall(SYS_openat);
	}
}

static void a_moving_break_costs_no_vmas(void)
{
	struct regcache *cache = open_unlimited();
	size_t vmas = count_vmas();
	intptr_t step = 8 * (intptr_t)PAGE;

	for (int i = 0; i < 2000; i++) {
		char *grown = sbrk(step);

		if ((intptr_t)grown == -1 && i == 0)
			skip_because("sbrk() cannot grow the heap");
		assert_int_not_equal((intptr_t)grown, -1);
		grown[PAGE] = grown[step - 1] = 1;
		cycle(cache, grown + PAGE, PAGE, 0);
		cycle(cache, grown + step - 1, 1, 0);
		assert_true(is_cached(cache, grown + PAGE, PAGE));
		if (i % 3 == 0)
			assert_int_not_equal((intptr_t)sbrk(-step / 2), -1);
	}
	assert_in_range(count_vmas(), vmas, vmas + OWN_VMAS);
}

/* If its mremap() failed, glibc would copy the block, and so touch every page of it. */
static void realloc_still_moves_pages_and_does_not_copy(void)
{
	struct regcache *cache = open_unlimited();
	char *block = malloc(64 * MIB);
	long resident = process_status("RssAnon");

	if (sanitized)
		skip_because("the sanitizer's realloc() always copies");
	for (size_t size = 64 * MIB; size < GIB; size *= 2) {
		cycle(cache, block + size / 2, PAGE, 0);
		assert_true(is_cached(cache, block + size / 2, PAGE));
		block = realloc(block, 2 * size);
		assert_non_null(block);
	}
	assert_in_range(process_status("RssAnon"), 0, resident + 32 * 1024);
	free(block);
}

static __attribute__((noinline)) void cycle_deeper(struct regcache *cache, size_t depth)
{
	char frame[depth];

	frame[0] = 1;
	cycle(cache, frame, PAGE, 0);
	assert_true(is_cached(cache, frame, PAGE));
}

static void a_watched_stack_still_grows(void)
{
	struct regcache *cache = open_unlimited();
	size_t vmas = count_vmas();

	for (size_t depth = 64 * KIB; depth < 2 * MIB; depth += 4 * KIB)
		cycle_deeper(cache, depth);
	assert_in_range(count_vmas(), vmas, vmas + OWN_VMAS);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(many_regions_in_one_mapping_cost_no_vmas, UNDER_ALL & ~UNDER_STRICT),
		SCENARIO(many_adjacent_mappings_cost_a_bounded_number_of_vmas,
			 UNDER_AUTO | UNDER_UFFD),
		SCENARIO(mappings_that_come_and_go_never_have_the_vmas_counted, UNDER_EVENTS),
		SCENARIO(a_moving_break_costs_no_vmas, UNDER_ALL),
		SCENARIO(realloc_still_moves_pages_and_does_not_copy, UNDER_ALL),
		SCENARIO(a_watched_stack_still_grows, UNDER_ALL),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
