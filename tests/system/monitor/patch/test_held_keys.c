/* SPDX-License-Identifier: BSD-2-Clause */
/* The key of a held region ends when its own pages change, and for nothing less. */
#include <malloc.h>
#include <sched.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "faults.h"

#define SYS_MSEAL 462

static struct device device;
static struct regcache *cache;

static char *begin(size_t pages)
{
	cache = open_cache(device_backend(&device), NULL);
	return memset(map_quiet(pages * PAGE), 1, pages * PAGE);
}

static const struct regcache_region *hold(const void *addr, size_t pages)
{
	return must_get(cache, addr, pages * PAGE, 0);
}

/* The region is still watched, so a real change then ends the key. */
static void assert_valid_until_unmapped(const struct regcache_region *region)
{
	assert_true(key_is_valid(cache, region));
	assert_int_equal(munmap((void *)region->addr, PAGE), 0);
	assert_false(key_is_valid(cache, region));
}

static void each_real_change_ends_its_keys_and_no_others(void)
{
	char *range = begin(3), *buf = range + PAGE;
	const struct regcache_region *below = hold(range, 1), *above = hold(buf + PAGE, 1), *held;

	for (int route = 0; route <= (under(UNDER_EVENTS) ? RGC_VIA_ASM : RGC_VIA_SYSCALL); route++)
		for (int change = 0; change < 4; change++) {
			held = hold(buf, 1);
			assert_int_equal(regcache_check(cache, held), 0);
			if (change == 0)
				assert_int_equal(rgc_unmap_via(route, buf, PAGE), 0);
			else if (change == 1)
				assert_int_equal(rgc_map_at(route, buf, PAGE, MAP_FIXED), 0);
			else if (change == 2)
				assert_int_equal(rgc_advise(route, buf, PAGE, MADV_DONTNEED), 0);
			else
				assert_int_equal(rgc_call(route, SYS_mremap, (long)buf, (long)PAGE,
							  (long)PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
							  (long)(buf + MIB)),
						 (long)(buf + MIB));
			assert_false(key_is_valid(cache, held));
			assert_true(key_is_valid(cache, below) && key_is_valid(cache, above));
			regcache_put(cache, held);
			munmap(buf, PAGE);
			assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buf, PAGE, MAP_FIXED), 0);
		}
	regcache_monitor_notify(regcache_monitor_of(cache), (uintptr_t)range, 1);
	assert_true(!key_is_valid(cache, below) && key_is_valid(cache, above));
}

static void a_heap_that_grows_ends_none(void)
{
	static const struct regcache_region *held[1000];

	begin(1);
	for (size_t i = 0; i < COUNT(held); i++)
		held[i] = hold(memset(malloc(PAGE), 1, PAGE), 1);
	for (size_t i = 0; i < COUNT(held); i++)
		assert_true(key_is_valid(cache, held[i]));
}

static void a_heap_that_shrinks_ends_only_those_above_the_break(void)
{
	const struct regcache_region *last, *gone;
	char *grown;

	begin(1);
	if (sanitized)
		skip_because("the sanitizer has the break");
	sbrk((intptr_t)(-(uintptr_t)sbrk(0) % PAGE));
	grown = memset(sbrk(4 * (intptr_t)PAGE), 1, 4 * PAGE);
	last = hold(grown + PAGE, 1);
	gone = hold(grown + 2 * PAGE, 1);
	sbrk(-2 * (intptr_t)PAGE);
	assert_true(key_is_valid(cache, last) && !key_is_valid(cache, gone));
}

static void a_call_that_fails_ends_none(void)
{
	char *buf = begin(4);
	const struct regcache_region *held = hold(buf, 2);

	assert_ptr_equal(mremap(buf, 2 * PAGE, 3 * PAGE, 0), MAP_FAILED);
	assert_ptr_equal(
		mremap(buf + 64 * PAGE, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, buf + 1),
		MAP_FAILED);
	assert_ptr_equal(mmap(buf, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, -1, 0), MAP_FAILED);
	assert_int_equal((intptr_t)shmat(-1, buf, SHM_REMAP), -1);
	assert_int_equal(shmdt(buf - PAGE), -1);
	assert_int_equal(remap_file_pages(buf, PAGE, 0, 0, 0), -1);
	assert_int_equal(madvise(buf, PAGE, 12345), -1);
	assert_int_equal(madvise(buf, PAGE, MADV_REMOVE), -1);
	/* A sanitizer's own munmap() clears its shadow of the range first. */
	assert_int_equal(rgc_unmap_via(RGC_VIA_SYSCALL, buf, SIZE_MAX / 2), -EINVAL);
	assert_int_equal(syscall(SYS_mlock, buf, PAGE), 0);
	assert_int_equal(madvise(buf, PAGE, MADV_DONTNEED), -1);
	assert_valid_until_unmapped(held);
}

static bool is_one_vma(const char *addr, size_t len)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *rest;
	bool found = false;

	assert_non_null(maps);
	while (!found && fgets(line, sizeof(line), maps))
		found = strtoul(line, &rest, 16) <= (uintptr_t)addr && *rest == '-' &&
			strtoul(rest + 1, NULL, 16) >= (uintptr_t)addr + len;
	fclose(maps);
	return found;
}

/* The hook had unregistered the pages, to save their event. */
static void a_refused_munmap_ends_none_and_splits_nothing(void)
{
	char *buf = begin(4);
	const struct regcache_region *held = hold(buf + PAGE, 1);

	if (syscall(SYS_MSEAL, buf, 4 * PAGE, 0))
		skip_because("mseal() needs Linux 6.10");
	assert_int_equal(munmap(buf + PAGE, PAGE), -1);
	assert_true(key_is_valid(cache, held));
	assert_true(is_one_vma(buf, 4 * PAGE));
}

static void growing_in_place_ends_none(void)
{
	char *buf = begin(2);
	const struct regcache_region *held = hold(buf, 2);

	assert_ptr_equal(mremap(buf, 2 * PAGE, 8 * PAGE, MREMAP_MAYMOVE), buf);
	assert_true(key_is_valid(cache, held));
	replace_stealthily(cache, buf, PAGE);
	assert_false(key_is_valid(cache, held));
}

static void a_move_ends_none_opposite_a_hole(void)
{
	char *target = begin(3), *source = map_quiet(3 * PAGE);
	const struct regcache_region *replaced = hold(target, 1), *spared = hold(target + PAGE, 1);

	assert_int_equal(munmap(source + PAGE, PAGE), 0);
	if (mremap(source, 3 * PAGE, 3 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == MAP_FAILED)
		skip_because("moving several mappings at once needs Linux 6.17");
	assert_false(key_is_valid(cache, replaced));
	assert_valid_until_unmapped(spared);
}

static void process_madvise_ends_none_between_its_ranges(void)
{
	char *buf = begin(3);
	const struct regcache_region *first = hold(buf, 1), *between = hold(buf + PAGE, 1);
	struct iovec ranges[] = { { buf, PAGE }, { buf + 2 * PAGE, PAGE } };
	long self = syscall(RGC_SYS_PIDFD_OPEN, getpid(), 0);

	if (syscall(RGC_SYS_PROCESS_MADVISE, self, ranges, 2, MADV_DONTNEED, 0) < 0)
		skip_because("process_madvise() discards from Linux 6.13 on");
	assert_false(key_is_valid(cache, first));
	assert_valid_until_unmapped(between);
}

static void freeing_or_trimming_beside_a_block_ends_none(void)
{
	char *blocks[64], *large = malloc(MIB);
	const struct regcache_region *held, *freed;

	begin(1);
	for (size_t i = 0; i < COUNT(blocks); i++)
		blocks[i] = malloc(200);
	held = must_get(cache, blocks[32], 200, 0);
	freed = must_get(cache, large, 200, 0);
	for (size_t i = 0; i < COUNT(blocks); i++)
		if (i != 32)
			free(blocks[i]);
	malloc_trim(0);
	assert_true(key_is_valid(cache, held));
	free(large);
	assert_true(sanitized || !key_is_valid(cache, freed));
}

static void other_monitors_that_come_and_go_end_none(void)
{
	static const char *const names[] = { "auto", "strict", "uffd", "hooks", "reloc" };
	char *buf = begin(1);
	const struct regcache_region *held = hold(buf, 1);

	for (size_t i = 0; i < COUNT(names); i++)
		regcache_monitor_try(names[i],
				     &(struct regcache_monitor_info){
					     .size = sizeof(struct regcache_monitor_info) });
	assert_valid_until_unmapped(held);
}

static void closing_our_descriptors_ends_none(void)
{
	char *buf = begin(1);
	const struct regcache_region *held = hold(buf, 1);

	for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
		close(fd);
	for (int i = 0; i < 2; i++)
		cycle(cache, map_quiet(PAGE), PAGE, 0);
	assert_valid_until_unmapped(held);
}

static struct {
	char *buf;
	size_t len;
	enum rgc_route route;
	atomic_ulong started, finished;
} race;

static void *unmap_each_round(void *unused)
{
	for (unsigned long round = 1;; round++) {
		while (race.started < round)
			sched_yield();
		assert_int_equal(rgc_unmap_via(race.route, race.buf, race.len), 0);
		race.finished = round;
	}
	return unused;
}

/* One thread maps the address and holds it while the other's unmap is still being reported. */
static void reuse_address(enum rgc_route route, size_t len, uint32_t flags)
{
	struct regcache_request req = { sizeof(req), .len = PAGE, .flags = flags };
	const struct regcache_region *old, *young;

	race.buf = begin(len / PAGE);
	race.len = len;
	race.route = route;
	req.addr = (uintptr_t)race.buf;
	pthread_detach(start_thread(unmap_each_round, NULL));
	for (unsigned long round = 1; keep_going(round, 50); round++) {
		old = hold(race.buf, 1);
		assert_int_equal(regcache_check(cache, old), 0);
		race.started = round;
		while (rgc_map_at(RGC_VIA_LIBC, race.buf, len, RGC_MAP_FIXED_NOREPLACE))
			;
		assert_int_equal(regcache_get_ex(cache, &req, &young), 0);
		assert_false(key_is_valid(cache, old));
		while (race.finished < round)
			sched_yield();
		assert_true(key_is_valid(cache, young));
		regcache_put(cache, old);
		regcache_put(cache, young);
		/* `auto` probes for a while after such an unmap, which would hide the first. */
		if (route == RGC_VIA_ASM && under(UNDER_AUTO) && round % 16 == 0)
			while (stats_of(cache).fallbacks)
				usleep(10000);
	}
}

static void a_late_hook_spares_the_next_mapping(void)
{
	reuse_address(RGC_VIA_LIBC, 8 * MIB, 0);
}

static void a_late_event_spares_the_next_mapping(void)
{
	reuse_address(RGC_VIA_ASM, 4 * PAGE, 0);
}

static void a_late_event_spares_a_private_region(void)
{
	reuse_address(RGC_VIA_ASM, 4 * PAGE, REGCACHE_GET_PRIVATE);
}

int main(int argc, char **argv)
{
	enum {
		UNDER_CALLS = UNDER_ALL & ~UNDER_UFFD
	};
	static const struct scenario scenarios[] = {
		SCENARIO(each_real_change_ends_its_keys_and_no_others, UNDER_ALL),
		SCENARIO(a_heap_that_grows_ends_none, UNDER_ALL),
		SCENARIO(a_heap_that_shrinks_ends_only_those_above_the_break, UNDER_ALL),
		SCENARIO(a_call_that_fails_ends_none, UNDER_ALL),
		SCENARIO(a_refused_munmap_ends_none_and_splits_nothing, UNDER_ALL),
		SCENARIO(growing_in_place_ends_none, UNDER_ALL),
		SCENARIO(a_move_ends_none_opposite_a_hole, UNDER_ALL),
		SCENARIO(process_madvise_ends_none_between_its_ranges, UNDER_ALL),
		SCENARIO(freeing_or_trimming_beside_a_block_ends_none, UNDER_ALL),
		SCENARIO(other_monitors_that_come_and_go_end_none, UNDER_ALL),
		SCENARIO(closing_our_descriptors_ends_none, UNDER_CALLS),
		SCENARIO(a_late_hook_spares_the_next_mapping, UNDER_ALL),
		SCENARIO(a_late_event_spares_the_next_mapping, UNDER_EVENTS),
		SCENARIO(a_late_event_spares_a_private_region, UNDER_EVENTS),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
