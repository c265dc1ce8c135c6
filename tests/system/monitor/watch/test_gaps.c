/* SPDX-License-Identifier: BSD-2-Clause */
/* What the host keeps discarding between regions is no longer watched, and nothing else changes. */
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "faults.h"
#include "sandbox.h"

#define BLOCKS 64
#define BLOCK (4 * PAGE)
#define ARENA (BLOCKS * BLOCK)
#define MIDDLE (BLOCKS / 2)

static struct pinned pins;
static char *arena;

static char *block(size_t number)
{
	return arena + number * BLOCK;
}

static bool is_watched(const void *addr)
{
	FILE *file = fopen("/proc/self/smaps", "r");
	bool inside = false, watched = false;
	char line[512], *end;

	assert_non_null(file);
	while (fgets(line, sizeof(line), file)) {
		uintptr_t start = strtoul(line, &end, 16);

		if (*end == '-')
			inside = start <= (uintptr_t)addr &&
				 (uintptr_t)addr < strtoul(end + 1, NULL, 16);
		else if (inside && !strncmp(line, "VmFlags:", 8))
			watched = strstr(line, " uw");
	}
	fclose(file);
	return watched;
}

static void purge(char *buf, size_t len, int times)
{
	while (times--)
		assert_int_equal(madvise(buf, len, MADV_DONTNEED), 0);
}

static void open_gap_at(char *buf)
{
	for (int round = 0; is_watched(buf); round++) {
		assert_in_range(round, 0, 1000);
		purge(buf, PAGE, 16);
	}
}

static void begin(void)
{
	pins = open_pinned(NULL);
	arena = map_quiet(ARENA);
	assert_true(is_kept(pins, block(MIDDLE), BLOCK));
}

static void begin_with_gaps(void)
{
	begin();
	open_gap_at(block(1));
	open_gap_at(block(BLOCKS - 2));
}

static void a_gap_ends_at_the_regions_which_stay_hits_and_watched(void)
{
	begin_with_gaps();
	assert_false(is_watched(block(0)));
	assert_false(is_watched(block(MIDDLE) - 1));
	assert_false(is_watched(block(MIDDLE + 1)));
	assert_false(is_watched(block(BLOCKS) - 1));
	assert_int_equal(stats_of(pins.cache).invalidations, 0);
	assert_true(is_cached(pins.cache, block(MIDDLE), BLOCK));
	assert_still_watched(pins, block(MIDDLE), BLOCK);
}

static void a_few_discards_split_nothing(void)
{
	begin();
	purge(block(1), BLOCK, 4);
	assert_true(is_watched(block(1)));
}

static void a_buffer_in_a_gap_is_kept_and_watched(void)
{
	size_t vmas;

	begin();
	vmas = count_vmas();
	open_gap_at(block(1));
	assert_int_equal(count_vmas(), vmas + 1);
	assert_true(is_kept(pins, block(1), BLOCK));
	assert_int_equal(count_vmas(), vmas);
	assert_int_equal(rgc_advise(RGC_VIA_ASM, block(1), BLOCK, MADV_DONTNEED), 0);
	assert_true(transfer(pins, block(1), BLOCK));
}

static void a_gap_spares_the_regions_of_every_cache_and_kind(void)
{
	struct regcache_request in_a_space = { .size = sizeof(in_a_space), .len = 1, .space = 7 };
	const struct regcache_region *uncached, *scoped;
	struct device device = { 0 };
	struct regcache *other;

	begin();
	other = open_cache(device_backend(&device), CONFIG(.align = 1));
	cycle(other, block(20) + 100, 1, 0);
	in_a_space.addr = (uintptr_t)block(10);
	assert_int_equal(regcache_get_ex(other, &in_a_space, &scoped), 0);
	/* A call that fails is only a precaution: hits stop, and the key stays. */
	uncached = must_get(other, block(4), BLOCK, 0);
	assert_int_equal(madvise(block(4), BLOCK, MADV_REMOVE + 1000), -1);
	assert_false(is_cached(other, block(4), BLOCK));

	for (size_t i = 0; i < MIDDLE; i += 7)
		open_gap_at(block(i));
	assert_true(is_cached(other, block(20) + 100, 1));
	assert_int_equal(regcache_check(other, scoped), 0);
	assert_true(key_is_valid(other, uncached));
	replace_stealthily(other, block(4), BLOCK);
	assert_false(key_is_valid(other, uncached));
}

static void open_gap_beside(const struct regcache_region *region)
{
	open_gap_at((char *)region->addr + region->len);
}

static void a_gap_spares_a_miss_that_is_under_way(void)
{
	struct device device = { .on_reg = open_gap_beside };
	struct regcache *cache = open_cache(device_backend(&device), NULL);

	arena = map_quiet(ARENA);
	cycle(cache, block(1), BLOCK, 0);
	assert_true(is_cached(cache, block(1), BLOCK));
	assert_true(is_watched(block(1)));
}

static void note_unmap(void *seen, uint32_t event, uintptr_t addr, size_t len)
{
	(void)event;
	if (addr <= (uintptr_t)block(3) && (uintptr_t)block(3) < addr + len)
		*(atomic_bool *)seen = true;
}

static void a_watch_that_the_host_asked_for_stays(void)
{
	static atomic_bool seen;
	struct regcache_listener *listener;
	struct regcache_monitor *monitor;

	begin();
	monitor = regcache_monitor_of(pins.cache);
	assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)block(3), BLOCK, 0), 0);
	purge(block(1), BLOCK, 100);
	assert_int_equal(regcache_monitor_listen(monitor, REGCACHE_EVENT_UNMAP, note_unmap, &seen,
						 &listener),
			 0);
	replace_stealthily(pins.cache, block(3), BLOCK);
	regcache_monitor_sync(monitor, (uintptr_t)block(3), BLOCK);
	assert_true(seen);
}

static void assert_arena_grows(void)
{
	assert_ptr_equal(mremap(arena, ARENA, 2 * ARENA, 0), arena);
}

static void mremap_takes_a_mapping_with_gaps_as_one(void)
{
	begin_with_gaps();
	assert_arena_grows();
	assert_still_watched(pins, block(MIDDLE), BLOCK);
}

static void a_mapping_that_was_split_before_its_first_write_is_one_too(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);

	arena = map_quiet(ARENA);
	cycle(cache, block(MIDDLE), BLOCK, 0);
	open_gap_at(block(1));
	memset(arena, 1, ARENA);
	assert_arena_grows();
}

static void a_mapping_is_one_in_a_child_and_after_the_close(void)
{
	pid_t child;

	begin_with_gaps();
	child = fork();
	if (!child) {
		assert_arena_grows();
		_exit(0);
	}
	join_child(child);
	open_gap_at(block(1));
	close_pinned(pins);
	assert_arena_grows();
}

static void mremap_joins_the_parts_with_no_descriptor_to_spare(void)
{
	begin_with_gaps();
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }), 0);
	assert_arena_grows();
	_exit(0); /* a sanitizer would need its files */
}

static atomic_bool tried;

static void try_to_open_gap(void)
{
	purge(block(BLOCKS - 2), BLOCK, 100);
	tried = true;
}

/* The kernel would move one part of the VMA, and refuse the next. */
static void no_gap_opens_while_a_part_of_the_mapping_moves(void)
{
	char *target = map_quiet(BLOCK);

	begin();
	before_next_ioctl(RGC_PROCMAP_QUERY, try_to_open_gap);
	assert_ptr_equal(mremap(block(3), BLOCK, BLOCK, MREMAP_MAYMOVE | MREMAP_FIXED, target),
			 target);
	assert_true(tried && is_watched(block(BLOCKS - 2)));
}

/* The watch set could end up with a span that the kernel lacks, which looks like an unmap. */
static void no_gap_opens_while_another_is_being_closed(void)
{
	begin();
	open_gap_at(block(1));
	before_next_ioctl(UFFDIO_REGISTER, try_to_open_gap);
	assert_int_equal(mprotect(arena, MIDDLE * BLOCK, PROT_READ | PROT_WRITE), 0);
	assert_true(tried && is_watched(block(BLOCKS - 2)));
	open_gap_at(block(BLOCKS - 2));
}

static void fork_and_join(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	join_child(child);
}

static void fork_and_look(void)
{
	fork_and_join();
	tried = is_watched(block(1));
}

/* To move several VMAs, a hook unregisters them all. */
static void a_fork_registers_nothing_that_is_being_moved(void)
{
	char *target = map_quiet(BLOCK);

	if (sanitized || !linux_is_at_least(6, 11))
		skip_because("it needs a fork beside a thread, and PROCMAP_QUERY");
	begin();
	open_gap_at(block(1));
	before_next_ioctl(RGC_PROCMAP_QUERY, fork_and_look);
	assert_ptr_equal(mremap(block(3), BLOCK, BLOCK, MREMAP_MAYMOVE | MREMAP_FIXED, target),
			 target);
	assert_false(tried);
	fork_and_join();
	assert_true(is_watched(block(4)));
}

static void begin_with_huge_pages(void)
{
	static struct device device;
	struct regcache *cache = open_cache(device_backend(&device), NULL);

	arena = map_quiet(4 * RGC_HUGE_PAGE);
	if (PAGE > 4 * KIB || madvise(arena, 4 * RGC_HUGE_PAGE, MADV_HUGEPAGE))
		skip_because("there are no transparent huge pages of 2 MiB");
	cycle(cache, arena + RGC_HUGE_PAGE + BLOCK, PAGE, 0);
}

static void a_purge_of_untouched_memory_faults_in_no_huge_page(void)
{
	unsigned char resident;

	begin_with_huge_pages();
	purge(arena, PAGE, 100);
	assert_int_equal(mincore(arena + PAGE, PAGE, &resident), 0);
	assert_false(resident & 1);
}

static void a_collapse_first_joins_the_parts(void)
{
	begin_with_huge_pages();
	arena[PAGE] = 1;
	open_gap_at(arena);
	memset(arena, 1, 2 * RGC_HUGE_PAGE);
	madvise(arena + RGC_HUGE_PAGE, RGC_HUGE_PAGE, RGC_MADV_COLLAPSE);
	assert_int_equal(is_watched(arena + RGC_HUGE_PAGE),
			 is_watched(arena + RGC_HUGE_PAGE + BLOCK));
}

/* Mappings that bypass libc are not joined to their watched neighbours, and so spend it. */
static void a_buffer_in_a_gap_is_kept_once_the_share_of_vmas_is_spent(void)
{
	struct device device = { 0 };
	struct regcache *cache;
	char *area;

	if (PAGE > 4 * KIB || sanitized || !linux_is_at_least(6, 11))
		skip_because("it needs small pages, no sanitizer and PROCMAP_QUERY to be quick");
	begin_with_gaps();
	cache = open_cache(device_backend(&device), NULL);
	area = rgc_quiet_address();
	for (size_t i = 0; !stats_of(cache).unwatched_refused; i++) {
		if (i == 60000)
			skip_because("vm.max_map_count has been raised");
		assert_int_equal(
			rgc_map_at(RGC_VIA_ASM, area + i * PAGE, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
		area[i * PAGE] = 1;
		cycle(cache, area + i * PAGE, PAGE, 0);
	}
	assert_still_watched(pins, block(1), BLOCK);
}

static void gaps_make_a_bounded_number_of_vmas(void)
{
	enum {
		REGIONS = 2600
	};
	struct device device = { 0 };
	struct regcache *cache =
		open_cache(device_backend(&device), CONFIG(.max_regions = REGIONS));
	size_t vmas;

	if (sanitized)
		skip_because("it takes too long");
	arena = map_fenced(3 * PAGE * REGIONS);
	for (size_t i = 0; i < REGIONS; i++)
		cycle(cache, arena + 3 * i * PAGE, PAGE, 0);
	vmas = count_vmas();
	for (int lap = 0; lap < 24; lap++)
		for (size_t i = 0; i < REGIONS; i++)
			purge(arena + (3 * i + 1) * PAGE, PAGE, 1);
	assert_in_range(count_vmas() - vmas, 16, 4096 + 16);
	assert_int_equal(stats_of(cache).invalidations, 0);
}

static atomic_bool over;

static void *open_gaps_and_fork(void *unused)
{
	while (!over) {
		purge(block(1), BLOCK, 16);
		fork_and_join();
	}
	return unused;
}

/* The hook unregisters a huge page that is not full, or the kernel would refuse it. */
static void a_fork_registers_nothing_that_is_being_collapsed(void)
{
	char *buf = map_quiet(2 * RGC_HUGE_PAGE), *huge = buf + RGC_HUGE_PAGE;
	pthread_t thread;

	*huge = 1;
	if (sanitized || madvise(huge, RGC_HUGE_PAGE, RGC_MADV_COLLAPSE))
		skip_because("it needs MADV_COLLAPSE, and a fork beside a thread");
	begin();
	thread = start_thread(open_gaps_and_fork, NULL);
	for (unsigned long round = 0; keep_going(round, 10); round++) {
		assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buf, 2 * RGC_HUGE_PAGE, MAP_FIXED), 0);
		*huge = 1;
		is_kept(pins, buf, PAGE);
		assert_int_not_equal(
			rgc_advise(RGC_VIA_LIBC, huge, RGC_HUGE_PAGE, RGC_MADV_COLLAPSE), -EBUSY);
	}
	over = true;
	pthread_join(thread, NULL);
}

static void *purge_odd_blocks(void *unused)
{
	for (uint64_t random = 1; !over;)
		purge(block(next_random(&random) % BLOCKS | 1), BLOCK, 8);
	return unused;
}

/* Each change is one that only a watch can see, and leaves room for the next gap. */
static void gets_beside_a_thread_that_opens_gaps_are_never_stale(void)
{
	uint64_t random = 2;
	pthread_t thread;

	begin();
	thread = start_thread(purge_odd_blocks, NULL);
	for (unsigned long round = 0; keep_going(round, 100); round++) {
		char *buf = block(next_random(&random) % (BLOCKS / 2) * 2);

		assert_true(transfer(pins, buf, BLOCK));
		replace_stealthily(pins.cache, buf, BLOCK);
		assert_true(transfer(pins, buf, BLOCK));
		purge(buf, BLOCK, 1);
	}
	over = true;
	pthread_join(thread, NULL);
	await_kept(pins, block(0), BLOCK);
}

int main(int argc, char **argv)
{
	enum {
		UNDER_BOTH = UNDER_AUTO | UNDER_STRICT
	};
	static const struct scenario scenarios[] = {
		SCENARIO(a_gap_ends_at_the_regions_which_stay_hits_and_watched, UNDER_BOTH),
		SCENARIO(a_few_discards_split_nothing, UNDER_AUTO),
		SCENARIO(a_buffer_in_a_gap_is_kept_and_watched, UNDER_BOTH),
		SCENARIO(a_gap_spares_the_regions_of_every_cache_and_kind, UNDER_AUTO),
		SCENARIO(a_gap_spares_a_miss_that_is_under_way, UNDER_AUTO),
		SCENARIO(a_watch_that_the_host_asked_for_stays, UNDER_AUTO),
		SCENARIO(mremap_takes_a_mapping_with_gaps_as_one, UNDER_AUTO),
		SCENARIO(a_mapping_that_was_split_before_its_first_write_is_one_too, UNDER_AUTO),
		SCENARIO(a_mapping_is_one_in_a_child_and_after_the_close, UNDER_AUTO),
		SCENARIO(mremap_joins_the_parts_with_no_descriptor_to_spare, UNDER_AUTO),
		SCENARIO(no_gap_opens_while_a_part_of_the_mapping_moves, UNDER_AUTO),
		SCENARIO(no_gap_opens_while_another_is_being_closed, UNDER_AUTO),
		SCENARIO(a_fork_registers_nothing_that_is_being_moved, UNDER_AUTO),
		SCENARIO(a_purge_of_untouched_memory_faults_in_no_huge_page, UNDER_AUTO),
		SCENARIO(a_collapse_first_joins_the_parts, UNDER_AUTO),
		SCENARIO(a_buffer_in_a_gap_is_kept_once_the_share_of_vmas_is_spent, UNDER_AUTO),
		SCENARIO(gaps_make_a_bounded_number_of_vmas, UNDER_AUTO),
		SCENARIO(a_fork_registers_nothing_that_is_being_collapsed, UNDER_AUTO),
		SCENARIO(gets_beside_a_thread_that_opens_gaps_are_never_stale, UNDER_BOTH),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
