/* SPDX-License-Identifier: BSD-2-Clause */
/* The poll for freed memory, and frees that race with it and with gets. */
#include <pthread.h>
#include <unistd.h>

#include "monitor/track/class.h"
#include "rig.h"

#define PATIENCE_MS 30000

static void wait_for_deregs(unsigned long count)
{
	for (int ms = 0; counter.deregs < count && ms < PATIENCE_MS; ms++)
		usleep(1000);
	assert_int_equal(counter.deregs, count);
}

static void freed_memory_is_deregistered_with_no_lookup(void **state)
{
	const rgc_cu_ptr live = allocate(CHUNK), freed = allocate(CHUNK), reused = allocate(CHUNK);
	const rgc_cu_ptr base = map_chunks(3);
	uint64_t key;

	(void)state;
	reopen(0, 0, REGCACHE_BACKEND_ANY_THREAD);
	key = key_of(live, CHUNK);
	key_of(freed, CHUNK);
	key_of(reused, CHUNK);
	key_of(base, 3 * CHUNK);
	reallocate_in_place(reused, CHUNK);
	replace_chunk(base + 2 * CHUNK);
	release(freed);
	wait_for_deregs(3);
	assert_int_equal(key_of(live, CHUNK), key);
	release(live);
	release(reused);
	unmap_chunks(base, 3);
}

/* These ask as the poll does, so that they need not wait for it. */
struct watched {
	rgc_cu_ptr ptr;
	size_t len;
	uint64_t token;
};

static struct watched watch(rgc_cu_ptr ptr, size_t len)
{
	struct watched watched = { ptr, len, 0 };

	assert_int_equal(monitor->ops.watch(monitor->ops.ctx, ptr, len, &watched.token), 0);
	return watched;
}

static void unwatch(struct watched watched)
{
	monitor->ops.unwatch(monitor->ops.ctx, watched.ptr, watched.len, watched.token);
}

static bool seems_freed(struct watched watched)
{
	int freed;

	assert_int_equal(cu.cuCtxSetCurrent(NULL), 0);
	freed = monitor->ops.freed(monitor->ops.ctx, watched.ptr, watched.len, watched.token);
	assert_int_equal(cu.cuCtxSetCurrent(context), 0);
	return freed;
}

static void poll_sees_any_chunk_go(void **state)
{
	const rgc_cu_ptr base = map_chunks(3);

	(void)state;
	for (size_t i = 0; i < 3; i++) {
		const struct watched watched = watch(base + MIB, 2 * CHUNK);

		assert_false(seems_freed(watched));
		assert_int_equal(cu.cuMemUnmap(base + i * CHUNK, CHUNK), 0);
		assert_true(seems_freed(watched));
		map_chunk(base + i * CHUNK);
		assert_true(seems_freed(watched));
		unwatch(watched);
	}
	unmap_chunks(base, 3);
}

static void poll_sees_a_destroyed_context_take_its_memory(void **state)
{
	struct watched watched;
	void *own;

	(void)state;
	assert_int_equal(cu.cuCtxCreate_v2(&own, 0, 0), 0);
	watched = watch(allocate(CHUNK), CHUNK);
	assert_int_equal(cu.cuCtxDestroy_v2(own), 0);
	assert_true(seems_freed(watched));
	unwatch(watched);
}

static void poll_takes_no_error_for_a_free(void **state)
{
	static const int errors[] = { RGC_CU_DEINITIALIZED, RGC_CU_NOT_INITIALIZED,
				      RGC_CU_INVALID_CONTEXT, RGC_CU_OPERATING_SYSTEM };
	struct watched watched;

	(void)state;
	need_standin();
	watched = watch(allocate(CHUNK), CHUNK);
	for (size_t i = 0; i < COUNT(errors); i++) {
		cu.standin_cuda_set(STANDIN_CUDA_FAIL_QUERIES, errors[i]);
		assert_false(seems_freed(watched));
	}
	cu.standin_cuda_set(STANDIN_CUDA_FAIL_QUERIES, 0);
	cu.standin_cuda_set(STANDIN_CUDA_NEEDS_CONTEXT, 1);
	assert_false(seems_freed(watched));
	release(watched.ptr);
	assert_true(seems_freed(watched));
	unwatch(watched);
}

static void poll_never_asks_about_pool_memory(void **state)
{
	struct watched watched;
	rgc_cu_ptr pooled, plain;

	(void)state;
	need_standin();
	reopen(REGCACHE_CUDA_KEEP_POOLS, 0, 0);
	pooled = allocate_async(CHUNK);
	plain = allocate(CHUNK);
	assert_int_equal(plain, pooled + CHUNK);
	watched = watch(pooled, 2 * CHUNK);
	release_async(pooled);
	assert_false(seems_freed(watched));
	release(plain);
	assert_true(seems_freed(watched));
	unwatch(watched);
}

/* What the manual page warns of, and its remedy. */
static void plain_memory_freed_in_stream_order_needs_the_poll_off(void **state)
{
	struct watched watched;
	unsigned long before;
	rgc_cu_ptr ptr, other;

	(void)state;
	need_standin();
	before = cu.standin_cuda_undefined_queries();
	cu.standin_cuda_set(STANDIN_CUDA_COUNT_UNDEFINED, 1);
	watched = watch(allocate(CHUNK), CHUNK);
	release_async(watched.ptr);
	seems_freed(watched);
	assert_int_equal(cu.standin_cuda_undefined_queries(), before + 1);
	unwatch(watched);

	/* Each miss would poll. */
	reopen(0, REGCACHE_NO_POLL, 0);
	other = allocate(CHUNK);
	ptr = allocate(CHUNK);
	cached_key_of(ptr, CHUNK);
	release_async(ptr);
	cached_key_of(other, CHUNK);
	assert_int_equal(cu.standin_cuda_undefined_queries(), before + 1);
	release(other);
}

static atomic_bool stop;

/*
 * Keys only grow, so a key from before the allocation belongs to an earlier one. Returns the
 * number of faults.
 */
static int use_new_memory(rgc_cu_ptr ptr)
{
	const uint64_t newest = counter.regs, key = key_in(GPU0, ptr, CHUNK, 0);

	return (key <= newest) + (key_in(GPU0, ptr + 1, 1, 0) != key);
}

static void *allocate_use_and_free(void *faults)
{
	*(atomic_int *)faults += cu.cuCtxSetCurrent(context) != 0;
	for (int round = 0; round < 500 || !stop; round++) {
		rgc_cu_ptr ptr;

		*(atomic_int *)faults += cu.cuMemAlloc_v2(&ptr, CHUNK) != 0;
		*(atomic_int *)faults += use_new_memory(ptr);
		*(atomic_int *)faults += cu.cuMemFree_v2(ptr) != 0;
	}
	return NULL;
}

/* No get meets the region of `lone`, so the threads run until a poll has been among them. */
static void frees_that_race_with_gets_and_the_poll_cost_no_key(void **state)
{
	const rgc_cu_ptr first = allocate(100), lone = allocate(100);
	const struct regcache_region *held;
	atomic_int faults = 0;
	pthread_t threads[3];
	int ms = 0;

	(void)state;
	reopen(0, 0, REGCACHE_BACKEND_ANY_THREAD);
	assert_int_equal(get(first, 100, GPU0, 0, &held), 0);
	awaited_key = key_of(lone, 100);
	stop = false;
	for (size_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, allocate_use_and_free, &faults),
				 0);
	release(lone);
	while (awaited_key && ms++ < PATIENCE_MS)
		usleep(1000);
	stop = true;
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(awaited_key, 0);
	assert_int_equal(faults, 0);
	assert_int_equal(regcache_check(cache, held), 0);
	regcache_put(cache, held);
	release(first);
}

int test_frees(void)
{
	const struct CMUnitTest tests[] = {
		TEST(freed_memory_is_deregistered_with_no_lookup),
		TEST(poll_sees_any_chunk_go),
		TEST(poll_sees_a_destroyed_context_take_its_memory),
		TEST(poll_takes_no_error_for_a_free),
		TEST(poll_never_asks_about_pool_memory),
		TEST(plain_memory_freed_in_stream_order_needs_the_poll_off),
		TEST(frees_that_race_with_gets_and_the_poll_cost_no_key),
	};

	return cmocka_run_group_tests_name("frees", tests, NULL, NULL);
}
