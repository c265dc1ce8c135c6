/* SPDX-License-Identifier: BSD-2-Clause */
/* What is particular to XPMEM. */
#include "owner.h"

static void xpmem_is_chosen_first_and_follows_a_remap_without_a_miss(void **state)
{
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, 64 * KIB, 1);
	struct regcache_peer *peer;

	(void)state;
	assert_int_equal(regcache_peer_open(&owner.card, 0, &peer), 0);
	assert_true(regcache_peer_methods(peer) & REGCACHE_PEER_XPMEM);
	expect_read(peer, base, 64 * KIB, 1);
	owner_map(&owner, base, 64 * KIB, 2);
	expect_read(peer, base, 64 * KIB, 2);
	assert_int_equal(stats_of(regcache_peer_cache(peer)).misses, 1);
	assert_int_equal(stats_of(regcache_peer_cache(peer)).hits, 1);
	part(&owner, peer);
}

/* Returns how much was attached to read a buffer on the owner's stack. */
static size_t attach_stack(size_t align, uintptr_t *buffer)
{
	struct regcache_peer_config config = { .align = align, .max_bytes = SIZE_MAX };
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, config);
	size_t before = shared_bytes(), attached;

	*buffer =
		owner_run(&owner, job_use_stack, (struct job){ .len = 2 * page_size(), .seed = 1 })
			.addr;
	expect_read(peer, *buffer, page_size(), 1);
	attached = shared_bytes() - before;
	/* An attempt that was too wide is no reason to evict. */
	expect_read(peer, *buffer, 2 * page_size(), 1);
	assert_int_equal(stats_of(regcache_peer_cache(peer)).evictions, 0);
	part(&owner, peer);
	return attached;
}

static void a_stack_buffer_rounded_past_the_top_is_clamped(void **state)
{
	/* Wider than the stack's random offset, so the rounded end is past the last valid page. */
	size_t align = 32 * GIB;
	uintptr_t buffer;
	size_t attached = attach_stack(align, &buffer);

	(void)state;
	assert_in_range(attached, buffer % align + page_size(), align - page_size());
}

static void an_attachment_too_wide_to_fit_is_retried_at_page_size(void **state)
{
	uintptr_t buffer = (uintptr_t)__builtin_frame_address(0);
	size_t everything = (size_t)1 << (64 - __builtin_clzl(buffer));

	(void)state;
	assert_int_equal(attach_stack(everything, &buffer), page_size());
}

struct target {
	struct owner owner;
	uintptr_t addr;
};

static void read_hole(void *arg)
{
	struct target *target = arg;
	char byte;

	regcache_peer_read(open_peer(&target->owner, DEFAULTS), &byte, target->addr, 1, NULL);
}

static void a_hole_raises_sigbus_unless_cma_is_chosen(void **state)
{
	struct regcache_peer_config safe = { .methods = REGCACHE_PEER_CMA | REGCACHE_PEER_FD };
	struct target target = { .owner = owner_start() };
	struct regcache_peer *peer = open_peer(&target.owner, safe);
	char byte;

	(void)state;
	target.addr = owner_map(&target.owner, 0, 3 * page_size(), 1) + page_size();
	assert_int_equal(in_child(read_hole, &target), 0);
	owner_unmap(&target.owner, target.addr, page_size());
	assert_int_equal(WTERMSIG(in_child(read_hole, &target)), SIGBUS);
	assert_int_equal(regcache_peer_read(peer, &byte, target.addr, 1, NULL), -EFAULT);
	part(&target.owner, peer);
}

static void outlive_owner(void *arg)
{
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, page_size(), 1);
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	const struct regcache_peer_mapping *mapping;
	void *local;

	(void)arg;
	assert_int_equal(regcache_peer_map(peer, base, 1, READ_WRITE, &local, &mapping), 0);
	assert_int_equal(regcache_peer_check(peer, mapping), 0);
	owner_stop(&owner);
	assert_int_equal(regcache_peer_check(peer, mapping), -ESRCH);
	/* The stand-in learns of the exit a moment later. */
	for (int i = 0; i < 10000; i++, usleep(1000))
		(void)*(volatile char *)local;
}

static void a_held_mapping_raises_sigbus_once_the_owner_has_gone(void **state)
{
	(void)state;
	assert_int_equal(WTERMSIG(in_child(outlive_owner, NULL)), SIGBUS);
}

static void an_owner_may_decline_xpmem(void **state)
{
	struct owner owner = owner_start_as(NULL, REGCACHE_PEER_NO_XPMEM);

	(void)state;
	expect_refusal(&owner.card, method, -ENOTSUP, "REGCACHE_PEER_NO_XPMEM", "flag");
	owner_stop(&owner);
}

int main(void)
{
	const struct CMUnitTest all[] = {
		cmocka_unit_test(xpmem_is_chosen_first_and_follows_a_remap_without_a_miss),
		cmocka_unit_test(a_stack_buffer_rounded_past_the_top_is_clamped),
		cmocka_unit_test(an_attachment_too_wide_to_fit_is_retried_at_page_size),
		cmocka_unit_test(a_hole_raises_sigbus_unless_cma_is_chosen),
		cmocka_unit_test(a_held_mapping_raises_sigbus_once_the_owner_has_gone),
		cmocka_unit_test(an_owner_may_decline_xpmem),
	};

	method = REGCACHE_PEER_XPMEM;
	return cmocka_run_group_tests(all, need_method, NULL);
}
