/* SPDX-License-Identifier: BSD-2-Clause */
/* A watch outlives whatever happens to its neighbours, its mapping and its other users. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "faults.h"
#include "sandbox.h"

#define USER_MODE_ONLY 1

enum departure {
	RETIRED,
	INVALIDATED,
	EVICTED,
	UNMAPPED,
	DISCARDED,
	DEPARTURES
};

static void send_away(struct pinned pins, char *buf, size_t len, enum departure how)
{
	switch (how) {
	case RETIRED:
		assert_int_equal(regcache_retire(pins.cache, must_get(pins.cache, buf, len, 0)), 0);
		break;
	case INVALIDATED:
		regcache_invalidate(pins.cache, 0, (uintptr_t)buf, PAGE);
		break;
	case EVICTED:
		assert_true(regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE) > 0);
		break;
	case UNMAPPED:
		assert_int_equal(munmap(buf, PAGE), 0);
		break;
	default:
		assert_int_equal(madvise(buf, PAGE, MADV_DONTNEED), 0);
	}
	regcache_flush(pins.cache, REGCACHE_FLUSH_DEAD);
}

/* The second region overlaps the first, touches it, or lies apart in the same mapping. */
static void a_region_is_watched_after_its_neighbour_goes(void)
{
	struct pinned pins = open_pinned(NULL);

	for (size_t start = 1; start <= 3; start++) {
		for (enum departure how = 0; how < DEPARTURES; how++) {
			char *first = map_quiet(8 * PAGE), *second = first + start * PAGE;
			const struct regcache_region *held;

			assert_true(is_kept(pins, first, 2 * PAGE));
			held = must_get(pins.cache, second, 2 * PAGE, REGCACHE_LOCAL_WRITE);
			send_away(pins, first, 2 * PAGE, how);
			regcache_put(pins.cache, held);
			if (how != DISCARDED || !under(UNDER_UFFD))
				assert_true(is_cached(pins.cache, second, 2 * PAGE));
			replace_stealthily(pins.cache, second, 2 * PAGE);
			assert_true(transfer(pins, second, 2 * PAGE));
			assert_int_equal(munmap(first, 8 * PAGE), 0);
		}
	}
}

static void a_region_is_watched_after_another_cache_closes(void)
{
	struct pinned one = open_pinned(NULL), other = open_pinned(NULL);
	char *buf = map_quiet(PAGE);

	assert_true(is_kept(one, buf, PAGE));
	assert_still_watched(other, buf, PAGE);
	assert_true(is_kept(one, buf, PAGE));
	assert_true(is_kept(other, buf, PAGE));
	close_pinned(one);
	assert_still_watched(other, buf, PAGE);
}

static void a_region_is_watched_after_a_different_monitor_closes(void)
{
	static const char *const names[] = { "auto", "strict", "uffd", "hooks", "reloc" };
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(PAGE);

	for (size_t i = 0; i < COUNT(names); i++) {
		struct regcache_monitor *monitor;
		struct pinned other;

		if (regcache_monitor_open(names[i], &monitor) == -ENOTSUP)
			continue;
		other = open_pinned(CONFIG(.monitor = monitor));
		assert_true(transfer(other, buf, PAGE));
		assert_true(is_kept(pins, buf, PAGE));
		close_pinned(other);
		assert_int_equal(regcache_monitor_close(monitor), 0);
		assert_still_watched(pins, buf, PAGE);
	}
}

static void a_mapping_replaced_while_no_cache_was_open_is_watched_afresh(void)
{
	char *buf = map_quiet(PAGE);

	for (int i = 0; i < 3; i++) {
		struct pinned pins = open_pinned(NULL);

		assert_still_watched(pins, buf, PAGE);
		close_pinned(pins);
		assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, PAGE, MAP_FIXED), 0);
	}
}

static void a_mapping_is_watched_after_it_splits_grows_or_moves(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(4 * PAGE), *moved = buf + 64 * PAGE;

	assert_true(is_kept(pins, buf, PAGE));
	assert_ptr_equal(mremap(buf, 4 * PAGE, 16 * PAGE, 0), buf);
	assert_true(is_kept(pins, buf + 15 * PAGE, PAGE));
	assert_ptr_equal(mremap(buf, 16 * PAGE, 16 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved),
			 moved);
	assert_int_equal(mprotect(moved + PAGE, PAGE, PROT_READ), 0);
	assert_still_watched(pins, moved, PAGE);
	assert_still_watched(pins, moved + 15 * PAGE, PAGE);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
	assert_still_watched(pins, buf, PAGE);
}

static void a_region_over_several_mappings_is_watched_in_each(void)
{
	struct pinned pins = open_pinned(NULL);

	for (size_t changed = 0; changed < 3; changed++) {
		char *buf = map_quiet(3 * PAGE);

		assert_int_equal(madvise(buf + PAGE, PAGE, MADV_DONTDUMP), 0);
		assert_true(is_kept(pins, buf, 3 * PAGE));
		replace_stealthily(pins.cache, buf + changed * PAGE, PAGE);
		assert_true(transfer(pins, buf, 3 * PAGE));
		assert_int_equal(munmap(buf, 3 * PAGE), 0);
	}
}

/* What was learnt of the private mapping must not be applied to the file that took its place. */
static void a_file_mapped_over_kept_memory_is_not_kept(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);
	int fd = memfd_create("file", 0);
	char *buf = map_quiet(4 * PAGE);

	assert_int_equal(ftruncate(fd, (off_t)PAGE), 0);
	cycle(cache, buf, PAGE, 0);
	assert_true(is_cached(cache, buf, PAGE));
	assert_ptr_equal(
		mmap(buf + PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
		buf + PAGE);
	cycle(cache, buf + PAGE, PAGE, 0);
	cycle(cache, buf, 3 * PAGE, 0);
	assert_false(is_cached(cache, buf + PAGE, PAGE));
	assert_int_equal(stats_of(cache).unwatched_shared, 2);
}

static void no_change_is_lost_in_a_flood_between_calls(void)
{
	enum {
		BUFFERS = 64,
		FLOOD = 5000
	};
	struct pinned pins = open_pinned(NULL);
	char *bufs = map_quiet((BUFFERS + 2 * FLOOD) * PAGE), *noise = bufs + BUFFERS * PAGE;

	for (size_t i = 0; i < BUFFERS; i++)
		assert_true(is_kept(pins, bufs + i * PAGE, PAGE));
	for (size_t i = 0; i < FLOOD; i++) {
		assert_int_equal(madvise(noise + 2 * i * PAGE, PAGE, MADV_DONTNEED), 0);
		if (i % (FLOOD / BUFFERS) == 0 && i / (FLOOD / BUFFERS) < BUFFERS)
			replace_stealthily(pins.cache, bufs + i / (FLOOD / BUFFERS) * PAGE, PAGE);
	}
	for (size_t i = 0; i < BUFFERS; i++)
		assert_true(transfer(pins, bufs + i * PAGE, PAGE));
}

static int own_range(void *buf, size_t len)
{
	struct uffdio_register range = { .range = { (uintptr_t)buf, len },
					 .mode = UFFDIO_REGISTER_MODE_WP };
	int fd = (int)syscall(SYS_userfaultfd, O_NONBLOCK | USER_MODE_ONLY);

	assert_int_equal(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }), 0);
	assert_int_equal(ioctl(fd, UFFDIO_REGISTER, &range), 0);
	return fd;
}

/* Write-protecting a range succeeds only while some userfaultfd has it registered. */
static bool is_registered(int fd, void *buf, size_t len)
{
	struct uffdio_writeprotect range = { .range = { (uintptr_t)buf, len } };

	return ioctl(fd, UFFDIO_WRITEPROTECT, &range) == 0;
}

static void a_range_that_another_userfaultfd_owns_is_never_stale(void)
{
	struct pinned pins = open_pinned(CONFIG(.log = record_log));
	char *buf = map_quiet(2 * PAGE), *ours = map_quiet(PAGE);

	own_range(buf, 2 * PAGE);
	assert_false(is_kept(pins, buf, PAGE));
	assert_true(stats_of(pins.cache).unwatched_refused >= 2);
	assert_int_equal(times_logged(""), 1);
	replace_stealthily(pins.cache, buf, PAGE);
	assert_still_watched(pins, buf, PAGE);
	assert_false(is_kept(pins, buf, 2 * PAGE));
	assert_still_watched(pins, ours, PAGE);
}

/* Older kernels let any userfaultfd unregister any range. */
static void another_userfaultfd_keeps_its_range(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(3 * PAGE), *theirs = buf + PAGE;
	int fd = own_range(theirs, PAGE);

	assert_true(is_kept(pins, buf, PAGE));
	assert_true(is_kept(pins, buf + 2 * PAGE, PAGE));
	assert_true(transfer(pins, buf, 3 * PAGE));
	assert_int_equal(munmap(buf, PAGE), 0);
	close_pinned(pins);
	assert_true(is_registered(fd, theirs, PAGE));
}

/* Whatever is kept from now on must be right. */
static void assert_new_mappings_are_never_stale(struct pinned pins)
{
	char *buf = map_quiet(PAGE);

	for (int i = 0; i < 3; i++) {
		is_kept(pins, buf, PAGE);
		replace_stealthily(pins.cache, buf, PAGE);
	}
	assert_true(transfer(pins, buf, PAGE));
}

static void a_filter_installed_after_the_open_leaves_nothing_stale(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(PAGE);

	assert_true(is_kept(pins, buf, PAGE));
	deny_syscall(SYS_ioctl);
	replace_stealthily(pins.cache, buf, PAGE);
	assert_true(transfer(pins, buf, PAGE));
	assert_new_mappings_are_never_stale(pins);
}

static void running_out_of_descriptors_leaves_nothing_stale(void)
{
	struct pinned pins = open_pinned(NULL);

	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }), 0);
	assert_new_mappings_are_never_stale(pins);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_region_is_watched_after_its_neighbour_goes, UNDER_ALL),
		SCENARIO(a_region_is_watched_after_another_cache_closes, UNDER_ALL),
		SCENARIO(a_region_is_watched_after_a_different_monitor_closes, UNDER_ALL),
		SCENARIO(a_mapping_replaced_while_no_cache_was_open_is_watched_afresh, UNDER_ALL),
		SCENARIO(a_mapping_is_watched_after_it_splits_grows_or_moves, UNDER_ALL),
		SCENARIO(a_region_over_several_mappings_is_watched_in_each, UNDER_ALL),
		SCENARIO(a_file_mapped_over_kept_memory_is_not_kept, UNDER_ALL),
		SCENARIO(no_change_is_lost_in_a_flood_between_calls, UNDER_ALL),
		SCENARIO(a_range_that_another_userfaultfd_owns_is_never_stale, UNDER_EVENTS),
		SCENARIO(another_userfaultfd_keeps_its_range, UNDER_EVENTS),
		SCENARIO(a_filter_installed_after_the_open_leaves_nothing_stale, UNDER_ALL),
		SCENARIO(running_out_of_descriptors_leaves_nothing_stale, UNDER_ALL),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
