/* SPDX-License-Identifier: BSD-2-Clause */
/* The io_uring backend on a real ring. What a slot has pinned is read back through it. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <liburing.h>
#include <regcache/uring.h>

#include "fixture.h"

#define SLOTS 4
#define SPARE_UID 65533

static struct io_uring ring;
static pthread_mutex_t ring_lock = PTHREAD_MUTEX_INITIALIZER;
static int file, talk[2];

static void make_ring(unsigned flags)
{
	if (io_uring_queue_init(4, &ring, flags)) {
		ring.ring_fd = -1;
		skip_because("io_uring is denied, or too old for this case");
	}
}

static void open_ring(unsigned slots, unsigned flags)
{
	make_ring(flags);
	assert_int_equal(regcache_uring_backend(&ring, slots, &backend), 0);
	open_cache();
}

static int ring_setup(void **state)
{
	ring.ring_fd = -1;
	file = memfd_create("uring", 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, talk), 0);
	return fixture_setup(state);
}

static int ring_teardown(void **state)
{
	fixture_teardown(state);
	if (ring.ring_fd >= 0)
		io_uring_queue_exit(&ring);
	close(file);
	close(talk[0]);
	if (talk[1] >= 0)
		close(talk[1]);
	return 0;
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, ring_setup, ring_teardown)

/* The byte that the slot has pinned at `addr`, or a negative errno. */
static int pinned_byte(uint64_t slot, const char *addr)
{
	struct io_uring_cqe *cqe;
	unsigned char byte;
	int result;

	pthread_mutex_lock(&ring_lock);
	/* liburing keeps a private copy of the tail, which the other process may have moved. */
	ring.sq.sqe_head = ring.sq.sqe_tail = *ring.sq.ktail;
	io_uring_prep_write_fixed(io_uring_get_sqe(&ring), file, addr, 1, 0, (int)slot);
	io_uring_submit(&ring);
	while ((result = io_uring_wait_cqe(&ring, &cqe)) == -EINTR)
		continue;
	if (!result) {
		result = cqe->res;
		io_uring_cqe_seen(&ring, cqe);
	}
	if (result == 1)
		result = pread(file, &byte, 1, 0) == 1 ? byte : -EIO;
	pthread_mutex_unlock(&ring_lock);
	return result;
}

/* True if a byte stored in the page is what I/O through the cache then sends. */
static bool sends(size_t index, char byte)
{
	const struct regcache_region *region;
	int sent;

	*page(index) = byte;
	if (regcache_get(cache, page(index), page_size(), REGCACHE_LOCAL_WRITE, &region))
		return false;
	sent = pinned_byte(region->lkey, page(index));
	regcache_put(cache, region);
	return sent == byte;
}

static void assert_every_slot_can_be_held(void)
{
	const struct regcache_region *held[SLOTS];

	for (size_t i = 0; i < SLOTS; i++)
		held[i] = get_page(100 + i, 0);
	assert_int_equal(try_get(page(200), 1, 0), -ENOSPC);
	for (size_t i = 0; i < SLOTS; i++)
		regcache_put(cache, held[i]);
}

CASE(fixed_io_hits_until_the_pages_change)
{
	open_ring(SLOTS, 0);
	assert_true(sends(0, 'a'));
	assert_true(sends(0, 'b'));
	assert_int_equal(stats_of(cache).misses, 1);
	assert_int_equal(madvise(page(0), page_size(), MADV_DONTNEED), 0);
	assert_true(sends(0, 'c'));
}

CASE(full_table_evicts_and_fails_only_when_all_is_held)
{
	open_ring(SLOTS, 0);
	assert_int_equal(backend.max_regions, SLOTS);
	for (size_t i = 0; i < 10 * SLOTS; i++)
		assert_true(sends(i, (char)i));
	assert_every_slot_can_be_held();
}

CASE(slots_beyond_the_first_64_work)
{
	const struct regcache_region *held[70];

	open_ring(COUNT(held), 0);
	for (size_t i = 0; i < COUNT(held); i++) {
		*page(i) = (char)i;
		held[i] = get_page(i, 0);
	}
	assert_int_equal(try_get(page(200), 1, 0), -ENOSPC);
	for (size_t i = 0; i < COUNT(held); i++) {
		assert_int_equal(pinned_byte(held[i]->lkey, page(i)), i);
		regcache_put(cache, held[i]);
	}
}

CASE(retired_slot_is_empty)
{
	const struct regcache_region *region;
	uint64_t slot;

	open_ring(SLOTS, 0);
	region = get_page(0, 0);
	slot = region->lkey;
	assert_int_equal(regcache_retire(cache, region), 0);
	assert_int_equal(pinned_byte(slot, page(0)), -EFAULT);
}

CASE(refused_buffer_costs_no_slot)
{
	struct regcache_request dmabuf = {
		.size = sizeof(dmabuf),
		.addr = (uintptr_t)page(1),
		.len = 1,
		.flags = REGCACHE_GET_DMABUF,
		.fd = file,
	};
	const struct regcache_region *region;

	open_ring(SLOTS, 0);
	assert_int_equal(mprotect(page(0), page_size(), PROT_READ), 0);
	assert_int_equal(try_get(page(0), 1, 0), -EFAULT);
	assert_int_equal(try_get(page(1), GIB + 1, 0), -EINVAL);
	assert_int_equal(regcache_get_ex(cache, &dmabuf, &region), -EOPNOTSUPP);
	dmabuf.flags |= REGCACHE_GET_KEEP;
	assert_int_equal(regcache_get_ex(cache, &dmabuf, &region), -EOPNOTSUPP);
	assert_every_slot_can_be_held();
}

static void *send_many_pages(void *thread)
{
	for (size_t i = 0; i < 500; i++)
		if (!sends((size_t)thread * 16 + i % 16, (char)(i % 100)))
			return "the wrong byte was sent";
	return NULL;
}

CASE(threads_never_share_a_slot)
{
	open_ring(16, 0);
	assert_true(backend.flags & REGCACHE_BACKEND_ANY_THREAD);
	run_threads(4, send_many_pages);
}

static void *register_and_retire(void *thread)
{
	const struct regcache_region *region;

	if (regcache_get(cache, page((size_t)thread), 1, 0, &region))
		return "get failed";
	return regcache_retire(cache, region) ? "retire failed" : NULL;
}

CASE(ring_whose_fd_is_registered_serves_other_threads)
{
	open_ring(SLOTS, 0);
	if (io_uring_register_ring_fd(&ring) != 1)
		skip_because("the kernel cannot register a ring's fd");
	run_threads(1, register_and_retire);
}

CASE(single_issuer_ring_is_left_to_its_thread)
{
	open_ring(SLOTS, IORING_SETUP_SINGLE_ISSUER);
	assert_false(backend.flags & REGCACHE_BACKEND_ANY_THREAD);
	assert_true(sends(0, 'a'));
}

CASE(ring_takes_one_backend_at_a_time)
{
	struct regcache_backend second = { .size = sizeof(second) };

	open_ring(SLOTS, 0);
	assert_true(sends(0, 'a'));
	assert_int_equal(regcache_uring_backend(&ring, SLOTS, &second), -EBUSY);
	assert_true(sends(0, 'b'));
	close_cache();
	assert_int_equal(regcache_uring_backend(&ring, SLOTS, &backend), 0);
	open_cache();
	assert_true(sends(0, 'c'));
}

static int child_churns_and_closes(void)
{
	for (size_t i = 0; i < 5 * SLOTS; i++)
		if (!sends(i, 'c'))
			return 1;
	return regcache_close(cache) ? 2 : 0;
}

CASE(child_works_and_leaves_the_parents_slots_alone)
{
	uint64_t slot;

	open_ring(SLOTS, 0);
	*page(0) = 'p';
	slot = cycle(cache, page(0), 1, REGCACHE_LOCAL_WRITE);
	assert_child_succeeds(start_child(child_churns_and_closes));
	assert_int_equal(pinned_byte(slot, page(0)), 'p');
	assert_true(sends(0, 'q'));
	assert_int_equal(stats_of(cache).misses, 1);
}

static int child_closes(void)
{
	return regcache_close(cache) ? 1 : 0;
}

CASE(child_that_closes_leaves_even_an_empty_table)
{
	open_ring(SLOTS, 0);
	assert_child_succeeds(start_child(child_closes));
	assert_true(sends(0, 'p'));
}

/* The limit is for all of a user's rings together, so root takes a uid that nobody else has. */
static int child_outgrows_its_memlock_limit(void)
{
	const size_t len = 2 * MIB, count = 6;
	char *buffers = map_fenced(count * len);
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	limit.rlim_cur = limit.rlim_max < 8 * MIB ? limit.rlim_max : 8 * MIB;
	if (setrlimit(RLIMIT_MEMLOCK, &limit) ||
	    (geteuid() == 0 && (setuid(SPARE_UID) || prctl(PR_SET_DUMPABLE, 1))))
		return 1;
	if (io_uring_queue_init(4, &ring, 0) || regcache_uring_backend(&ring, count, &backend) ||
	    regcache_open(&backend, NULL, &cache))
		return 2;
	for (size_t i = 0; i < count; i++)
		if (try_get(buffers + i * len, len, 0))
			return 3;
	return stats_of(cache).evictions < count - 4 ? 4 : child_closes();
}

CASE(memlock_limit_is_met_by_eviction)
{
	make_ring(0);
	assert_child_succeeds(start_child(child_outgrows_its_memlock_limit));
}

/* Each side's turn ends when it writes to the other. */
static bool take_turns(int end)
{
	char byte;

	return write(end, "", 1) == 1 && read(end, &byte, 1) == 1;
}

static pid_t start_child_and_await_turn(int (*work)(void))
{
	pid_t child = start_child(work);
	char byte;

	/* Or we would wait for ever on a child that died. */
	close(talk[1]);
	talk[1] = -1;
	assert_int_equal(read(talk[0], &byte, 1), 1);
	return child;
}

static void finish_child(pid_t child)
{
	assert_int_equal(write(talk[0], "", 1), 1);
	assert_child_succeeds(child);
}

static int child_keeps_a_slot(void)
{
	bool before = sends(0, 'c');

	return take_turns(talk[1]) && before && sends(0, 'd') ? 0 : 1;
}

CASE(parent_leaves_a_living_childs_slot_alone_and_takes_it_back_afterwards)
{
	pid_t child;

	open_ring(SLOTS, 0);
	child = start_child_and_await_turn(child_keeps_a_slot);
	for (size_t i = 0; i < 5 * SLOTS; i++)
		assert_true(sends(i, 'p'));
	finish_child(child);
	assert_every_slot_can_be_held();
}

CASE(table_outlives_the_parents_cache_while_a_child_has_a_slot)
{
	pid_t child;

	open_ring(SLOTS, 0);
	child = start_child_and_await_turn(child_keeps_a_slot);
	close_cache();
	finish_child(child);
}

static int child_comes_too_late(void)
{
	return take_turns(talk[1]) && try_get(page(0), 1, 0) == -ESHUTDOWN ? 0 : 1;
}

CASE(child_cannot_write_to_the_parents_next_table)
{
	pid_t child;

	open_ring(SLOTS, 0);
	child = start_child_and_await_turn(child_comes_too_late);
	close_cache();
	assert_int_equal(regcache_uring_backend(&ring, SLOTS, &backend), 0);
	open_cache();
	assert_true(sends(0, 'p'));
	finish_child(child);
	assert_true(sends(0, 'q'));
}

CASE(bad_arguments_are_refused_before_the_ring_is_touched)
{
	struct regcache_backend unsized = { 0 };

	make_ring(0);
	assert_int_equal(regcache_uring_backend(NULL, SLOTS, &backend), -EINVAL);
	assert_int_equal(regcache_uring_backend(&ring, 0, &backend), -EINVAL);
	assert_int_equal(regcache_uring_backend(&ring, UINT32_MAX, &backend), -EINVAL);
	assert_int_equal(regcache_uring_backend(&ring, SLOTS, NULL), -EINVAL);
	assert_int_equal(regcache_uring_backend(&ring, SLOTS, &unsized), -EINVAL);
	assert_int_equal(regcache_uring_backend(&ring, SLOTS, &backend), 0);
	backend.close(backend.ctx);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(fixed_io_hits_until_the_pages_change),
		TEST(full_table_evicts_and_fails_only_when_all_is_held),
		TEST(slots_beyond_the_first_64_work),
		TEST(retired_slot_is_empty),
		TEST(refused_buffer_costs_no_slot),
		TEST(threads_never_share_a_slot),
		TEST(ring_whose_fd_is_registered_serves_other_threads),
		TEST(single_issuer_ring_is_left_to_its_thread),
		TEST(ring_takes_one_backend_at_a_time),
		TEST(child_works_and_leaves_the_parents_slots_alone),
		TEST(child_that_closes_leaves_even_an_empty_table),
		TEST(memlock_limit_is_met_by_eviction),
		TEST(parent_leaves_a_living_childs_slot_alone_and_takes_it_back_afterwards),
		TEST(table_outlives_the_parents_cache_while_a_child_has_a_slot),
		TEST(child_cannot_write_to_the_parents_next_table),
		TEST(bad_arguments_are_refused_before_the_ring_is_touched),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
