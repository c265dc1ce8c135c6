/* SPDX-License-Identifier: BSD-2-Clause */
/* The cache of attachments. Usage: peer-mappings xpmem|fd */
#include "owner.h"

#include <pthread.h>

#define PAGEWISE ((struct regcache_peer_config){ .align = page_size() })

struct view {
	const struct regcache_peer_mapping *mapping;
	void *local;
};

static struct view map(struct regcache_peer *peer, uintptr_t addr, size_t len)
{
	struct view view;

	assert_int_equal(regcache_peer_map(peer, addr, len, READ_WRITE, &view.local, &view.mapping),
			 0);
	return view;
}

static void touch(struct regcache_peer *peer, uintptr_t addr, size_t len)
{
	regcache_peer_unmap(peer, map(peer, addr, len).mapping);
}

static struct regcache_stats stats(struct regcache_peer *peer)
{
	return stats_of(regcache_peer_cache(peer));
}

static void two_peers_that_offer_the_same_address_stay_apart(void **state)
{
	uintptr_t base = reserve(MIB);
	struct owner one = owner_start(), two = owner_start();
	struct regcache_peer *first = open_peer(&one, DEFAULTS),
			     *second = open_peer(&two, DEFAULTS);

	(void)state;
	owner_map(&one, base, MIB, 1);
	owner_map(&two, base, MIB, 2);
	assert_ptr_equal(regcache_peer_cache(first), regcache_peer_cache(second));
	expect_read(first, base, MIB, 1);
	expect_read(second, base, MIB, 2);
	part(&one, first);
	assert_int_equal(stats(second).regions, 1);

	/* The newcomer takes the closed peer's place in the cache. */
	one = owner_start();
	owner_map(&one, base, MIB, 3);
	first = open_peer(&one, DEFAULTS);
	expect_read(first, base, MIB, 3);
	expect_read(second, base, MIB, 2);
	assert_int_equal(stats(second).misses, 3);
	part(&one, first);
	part(&two, second);
}

static void a_hit_counts_its_offset_from_the_attachments_base(void **state)
{
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, MIB, 1);
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	struct view outer = map(peer, base + 5000, MIB - 5000);
	struct view inner = map(peer, base + 300001, 100);

	(void)state;
	assert_int_equal(stats(peer).misses, 1);
	assert_ptr_equal(inner.local, (char *)outer.local + 295001);
	assert_true(matches(inner.local, 100, 1, 300001));
	fill(inner.local, 100, 2);
	owner_expect(&owner, base + 300001, 100, 2);
	regcache_peer_unmap(peer, inner.mapping);
	regcache_peer_unmap(peer, outer.mapping);
	part(&owner, peer);
}

static void attachments_are_rounded_to_the_alignment_and_merged(void **state)
{
	uintptr_t base = (reserve(8 * MIB) + MIB) & ~(MIB - 1);
	struct owner owner = owner_start();
	struct regcache_peer *peer =
		open_peer(&owner, (struct regcache_peer_config){ .align = MIB });
	size_t before = shared_bytes();

	(void)state;
	owner_map(&owner, base, 4 * MIB, 1);
	touch(peer, base + 5, 1);
	touch(peer, base + MIB - 1, 1);
	assert_int_equal(stats(peer).misses, 1);
	assert_int_equal(shared_bytes() - before, MIB);

	touch(peer, base + MIB - 1, 2);
	touch(peer, base + 2 * MIB - 1, 2);
	expect_read(peer, base, 3 * MIB, 1);
	assert_int_equal(stats(peer).misses, 3);
	assert_int_equal(stats(peer).regions, 1);
	assert_int_equal(shared_bytes() - before, 3 * MIB);
	part(&owner, peer);
}

static void the_limits_bound_what_stays_attached(void **state)
{
	size_t page = page_size();
	const struct regcache_peer_config limits[] = {
		{ .align = page, .max_regions = 4 },
		{ .align = page, .max_bytes = 4 * page },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(limits); i++) {
		struct owner owner = owner_start();
		uintptr_t base = owner_map(&owner, 0, 128 * page, 1);
		struct regcache_peer *peer = open_peer(&owner, limits[i]);
		size_t before = shared_bytes();
		struct view held = map(peer, base, page);

		for (size_t n = 2; n < 128; n += 2)
			touch(peer, base + n * page, page);
		assert_in_range(shared_bytes() - before, page, 4 * page);
		assert_true(matches(held.local, page, 1, 0));
		regcache_peer_unmap(peer, held.mapping);
		part(&owner, peer);
	}
}

static void close_refuses_while_a_mapping_is_held_and_then_detaches_all(void **state)
{
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, MIB, 1);
	struct regcache_peer *other = open_peer(&owner, PAGEWISE), *peer;
	struct view elsewhere = map(other, base, 1), held;
	size_t bytes = shared_bytes();
	int descriptors = open_descriptors();

	(void)state;
	peer = open_peer(&owner, PAGEWISE);
	held = map(peer, base, 100);
	touch(peer, base + MIB / 2, 100);
	assert_int_equal(regcache_peer_close(peer), -EBUSY);
	assert_true(matches(held.local, 100, 1, 0));
	expect_read(peer, base, MIB, 1);
	regcache_peer_unmap(peer, held.mapping);
	assert_int_equal(regcache_peer_close(peer), 0);
	assert_int_equal(shared_bytes(), bytes);
	assert_int_equal(open_descriptors(), descriptors);
	regcache_peer_unmap(other, elsewhere.mapping);
	part(&owner, other);
}

struct inheritance {
	struct regcache_peer *peer;
	struct view held;
	uintptr_t base;
};

static void unmap_and_close(void *arg)
{
	struct inheritance *from = arg;
	struct view own = map(from->peer, from->base, 100);

	regcache_peer_unmap(from->peer, from->held.mapping);
	assert_int_equal(regcache_peer_close(from->peer), -EBUSY);
	assert_true(matches(own.local, 100, 1, 0));
	regcache_peer_unmap(from->peer, own.mapping);
	assert_int_equal(regcache_peer_close(from->peer), 0);
}

static void a_forked_child_counts_only_its_own_mappings(void **state)
{
	struct owner owner = owner_start();
	struct inheritance ours = { open_peer(&owner, DEFAULTS),
				    .base = owner_map(&owner, 0, MIB, 1) };

	(void)state;
	ours.held = map(ours.peer, ours.base, 100);
	assert_int_equal(in_child(unmap_and_close, &ours), 0);
	assert_true(matches(ours.held.local, 100, 1, 0));
	regcache_peer_unmap(ours.peer, ours.held.mapping);
	part(&owner, ours.peer);
}

#define ARENA (4 * MIB)
#define ROUNDS 200

struct grower {
	pthread_t thread;
	const struct owner *owner;
	struct regcache_peer *peer; /* NULL: it opens and closes its own, in the same cache */
	struct regcache_peer_config config;
	uintptr_t base;
	uint64_t seed;
	int failures;
};

/* A detach under a held mapping would kill the process at the second look. */
static void *grow(void *arg)
{
	struct grower *self = arg;

	for (size_t round = 1; round <= ROUNDS; round++) {
		size_t len = round * (ARENA / 4 / ROUNDS);
		size_t at = next_random(&self->seed) % (ARENA - len);
		struct regcache_peer *peer = self->peer;
		struct view view;

		if ((!peer && regcache_peer_open_ex(&self->owner->card, &self->config, &peer)) ||
		    regcache_peer_map(peer, self->base + at, len, REGCACHE_REMOTE_READ, &view.local,
				      &view.mapping)) {
			self->failures++;
			continue;
		}
		self->failures += !matches(view.local, 64, 1, at);
		sched_yield();
		self->failures += !matches((char *)view.local + len - 64, 64, 1, at + len - 64);
		regcache_peer_unmap(peer, view.mapping);
		if (!self->peer)
			self->failures += regcache_peer_close(peer) != 0;
	}
	return NULL;
}

static void threads_map_growing_overlapping_ranges_while_peers_close(void **state)
{
	struct regcache_peer_config config = { sizeof(config), method, .align = page_size(),
					       .max_regions = 3 };
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, ARENA, 1);
	size_t before = shared_bytes();
	struct regcache_peer *peer = open_peer(&owner, config);
	struct grower growers[6];

	(void)state;
	for (size_t i = 0; i < COUNT(growers); i++) {
		growers[i] = (struct grower){ .owner = &owner, .config = config, .base = base };
		growers[i].peer = i < 4 ? peer : NULL;
		growers[i].seed = i + 1;
		assert_int_equal(pthread_create(&growers[i].thread, NULL, grow, &growers[i]), 0);
	}
	for (size_t i = 0; i < COUNT(growers); i++)
		pthread_join(growers[i].thread, NULL);
	for (size_t i = 0; i < COUNT(growers); i++)
		assert_int_equal(growers[i].failures, 0);
	assert_true(stats(peer).merges > 0);
	part(&owner, peer);
	assert_int_equal(shared_bytes(), before);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest all[] = {
		cmocka_unit_test(two_peers_that_offer_the_same_address_stay_apart),
		cmocka_unit_test(a_hit_counts_its_offset_from_the_attachments_base),
		cmocka_unit_test(attachments_are_rounded_to_the_alignment_and_merged),
		cmocka_unit_test(the_limits_bound_what_stays_attached),
		cmocka_unit_test(close_refuses_while_a_mapping_is_held_and_then_detaches_all),
		cmocka_unit_test(a_forked_child_counts_only_its_own_mappings),
		cmocka_unit_test(threads_map_growing_overlapping_ranges_while_peers_close),
	};

	choose_method(argv[argc - 1]);
	return cmocka_run_group_tests(all, need_method, NULL);
}
