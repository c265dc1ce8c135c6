/* SPDX-License-Identifier: BSD-2-Clause */
/* What hits and what does not, and how far a miss widens. */
#include <sched.h>

#include "rig.h"

#define CHUNKS 5
#define ARENA_CHUNKS 250

static void get_after_unseen_reuse_registers_anew(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	uint64_t key = cached_key_of(ptr, 4 * MIB);

	(void)state;
	assert_int_equal(key_of(ptr + MIB, 100), key);
	reallocate_in_place(ptr, 4 * MIB);
	assert_int_not_equal(key_of(ptr + MIB, 100), key);
	assert_int_not_equal(cached_key_of(ptr, 4 * MIB), key);
	assert_int_equal(stats_of(cache).invalidations, 1);
	release(ptr);
}

static void find_after_unseen_reuse_finds_nothing(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	uint64_t key = key_of(ptr, 4 * MIB);
	const struct regcache_region *region;

	(void)state;
	assert_int_equal(key_in(GPU0, ptr, MIB, REGCACHE_GET_FIND), key);
	reallocate_in_place(ptr, 4 * MIB);
	assert_int_equal(get(ptr, MIB, GPU0, REGCACHE_GET_FIND, &region), -ENOENT);
	release(ptr);
}

static void key_after_unseen_reuse_is_refused(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	uint64_t key = key_of(ptr, 4 * MIB);
	const struct regcache_region *region;

	(void)state;
	assert_int_equal(regcache_get_key(cache, key, ptr, MIB, REGCACHE_REMOTE_READ, &region), 0);
	regcache_put(cache, region);
	reallocate_in_place(ptr, 4 * MIB);
	assert_int_equal(regcache_get_key(cache, key, ptr, MIB, REGCACHE_REMOTE_READ, &region),
			 -ENOENT);
	release(ptr);
}

static void held_region_is_not_shared_after_unseen_reuse(void **state)
{
	rgc_cu_ptr ptr = allocate(4 * MIB);
	const struct regcache_region *held;

	(void)state;
	assert_int_equal(get(ptr, 4 * MIB, GPU0, 0, &held), 0);
	assert_int_equal(regcache_check(cache, held), 0);
	release(ptr);
	assert_int_equal(regcache_check(cache, held), -ESTALE);
	ptr = allocate(4 * MIB);
	assert_int_not_equal(key_of(ptr, 4 * MIB), held->rkey);
	regcache_put(cache, held);
	release(ptr);
}

static void small_buffers_in_one_page_are_kept_and_told_apart(void **state)
{
	rgc_cu_ptr first = allocate(100), second = allocate(100);
	uint64_t first_key = cached_key_of(first, 100), second_key = cached_key_of(second, 100);

	(void)state;
	reallocate_in_place(second, 100);
	assert_int_not_equal(key_of(second, 100), second_key);
	assert_int_equal(key_of(first, 100), first_key);
	release(first);
	release(second);
}

static void check_every_chunk_counts(bool with_context)
{
	rgc_cu_ptr base = map_chunks(CHUNKS);
	/* From the last byte of the first chunk to the first byte of the last. */
	rgc_cu_ptr ptr = base + CHUNK - 1;
	size_t len = (CHUNKS - 2) * CHUNK + 2;
	uint64_t key = 0;

	for (size_t i = 0; i <= CHUNKS; i++) {
		uint64_t old = key;

		assert_int_equal(cu.cuCtxSetCurrent(with_context ? context : NULL), 0);
		key = cached_key_of(ptr, len);
		assert_int_not_equal(key, old);
		assert_int_equal(cu.cuCtxSetCurrent(context), 0);
		if (i < CHUNKS)
			replace_chunk(base + i * CHUNK);
	}
	unmap_chunks(base, CHUNKS);
}

static void change_to_any_chunk_of_a_range_is_seen(void **state)
{
	(void)state;
	check_every_chunk_counts(true);
}

static void thread_without_a_context_sees_every_chunk_too(void **state)
{
	(void)state;
	check_every_chunk_counts(false);
}

static void change_to_the_next_chunk_leaves_a_region(void **state)
{
	rgc_cu_ptr base = map_chunks(CHUNKS);
	uint64_t key = key_of(base + CHUNK, CHUNK);

	(void)state;
	replace_chunk(base);
	replace_chunk(base + 2 * CHUNK);
	assert_int_equal(key_of(base + CHUNK, CHUNK), key);
	unmap_chunks(base, CHUNKS);
}

static void range_with_a_hole_is_not_kept(void **state)
{
	rgc_cu_ptr base = map_chunks(CHUNKS);

	(void)state;
	assert_int_equal(cu.cuMemUnmap(base + CHUNK, CHUNK), 0);
	assert_unkept(base, 3 * CHUNK);
	map_chunk(base + CHUNK);
	unmap_chunks(base, CHUNKS);
}

static void new_chunk_is_seen_though_it_has_the_old_buffer_id(void **state)
{
	(void)state;
	need_standin();
	cu.standin_cuda_set(STANDIN_CUDA_ONE_ID, 1);
	check_every_chunk_counts(true);
}

static unsigned long calls_for_hit(rgc_cu_ptr ptr, size_t len, uint64_t key)
{
	const unsigned long before = cu.standin_cuda_calls();

	assert_int_equal(key_of(ptr, len), key);
	return cu.standin_cuda_calls() - before;
}

static void hit_asks_only_about_its_own_chunks(void **state)
{
	const struct regcache_region *region;
	unsigned long before;
	rgc_cu_ptr base;
	uint64_t key;

	(void)state;
	need_standin();
	base = allocate(ARENA_CHUNKS * CHUNK);
	key = key_of(base, ARENA_CHUNKS * CHUNK);
	assert_int_equal(calls_for_hit(base + CHUNK, 100 * CHUNK, key), 1);
	release(base);

	base = map_chunks(ARENA_CHUNKS);
	key = key_of(base, ARENA_CHUNKS * CHUNK);
	for (rgc_cu_ptr ptr = base; ptr < base + ARENA_CHUNKS * CHUNK; ptr += CHUNK) {
		assert_in_range(calls_for_hit(ptr, 4 * KIB, key), 1, 2);
		assert_in_range(calls_for_hit(ptr + CHUNK - 4 * KIB, 4 * KIB, key), 1, 2);
	}
	assert_in_range(calls_for_hit(base + 7 * CHUNK - 1, 2, key), 2, 4);

	before = cu.standin_cuda_calls();
	assert_int_equal(
		regcache_get_key(cache, key, base + CHUNK, 4 * KIB, REGCACHE_REMOTE_READ, &region),
		0);
	assert_in_range(cu.standin_cuda_calls() - before, 1, 2);
	regcache_put(cache, region);
	unmap_chunks(base, ARENA_CHUNKS);
}

static void replaced_chunk_misses_from_its_first_byte_to_its_last(void **state)
{
	const rgc_cu_ptr base = map_chunks(CHUNKS), chunk = base + 2 * CHUNK;
	const rgc_cu_ptr requests[][2] = {
		{ chunk, 1 },
		{ chunk + CHUNK - 1, 1 },
		{ chunk - 1, 2 },
		{ chunk + CHUNK - 1, 2 },
		{ chunk - 1, CHUNK + 2 },
	};

	(void)state;
	/* The poll would end the region too, at a time of its own. */
	reopen(0, REGCACHE_NO_POLL, 0);
	for (size_t i = 0; i < COUNT(requests); i++) {
		uint64_t key = cached_key_of(base, CHUNKS * CHUNK);

		replace_chunk(chunk);
		assert_int_equal(key_of(base, 2 * CHUNK), key);
		assert_int_equal(key_of(chunk + CHUNK, 2 * CHUNK), key);
		assert_int_not_equal(cached_key_of(requests[i][0], requests[i][1]), key);
		assert_int_not_equal(key_of(base, CHUNKS * CHUNK), key);
	}
	unmap_chunks(base, CHUNKS);
}

static void check_looks_at_every_chunk(void **state)
{
	const rgc_cu_ptr base = map_chunks(CHUNKS);
	const struct regcache_region *held;

	(void)state;
	assert_int_equal(get(base, CHUNKS * CHUNK, GPU0, 0, &held), 0);
	assert_int_equal(regcache_check(cache, held), 0);
	replace_chunk(base + (CHUNKS - 1) * CHUNK);
	assert_int_equal(regcache_check(cache, held), -ESTALE);
	regcache_put(cache, held);
	unmap_chunks(base, CHUNKS);
}

static unsigned long registrations_for_tensors(rgc_cu_ptr base)
{
	const unsigned long before = counter.regs;

	for (size_t i = 0; i < 1000; i++)
		key_of(base + i * 64 * KIB, 48 * KIB);
	return counter.regs - before;
}

static void thousand_tensors_of_one_allocation_are_one_registration(void **state)
{
	const rgc_cu_ptr base = allocate(64 * MIB);

	(void)state;
	assert_int_equal(registrations_for_tensors(base), 1000);
	reopen(0, REGCACHE_WHOLE_ALLOCATIONS, 0);
	assert_int_equal(registrations_for_tensors(base), 1);
	reallocate_in_place(base, 64 * MIB);
	assert_int_equal(registrations_for_tensors(base), 1);
	release(base);
}

static void miss_widens_to_its_own_chunk_and_no_further(void **state)
{
	const rgc_cu_ptr first = allocate(1000), second = allocate(1000), third = allocate(1000);
	const rgc_cu_ptr large = allocate(5 * MIB), base = reserve_chunks(4);

	(void)state;
	map_chunk(base + CHUNK);
	map_chunk(base + 2 * CHUNK);
	for (int with_context = 0; with_context < 2; with_context++) {
		reopen(0, REGCACHE_WHOLE_ALLOCATIONS, 0);
		assert_int_equal(cu.cuCtxSetCurrent(with_context ? context : NULL), 0);
		assert_int_equal(registered_len(second + 10, 10), 1000);
		assert_int_equal(registered_len(large + 3 * MIB, 10), 5 * MIB);
		assert_int_equal(registered_len(base + CHUNK + MIB, 10), CHUNK);
		assert_int_equal(key_in(GPU0, first, 1, REGCACHE_GET_FIND), 0);
		assert_int_equal(key_in(GPU0, third, 1, REGCACHE_GET_FIND), 0);
		assert_int_not_equal(key_in(GPU0, second, 1000, REGCACHE_GET_FIND), 0);
	}
	assert_int_equal(cu.cuMemUnmap(base + CHUNK, CHUNK), 0);
	assert_int_equal(cu.cuMemUnmap(base + 2 * CHUNK, CHUNK), 0);
	assert_int_equal(cu.cuMemAddressFree(base, 4 * CHUNK), 0);
	release(first);
	release(second);
	release(third);
	release(large);
}

static void large_pool_is_kept_in_a_process_bound_to_one_core(void **state)
{
	size_t unused = 0, total = 0, len;
	cpu_set_t before, one;
	rgc_cu_ptr pool;
	uint64_t key;

	(void)state;
	assert_int_equal(cu.cuMemGetInfo_v2(&unused, &total), 0);
	len = unused / 4 * 3 / CHUNK * CHUNK;
	pool = allocate(len);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	assert_int_equal(sched_getaffinity(0, sizeof(before), &before), 0);
	assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
	reopen(0, 0, 0);
	key = cached_key_of(pool, len);
	assert_int_equal(key_of(pool + len - MIB, MIB), key);
	assert_int_equal(stats_of(cache).device_bytes, len);
	assert_int_equal(sched_setaffinity(0, sizeof(before), &before), 0);
	release(pool);
}

int test_hits(void)
{
	const struct CMUnitTest tests[] = {
		TEST(get_after_unseen_reuse_registers_anew),
		TEST(find_after_unseen_reuse_finds_nothing),
		TEST(key_after_unseen_reuse_is_refused),
		TEST(held_region_is_not_shared_after_unseen_reuse),
		TEST(small_buffers_in_one_page_are_kept_and_told_apart),
		TEST(change_to_any_chunk_of_a_range_is_seen),
		TEST(thread_without_a_context_sees_every_chunk_too),
		TEST(change_to_the_next_chunk_leaves_a_region),
		TEST(range_with_a_hole_is_not_kept),
		TEST(new_chunk_is_seen_though_it_has_the_old_buffer_id),
		TEST(hit_asks_only_about_its_own_chunks),
		TEST(replaced_chunk_misses_from_its_first_byte_to_its_last),
		TEST(check_looks_at_every_chunk),
		TEST(thousand_tensors_of_one_allocation_are_one_registration),
		TEST(miss_widens_to_its_own_chunk_and_no_further),
		TEST(large_pool_is_kept_in_a_process_bound_to_one_core),
	};

	return cmocka_run_group_tests_name("hits", tests, NULL, NULL);
}
