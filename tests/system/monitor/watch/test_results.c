/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's memory calls give what they give with no cache, in a mapping that is watched. */
#include <sys/resource.h>

#include "faults.h"

#define STEP (64 * KIB)
#define STEPS 64
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static struct device device;
static struct regcache *cache;

static void use(char *addr)
{
	if (!cache)
		cache = open_cache(device_backend(&device), NULL);
	*addr = 1;
	cycle(cache, addr, 1, 0);
}

static char *reserve(size_t len)
{
	char *addr = rgc_quiet_address();

	assert_ptr_equal(mmap(addr, len, PROT_NONE, PRIVATE, -1, 0), addr);
	return addr;
}

/* The kernel grows only a range that lies in one VMA. */
static void assert_can_grow(char *addr, size_t len)
{
	assert_ptr_not_equal(mremap(addr, len, 2 * len, MREMAP_MAYMOVE), MAP_FAILED);
}

static void commit_in_steps(bool downwards, bool by_mmap, bool from_the_start)
{
	char *range = reserve(STEPS * STEP);

	for (size_t i = 0; i < STEPS; i++) {
		char *step = range + (downwards ? STEPS - 1 - i : i) * STEP;

		if (by_mmap)
			assert_int_equal(rgc_map_at(RGC_VIA_LIBC, step, STEP, MAP_FIXED), 0);
		else if (from_the_start)
			assert_int_equal(mprotect(range, (i + 1) * STEP, READ_WRITE), 0);
		else
			assert_int_equal(mprotect(step, STEP, READ_WRITE), 0);
		*step = 1;
		if (i % 5 == 0) {
			use(step);
			assert_true(is_cached(cache, step, 1));
		}
	}
	assert_can_grow(range, STEPS * STEP);
}

static void a_reserve_that_is_committed_upwards_stays_one_mapping(void)
{
	commit_in_steps(false, false, false);
	commit_in_steps(false, false, true);
}

static void so_does_one_that_is_committed_downwards_or_by_mmap(void)
{
	commit_in_steps(true, false, false);
	commit_in_steps(false, true, false);
	commit_in_steps(true, true, false);
}

static void a_mapping_that_was_split_when_it_was_watched_grows_as_one(void)
{
	for (int how = 0; how < 3; how++) {
		char *range = memset(map_quiet(2 * STEP), 1, 2 * STEP);

		if (how == 0)
			assert_int_equal(mprotect(range + STEP, STEP, PROT_READ), 0);
		else if (how == 1)
			assert_int_equal(madvise(range + STEP, STEP, MADV_DONTFORK), 0);
		use(range);
		if (how == 2)
			assert_ptr_equal(mremap(range, STEP, STEP + PAGE, 0), MAP_FAILED);
		assert_int_equal(mprotect(range + STEP, STEP, READ_WRITE), 0);
		assert_int_equal(madvise(range + STEP, STEP, MADV_DOFORK), 0);
		assert_can_grow(range, 2 * STEP);
	}
}

static void *allocate_and_use(void *unused)
{
	size_t vmas;

	use(malloc(1));
	vmas = count_vmas();
	for (int i = 0; i < 3000; i++) {
		char *block = memset(malloc(2 * PAGE), 1, 2 * PAGE);

		use(block);
		assert_true(is_cached(cache, block, 1));
	}
	assert_in_range(count_vmas(), 0, vmas + 20);
	return unused;
}

static void a_threads_arena_stays_a_few_vmas(void)
{
	if (sanitized)
		skip_because("the sanitizer has its own allocator");
	pthread_join(start_thread(allocate_and_use, NULL), NULL);
}

static void an_arena_that_grows_by_mmap_stays_a_few_vmas(void)
{
	size_t vmas;

	if (sanitized)
		skip_because("the sanitizer maps memory of its own in between");
	use(map_quiet(PAGE));
	vmas = count_vmas();
	for (int i = 0; i < 2000; i++) {
		char *chunk = mmap(NULL, STEP, READ_WRITE, PRIVATE, -1, 0);

		*chunk = 1;
		if (i % 3 == 0) {
			use(chunk);
			assert_true(is_cached(cache, chunk, 1));
		}
	}
	assert_in_range(count_vmas(), 0, vmas + 60);
}

static int collapse_half_a_huge_page(bool watched)
{
	char *range = map_quiet(4 * RGC_HUGE_PAGE), *huge = range + RGC_HUGE_PAGE;

	assert_int_equal(madvise(range, 4 * RGC_HUGE_PAGE, MADV_NOHUGEPAGE), 0);
	memset(huge, 1, RGC_HUGE_PAGE / 2);
	assert_int_equal(madvise(range, 4 * RGC_HUGE_PAGE, MADV_HUGEPAGE), 0);
	if (watched)
		use(range);
	return madvise(huge, RGC_HUGE_PAGE, RGC_MADV_COLLAPSE) ? -errno : 0;
}

static void a_half_filled_huge_page_can_be_collapsed(void)
{
	size_t vmas;

	if (PAGE > 4 * KIB || collapse_half_a_huge_page(false))
		skip_because("this kernel does not collapse it with no cache either");
	use(map_quiet(PAGE));
	vmas = count_vmas();
	assert_int_equal(collapse_half_a_huge_page(true), 0);
	assert_int_equal(stats_of(cache).invalidations, 0);
	assert_true(sanitized || count_vmas() == vmas + 1);
}

#define HERD 64
#define CALLS 20

static pthread_barrier_t barrier;
static atomic_long sleeps;

static void *purge(void *page)
{
	struct rusage before, after;

	pthread_barrier_wait(&barrier);
	getrusage(RUSAGE_THREAD, &before);
	for (int i = 0; i < CALLS; i++)
		assert_int_equal(madvise(page, PAGE, MADV_DONTNEED), 0);
	getrusage(RUSAGE_THREAD, &after);
	sleeps += after.ru_nvcsw - before.ru_nvcsw;
	return NULL;
}

/* A call sleeps for its turn, and is woken for its own event and for those of the other turns. */
static void many_threads_in_madvise_do_not_wake_each_other(void)
{
	char *pool = map_quiet(HERD * PAGE);
	pthread_t threads[HERD];

	use(pool);
	pthread_barrier_init(&barrier, NULL, HERD);
	for (size_t i = 0; i < HERD; i++)
		threads[i] = start_thread(purge, pool + i * PAGE);
	for (size_t i = 0; i < HERD; i++)
		pthread_join(threads[i], NULL);
	print_message("%.1f sleeps for each call\n", (double)sleeps / HERD / CALLS);
	assert_true(sanitized || sleeps <= 8 * HERD * CALLS);
}

int main(int argc, char **argv)
{
	enum {
		UNDER_CALLS = UNDER_ALL & ~UNDER_UFFD
	};
	static const struct scenario scenarios[] = {
		SCENARIO(a_reserve_that_is_committed_upwards_stays_one_mapping, UNDER_ALL),
		SCENARIO(so_does_one_that_is_committed_downwards_or_by_mmap, UNDER_CALLS),
		SCENARIO(a_mapping_that_was_split_when_it_was_watched_grows_as_one, UNDER_CALLS),
		SCENARIO(a_threads_arena_stays_a_few_vmas, UNDER_ALL),
		SCENARIO(an_arena_that_grows_by_mmap_stays_a_few_vmas, UNDER_CALLS),
		SCENARIO(a_half_filled_huge_page_can_be_collapsed, UNDER_CALLS),
		SCENARIO(many_threads_in_madvise_do_not_wake_each_other, UNDER_AUTO | UNDER_STRICT),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
