/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * REGCACHE_VERBS_ON_DEMAND on a real device, with every byte checked. The bytes must be right
 * whether or not the device has on-demand paging; if it has, one registration must serve
 * throughout.
 */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <regcache/monitor.h>
#include <regcache/verbs.h>

#include "wire.h"

#define LEN (32 * KIB)
#define RW (PROT_READ | PROT_WRITE)

static struct wire wire;
static char *buffer;
static bool on_demand;

static int setup(void **state)
{
	(void)state;
	wire_connect(&wire);
	wire_open_cache(&wire, REGCACHE_VERBS_ON_DEMAND, NULL);
	on_demand = wire.verbs.flags & REGCACHE_BACKEND_ON_DEMAND;
	buffer = map_fenced(LEN);
	return 0;
}

static int teardown(void **state)
{
	(void)state;
	wire_close(&wire);
	unmap_fenced(buffer, LEN);
	return 0;
}

static void require_paging(void)
{
	if (!on_demand)
		skip_because("the device has no on-demand paging");
}

static void map_buffer(int flags, int fd)
{
	assert_ptr_equal(mmap(buffer, LEN, RW, flags | MAP_FIXED_NOREPLACE, fd, 0), buffer);
}

static void replace_pages(void)
{
	assert_int_equal(munmap(buffer, LEN), 0);
	map_buffer(MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void assert_right_after_a_change(unsigned long pinned_regs)
{
	assert_true(wire_round_trip(&wire, buffer, LEN));
	assert_int_equal(wire.regs, on_demand ? 1 : pinned_regs);
}

static void cache_watches_unless_the_device_pages(void **state)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };
	const uint32_t all = 2 * IBV_ODP_SUPPORT_SRQ_RECV - 1;
	struct ibv_device_attr_ex device = { 0 };

	(void)state;
	assert_int_equal(ibv_query_device_ex(wire.near.context, NULL, &device), 0);
	print_message("the device's paging: %#llx, and %#x for RC\n",
		      (unsigned long long)device.odp_caps.general_caps,
		      device.odp_caps.per_transport_caps.rc_odp_caps);
	assert_int_equal(regcache_monitor_query(regcache_monitor_of(wire.cache), &info), 0);
	assert_string_equal(info.name, on_demand ? "on-demand" : "auto");
	if (!(device.odp_caps.general_caps & IBV_ODP_SUPPORT))
		assert_false(on_demand);
	else if ((device.odp_caps.per_transport_caps.rc_odp_caps & all) == all)
		assert_true(on_demand);
}

static void transfers_are_right_across_munmap_and_dontneed(void **state)
{
	(void)state;
	assert_true(wire_round_trip(&wire, buffer, LEN));
	replace_pages();
	assert_right_after_a_change(2);
	assert_int_equal(madvise(buffer, LEN, MADV_DONTNEED), 0);
	assert_right_after_a_change(3);
}

/* No monitor sees this, so pins of such a mapping are not kept. */
static void transfers_are_right_across_the_truncation_of_a_shared_file(void **state)
{
	int fd = memfd_create("pool", 0);

	(void)state;
	assert_int_equal(ftruncate(fd, LEN), 0);
	assert_int_equal(munmap(buffer, LEN), 0);
	map_buffer(MAP_SHARED, fd);
	assert_true(wire_round_trip(&wire, buffer, LEN));
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(ftruncate(fd, LEN), 0);
	assert_right_after_a_change(4);
	assert_int_equal(close(fd), 0);
}

static void parent_keeps_its_own_pages_across_a_fork(void **state)
{
	int ends[2], status;
	pid_t child;
	char first;

	(void)state;
	assert_true(wire_round_trip(&wire, buffer, LEN));
	first = buffer[0];
	assert_int_equal(pipe(ends), 0);
	child = fork();
	if (!child) {
		close(ends[1]);
		_exit(read(ends[0], &status, 1) != 0 || buffer[0] != first);
	}
	assert_true(wire_receives(&wire, buffer, LEN, READ_WRITE));
	assert_true(wire_round_trip(&wire, buffer, LEN));
	close(ends[0]);
	close(ends[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void atomics_follow_the_pages_too(void **state)
{
	(void)state;
	if (!(wire.verbs.access & REGCACHE_REMOTE_ATOMIC))
		skip_because("the device has no atomics");
	for (uint64_t i = 1; i <= 2; i++) {
		uint64_t rkey = cycle(wire.cache, buffer, LEN, REGCACHE_REMOTE_ATOMIC);

		assert_int_equal(
			wire_far_access(&wire, IBV_WR_ATOMIC_FETCH_AND_ADD, buffer, 8, rkey), 0);
		/* In either byte order. */
		assert_int_equal(buffer[0] + buffer[7], 1);
		assert_int_equal(wire.regs, on_demand ? 1 : i);
		replace_pages();
	}
}

static void unmapped_memory_fails_at_the_access_and_not_at_the_get(void **state)
{
	uint64_t rkey;

	(void)state;
	require_paging();
	/* What the first miss maps for itself must not fill the hole. */
	cycle(wire.cache, &wire, 1, 0);
	wire.regs = 0;
	assert_int_equal(munmap(buffer, LEN), 0);
	rkey = cycle(wire.cache, buffer, LEN, READ_WRITE);
	assert_int_not_equal(wire_far_access(&wire, IBV_WR_RDMA_WRITE, buffer, 8, rkey), 0);
	wire_reconnect(&wire);
	map_buffer(MAP_PRIVATE | MAP_ANONYMOUS, -1);
	assert_right_after_a_change(0);
}

static int read_with_an_old_key(void)
{
	uint64_t rkey = cycle(wire.cache, buffer, LEN, READ_WRITE);

	replace_pages();
	wire_fill(&wire, buffer, LEN);
	regcache_flush(wire.cache, REGCACHE_FLUSH_DEAD);
	return wire_far_access(&wire, IBV_WR_RDMA_READ, buffer, LEN, rkey);
}

static void kept_key_reaches_the_next_mapping_unless_a_monitor_is_given(void **state)
{
	struct regcache_config config = { .size = sizeof(config) };

	(void)state;
	require_paging();
	assert_int_equal(read_with_an_old_key(), IBV_WC_SUCCESS);
	assert_memory_equal(wire.far_bytes, buffer, LEN);

	assert_int_equal(regcache_monitor_open("auto", &config.monitor), 0);
	wire_open_cache(&wire, REGCACHE_VERBS_ON_DEMAND, &config);
	assert_int_equal(read_with_an_old_key(), IBV_WC_REM_ACCESS_ERR);
	wire_open_cache(&wire, 0, NULL);
	assert_int_equal(regcache_monitor_close(config.monitor), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(cache_watches_unless_the_device_pages),
		TEST(transfers_are_right_across_munmap_and_dontneed),
		TEST(transfers_are_right_across_the_truncation_of_a_shared_file),
		TEST(parent_keeps_its_own_pages_across_a_fork),
		TEST(atomics_follow_the_pages_too),
		TEST(unmapped_memory_fails_at_the_access_and_not_at_the_get),
		TEST(kept_key_reaches_the_next_mapping_unless_a_monitor_is_given),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
