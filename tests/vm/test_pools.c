/* SPDX-License-Identifier: BSD-2-Clause */
/* What pools and providers ask of a cache, on a real device. A peer's access tells if a key lives.
 */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regcache/pair.h>
#include <regcache/verbs.h>

#include "wire.h"

#define LEN (32 * KIB)
#define POOL (8 * LEN)
#define PATIENCE_MS 30000

static struct wire wire;
static char *pool;

static int setup(void **state)
{
	(void)state;
	wire_connect(&wire);
	wire_open_cache(&wire, 0, NULL);
	pool = map_fenced(POOL);
	return 0;
}

/* This also checks that the protection domain has no memory region left. */
static int teardown(void **state)
{
	(void)state;
	wire_close(&wire);
	unmap_fenced(pool, POOL);
	return 0;
}

/* Whether the peer can read there. If it can, it must see the bytes that are there now. */
static bool key_works(struct wire *on, void *addr, size_t len, uint64_t rkey)
{
	int status;

	wire_fill(&wire, addr, len);
	status = wire_far_access(on, IBV_WR_RDMA_READ, addr, len, rkey);
	if (!status) {
		assert_memory_equal(on->far_bytes, addr, len);
		return true;
	}
	assert_int_equal(status, IBV_WC_REM_ACCESS_ERR);
	wire_reconnect(on);
	return false;
}

static struct regcache_request whole_pool(uint32_t flags)
{
	return (struct regcache_request){
		.size = sizeof(struct regcache_request),
		.addr = (uintptr_t)pool,
		.len = POOL,
		.access = READ_WRITE,
		.flags = flags,
	};
}

static void map_new_file_as_pool(void)
{
	int fd = memfd_create("pool", 0);

	assert_int_equal(ftruncate(fd, POOL), 0);
	assert_ptr_equal(mmap(pool, POOL, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
			 pool);
	assert_int_equal(close(fd), 0);
}

static void vouched_pool_is_one_registration_and_its_successor_is_not_kept(void **state)
{
	const struct regcache_request req = whole_pool(REGCACHE_GET_KEEP);
	const struct regcache_region *region;

	(void)state;
	map_new_file_as_pool();
	assert_int_equal(regcache_get_ex(wire.cache, &req, &region), 0);
	regcache_put(wire.cache, region);
	for (size_t at = 0; at < POOL; at += 3 * LEN)
		assert_true(wire_round_trip(&wire, pool + at, LEN));
	assert_int_equal(wire.regs, 1);

	map_new_file_as_pool();
	assert_true(wire_round_trip(&wire, pool, LEN));
	assert_int_equal(stats_of(wire.cache).unwatched_shared, 2);
}

/* Soft-RoCE's own limit is out of reach, so the backend's is lowered. */
static void each_block_of_a_long_range_is_reached_through_one_piece(void **state)
{
	const struct regcache_request req = whole_pool(0);
	const size_t unit = LEN - 1000, per_piece = 3;
	const struct regcache_region *pieces[4];
	size_t count = COUNT(pieces);

	(void)state;
	assert_int_equal(regcache_close(wire.cache), 0);
	assert_int_equal(regcache_verbs_backend(wire.near.pd, 0, &wire.verbs), 0);
	wire.verbs.max_len = per_piece * LEN;
	assert_int_equal(regcache_open(&wire.verbs, NULL, &wire.cache), 0);

	assert_int_equal(regcache_get_pieces(wire.cache, &req, unit, pieces, &count), 0);
	assert_int_equal(count, 3);
	for (size_t i = 0; i < POOL / unit; i++) {
		assert_true(key_works(&wire, pool + i * unit, unit, pieces[i / per_piece]->rkey));
		assert_int_equal(cycle(wire.cache, pool + i * unit, unit, READ_WRITE),
				 pieces[i / per_piece]->rkey);
	}
	while (count)
		regcache_put(wire.cache, pieces[--count]);
}

static int (*verbs_reg)(void *, const struct regcache_request *, struct regcache_region *);
static atomic_int arrived;

/* The first call waits for a second, which takes two threads. */
static int reg_together(void *ctx, const struct regcache_request *req,
			struct regcache_region *region)
{
	arrived++;
	for (int ms = 0; arrived < 2; ms++) {
		if (ms == PATIENCE_MS)
			return -ETIMEDOUT;
		usleep(1000);
	}
	return verbs_reg(ctx, req, region);
}

static void pieces_on_two_rails_register_side_by_side(void **state)
{
	struct wire other, *rails[] = { &wire, &other };
	const struct regcache_backend *members[] = { &wire.verbs, &other.verbs };
	struct regcache_backend pair = { .size = sizeof(pair) };
	const struct regcache_request req = whole_pool(0);
	const struct regcache_region *pieces[4];
	size_t count = COUNT(pieces);

	(void)state;
	assert_int_equal(regcache_close(wire.cache), 0);
	wire_connect(&other);
	for (unsigned i = 0; i < 2; i++) {
		assert_int_equal(regcache_verbs_backend(rails[i]->near.pd, 0, &rails[i]->verbs), 0);
		verbs_reg = rails[i]->verbs.reg;
		rails[i]->verbs.reg = reg_together;
		rails[i]->verbs.max_len = POOL / COUNT(pieces);
		rails[i]->verbs.flags |= REGCACHE_BACKEND_PARALLEL;
	}
	assert_int_equal(regcache_pair_backend(members, 2, NULL, &pair), 0);
	assert_int_equal(regcache_open(&pair, NULL, &wire.cache), 0);

	assert_int_equal(regcache_get_pieces(wire.cache, &req, LEN, pieces, &count), 0);
	assert_int_equal(count, COUNT(pieces));
	for (size_t at = 0; at < count; at++) {
		for (unsigned i = 0; i < 2; i++)
			assert_true(key_works(rails[i], pool + at * POOL / count, LEN,
					      regcache_pair_member(pieces[at], i)->rkey));
		regcache_put(wire.cache, pieces[at]);
	}
	assert_int_equal(regcache_flush(wire.cache, REGCACHE_FLUSH_IDLE), count);
	wire_close(&other);
}

static void destroy_ends_held_keys_and_frees_the_domain(void **state)
{
	const struct regcache_region *held, *revoked;
	uint64_t rkey;

	(void)state;
	assert_int_equal(regcache_get(wire.cache, pool, LEN, READ_WRITE, &held), 0);
	assert_int_equal(regcache_get(wire.cache, pool + LEN, LEN, READ_WRITE, &revoked), 0);
	regcache_invalidate(wire.cache, 0, revoked->addr, LEN);
	cycle(wire.cache, pool + 2 * LEN, LEN, READ_WRITE);
	rkey = held->rkey;
	assert_int_equal(regcache_close(wire.cache), -EBUSY);
	assert_true(key_works(&wire, pool, LEN, rkey));

	assert_int_equal(regcache_destroy(wire.cache), 2);
	wire.cache = NULL;
	assert_false(key_works(&wire, pool, LEN, rkey));
}

static void lazy_cache_ends_a_key_at_the_next_miss_and_no_sooner(void **state)
{
	struct regcache_config config = { .size = sizeof(config), .flags = REGCACHE_LAZY_DEREG };
	uint64_t rkey;

	(void)state;
	wire_open_cache(&wire, 0, &config);
	cycle(wire.cache, pool + LEN, LEN, READ_WRITE);
	rkey = cycle(wire.cache, pool, LEN, READ_WRITE);
	regcache_invalidate(wire.cache, 0, (uintptr_t)pool, LEN);
	assert_true(wire_round_trip(&wire, pool + LEN, LEN));
	assert_true(key_works(&wire, pool, LEN, rkey));

	cycle(wire.cache, pool + 2 * LEN, LEN, READ_WRITE);
	assert_false(key_works(&wire, pool, LEN, rkey));
}

static void idle_key_ends_with_age_while_a_held_one_lasts(void **state)
{
	const struct regcache_limits limits = { .size = sizeof(limits), .max_idle_ms = 20 };
	uint64_t idle = cycle(wire.cache, pool, LEN, READ_WRITE);
	const struct regcache_region *held;

	(void)state;
	assert_int_equal(regcache_get(wire.cache, pool + LEN, LEN, READ_WRITE, &held), 0);
	assert_true(key_works(&wire, pool, LEN, idle));
	assert_int_equal(regcache_set_limits(wire.cache, &limits), 0);
	/* With no call on the cache meanwhile. */
	for (int ms = 0; !wire.deregs; ms++) {
		assert_true(ms < PATIENCE_MS);
		usleep(1000);
	}
	assert_false(key_works(&wire, pool, LEN, idle));
	assert_true(key_works(&wire, pool + LEN, LEN, held->rkey));
	regcache_put(wire.cache, held);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(vouched_pool_is_one_registration_and_its_successor_is_not_kept),
		TEST(each_block_of_a_long_range_is_reached_through_one_piece),
		TEST(pieces_on_two_rails_register_side_by_side),
		TEST(destroy_ends_held_keys_and_frees_the_domain),
		TEST(lazy_cache_ends_a_key_at_the_next_miss_and_no_sooner),
		TEST(idle_key_ends_with_age_while_a_held_one_lasts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
