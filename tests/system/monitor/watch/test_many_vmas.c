/* SPDX-License-Identifier: BSD-2-Clause */
/* With many VMAs and no PROCMAP_QUERY, a miss does not read the whole list of them. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "faults.h"
#include "sandbox.h"

#define CROWD 2000
#define LEN (4 * PAGE)
#define LIST_BYTES ((long)CROWD * 2 * 40) /* at least */

static struct pinned pins;
static char *crowd;

static char *member(size_t number)
{
	return crowd + number * (LEN + PAGE);
}

static void begin(void)
{
	deny_procmap_query();
	crowd = map_fenced(CROWD * (LEN + PAGE));
	for (size_t i = 0; i < CROWD; i++)
		assert_int_equal(mprotect(member(i) + LEN, PAGE, PROT_NONE), 0);
	pins = open_pinned(NULL);
	assert_true(is_kept(pins, member(CROWD - 1), LEN));
}

static long bytes_read(void)
{
	char text[64] = "";
	int fd = open("/proc/thread-self/io", O_RDONLY);

	if (fd < 0)
		skip_because("the kernel does not count what a thread reads");
	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strtol(text + strlen("rchar:"), NULL, 10);
}

/* A get and a put that read less than half of the list. Returns true if the range is kept. */
static bool miss_briefly(struct regcache *cache, void *buf, size_t len)
{
	long before = bytes_read();

	cycle(cache, buf, len, REGCACHE_LOCAL_WRITE);
	assert_in_range(bytes_read() - before, 0, LIST_BYTES / 2);
	return is_cached(cache, buf, len);
}

/* In place of the last members, so that the list has all the others first. */
static char *map_late(enum rgc_route route, size_t pages, int flags, int fd)
{
	char *buf = member(CROWD - 500);

	assert_int_equal(rgc_call(route, SYS_mmap, (long)buf, (long)(pages * PAGE),
				  PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0),
			 (long)buf);
	return buf;
}

/* Enough of them that the VMAs are counted, and that the backend is checked for splitting them. */
static void no_miss_in_an_old_mapping_reads_the_list(void)
{
	struct device device = { 0 };
	struct regcache *cache;

	begin();
	cache = open_cache(device_backend(&device), NULL);
	for (size_t i = CROWD - 600; i < CROWD - 1; i++)
		assert_true(miss_briefly(cache, member(i), PAGE));
	assert_still_watched(pins, member(CROWD - 7), LEN);
}

static void no_miss_in_a_new_mapping_reads_the_list(void)
{
	char *buf;

	begin();
	buf = map_late(RGC_VIA_LIBC, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	assert_true(miss_briefly(pins.cache, buf, PAGE));
	assert_still_watched(pins, buf, PAGE);
}

static void no_miss_on_the_stack_or_in_locked_memory_reads_the_list(void)
{
	char on_stack[16] = "";

	begin();
	assert_int_equal(syscall(SYS_mlock, member(CROWD - 7), LEN), 0);
	assert_true(miss_briefly(pins.cache, member(CROWD - 7), PAGE));
	assert_true(miss_briefly(pins.cache, on_stack, sizeof(on_stack)));
}

/* Watching less than the VMA would split it, and watching more would take in its neighbours. */
static void a_mapping_is_measured_to_the_page(void)
{
	static const size_t sizes[] = { 1, 2, 3, 7, 8, 9, 64, 1001 };

	begin();
	for (size_t i = 0; i < COUNT(sizes); i++)
		for (size_t half = 0; half <= 2; half++) {
			char *buf = map_fenced(sizes[i] * PAGE);
			size_t vmas = count_vmas(), watched = count_vmas_with("uw");

			assert_true(is_kept(pins, buf + (sizes[i] - 1) * half / 2 * PAGE, PAGE));
			assert_int_equal(count_vmas(), vmas);
			assert_int_equal(count_vmas_with("uw"), watched + 1);
		}
}

static void measuring_leaves_a_mapping_as_it_was(void)
{
	char *buf;

	begin();
	buf = map_quiet(LEN);
	assert_true(is_kept(pins, buf, LEN));
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf + LEN, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
}

/* The kernel rounds the lengths of an mremap() there, and one that came out shorter would unmap. */
static void hugetlb_pages_are_not_measured_and_stay_as_they_were(void)
{
	struct device device = { 0 };
	const struct regcache_region *region;
	char *buf;

	begin();
	buf = mmap(NULL, 2 * RGC_HUGE_PAGE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | RGC_MAP_HUGE_PAGE, -1, 0);
	if (buf == MAP_FAILED)
		skip_because("no hugetlb pages are reserved");
	buf[0] = buf[RGC_HUGE_PAGE] = 1;
	region = must_get(open_cache(device_backend(&device), NULL), buf, PAGE, 0);
	assert_int_equal(region->len, RGC_HUGE_PAGE);
	assert_int_equal(buf[0] + buf[RGC_HUGE_PAGE], 2);
}

static void the_heap_is_known_for_what_it_is(void)
{
	size_t vmas;

	begin();
	if (sanitized || sbrk((intptr_t)LEN) == (void *)-1)
		skip_because("this libc does not give out the heap");
	assert_true(is_kept(pins, (char *)((uintptr_t)sbrk(0) & ~(PAGE - 1)) - 2 * PAGE, PAGE));
	vmas = count_vmas();
	for (int i = 0; i < 8; i++) {
		char *more = (char *)((uintptr_t)sbrk((intptr_t)LEN) & ~(PAGE - 1)) + PAGE;

		assert_true(is_kept(pins, more, PAGE));
	}
	assert_int_equal(count_vmas(), vmas);
}

static int file_of(int fd)
{
	assert_int_equal(ftruncate(fd, (off_t)(3 * LEN)), 0);
	return fd;
}

/* Each takes the place of a mapping that a hook has seen made. */
static void no_file_passes_for_anonymous_memory(void)
{
	const int files[][2] = {
		{ MAP_SHARED, file_of(memfd_create("shared", 0)) },
		{ MAP_SHARED | MAP_ANONYMOUS, -1 },
		{ MAP_PRIVATE, file_of(fileno(tmpfile())) },
	};

	begin();
	for (size_t i = 0; i < COUNT(files); i++) {
		char *buf = map_late(RGC_VIA_LIBC, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1);

		map_late(RGC_VIA_ASM, 3, files[i][0], files[i][1]);
		assert_false(miss_briefly(pins.cache, buf, PAGE));
	}
	assert_int_equal(stats_of(pins.cache).unwatched_shared, COUNT(files));
}

static atomic_bool over;

static void *split_and_join(void *page)
{
	while (!over) {
		syscall(SYS_mlock, page, PAGE);
		syscall(SYS_munlock, page, PAGE);
	}
	return NULL;
}

static void shared_memory_that_is_split_and_joined_meanwhile_is_not_kept(void)
{
	struct device device = { 0 };
	int fd = file_of(memfd_create("shared", 0));
	struct regcache *cache;
	pthread_t thread;
	char *buf;

	begin();
	cache = open_cache(device_backend(&device), NULL);
	buf = map_late(RGC_VIA_LIBC, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	thread = start_thread(split_and_join, buf + 2 * PAGE);
	for (unsigned long round = 0; keep_going(round, 20); round++) {
		map_late(RGC_VIA_LIBC, 3, MAP_SHARED, fd);
		cycle(cache, buf, PAGE, REGCACHE_LOCAL_WRITE);
		assert_false(is_cached(cache, buf, PAGE));
	}
	over = true;
	pthread_join(thread, NULL);
}

static void the_list_is_read_under_a_limit_on_data(void)
{
	long before;

	if (sanitized)
		skip_because("a sanitizer's shadow exceeds any limit");
	begin();
	assert_int_equal(setrlimit(RLIMIT_DATA, &(struct rlimit){ 64 * GIB, 64 * GIB }), 0);
	before = bytes_read();
	assert_still_watched(pins, member(CROWD - 7), LEN);
	assert_true(bytes_read() - before > LIST_BYTES);
}

static void a_miss_reads_nothing_of_the_next_mapping(void)
{
	char *buf = map_fenced(2 * MIB);
	unsigned char resident;

	begin();
	assert_int_equal(mprotect(buf + MIB, MIB, PROT_READ), 0);
	assert_true(is_kept(pins, buf, PAGE));
	assert_int_equal(mincore(buf + MIB, PAGE, &resident), 0);
	assert_false(resident & 1);
}

static void a_list_that_the_host_has_opened_under_our_number_stays_open(void)
{
	struct device device = { 0 };
	struct regcache *cache;
	size_t descriptors, i = 0;
	int ours;

	begin();
	cache = open_cache(device_backend(&device), NULL);
	ours = dup(STDERR_FILENO);
	close(ours);
	for (descriptors = count_descriptors(); count_descriptors() == descriptors; i++) {
		assert_in_range(i, 0, CROWD / 2);
		cycle(cache, member(i), PAGE, 0);
	}
	assert_int_equal(close(ours), 0);
	assert_int_equal(open("/proc/self/maps", O_RDONLY), ours);
	while (i++ < CROWD / 4)
		cycle(cache, member(i), PAGE, 0);
	assert_int_equal(count_descriptors(), descriptors + 1);
	assert_int_equal(close(ours), 0);
}

int main(int argc, char **argv)
{
	enum {
		UNDER_MOST = UNDER_AUTO | UNDER_UFFD | UNDER_HOOKS
	};
	static const struct scenario scenarios[] = {
		SCENARIO(no_miss_in_an_old_mapping_reads_the_list, UNDER_AUTO | UNDER_UFFD),
		SCENARIO(no_miss_in_a_new_mapping_reads_the_list, UNDER_MOST),
		SCENARIO(no_miss_on_the_stack_or_in_locked_memory_reads_the_list, UNDER_STRICT),
		SCENARIO(a_mapping_is_measured_to_the_page, UNDER_STRICT),
		SCENARIO(measuring_leaves_a_mapping_as_it_was, UNDER_AUTO),
		SCENARIO(hugetlb_pages_are_not_measured_and_stay_as_they_were, UNDER_AUTO),
		SCENARIO(the_heap_is_known_for_what_it_is, UNDER_STRICT),
		SCENARIO(no_file_passes_for_anonymous_memory, UNDER_AUTO | UNDER_HOOKS),
		SCENARIO(shared_memory_that_is_split_and_joined_meanwhile_is_not_kept,
			 UNDER_AUTO | UNDER_HOOKS),
		SCENARIO(a_miss_reads_nothing_of_the_next_mapping, UNDER_UFFD),
		SCENARIO(a_list_that_the_host_has_opened_under_our_number_stays_open, UNDER_AUTO),
		SCENARIO(the_list_is_read_under_a_limit_on_data, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
