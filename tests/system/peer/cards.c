/* SPDX-License-Identifier: BSD-2-Clause */
/* Cards that must be refused, and arguments likewise. */
#include "owner.h"

#include <sys/resource.h>

static void any_flipped_bit_is_noticed(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer_card card = { 0 };

	(void)state;
	expect_refusal(&card, REGCACHE_PEER_CMA, -EBADMSG, "damaged", "128 bytes");
	for (size_t bit = 0; bit < 8 * sizeof(card); bit++) {
		card = owner.card;
		card.words[bit / 64] ^= UINT64_C(1) << bit % 64;
		expect_refusal(&card, REGCACHE_PEER_CMA, -EBADMSG, "damaged", "128 bytes");
	}
	owner_stop(&owner);
}

/* The card that another version or machine would make: the format is fixed, and this pins it. */
static struct regcache_peer_card altered(struct regcache_peer_card card, size_t byte)
{
	unsigned char *bytes = (unsigned char *)&card;
	uint64_t sum = UINT64_C(0xcbf29ce484222325);

	bytes[byte] ^= 2;
	for (size_t i = 0; i < sizeof(card) - 8; i++)
		sum = (sum ^ bytes[i]) * UINT64_C(0x100000001b3);
	card.words[15] = sum;
	return card;
}

static void cards_of_other_versions_and_machines_are_told_apart(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer_card newer = altered(owner.card, 4), foreign = altered(owner.card, 8);

	(void)state;
	expect_refusal(&newer, REGCACHE_PEER_FD, -EPROTONOSUPPORT, "version", "same version");
	expect_refusal(&foreign, REGCACHE_PEER_FD, -EREMOTE, "another machine", "network");
	owner_stop(&owner);
}

static void without_xpmem_the_other_methods_are_chosen(void **state)
{
	struct regcache_peer_method_info info = { .size = sizeof(info) };
	struct regcache_peer *peer;
	struct owner owner;

	(void)state;
	if (!regcache_peer_try(NULL, REGCACHE_PEER_XPMEM, &info))
		skip_because("this machine has XPMEM");
	assert_string_equal(info.name, "xpmem");
	assert_non_null(strstr(info.reason, "xpmem"));
	owner = owner_start();
	expect_refusal(&owner.card, REGCACHE_PEER_XPMEM, -ENOTSUP, "(in the peer)", "module");
	assert_int_equal(regcache_peer_open(&owner.card, 0, &peer), 0);
	assert_int_equal(regcache_peer_methods(peer), REGCACHE_PEER_CMA | REGCACHE_PEER_FD);
	part(&owner, peer);
}

static void bad_arguments_are_refused(void **state)
{
	const struct regcache_peer_config bad[] = {
		{ .size = 0 },
		{ sizeof(*bad), .methods = 8 },
		{ sizeof(*bad), .flags = 1 },
		{ sizeof(*bad), .align = 3 * MIB },
		{ sizeof(*bad), .align = 512 },
	};
	struct regcache_peer_method_info info = { .size = sizeof(info) };
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS), *none;
	struct iovec overflow[] = { { &info, SIZE_MAX }, { &info, 2 } };
	const struct regcache_peer_mapping *mapping;
	void *local;

	(void)state;
	for (size_t i = 0; i < COUNT(bad); i++)
		assert_int_equal(regcache_peer_open_ex(&owner.card, &bad[i], &none), -EINVAL);
	assert_int_equal(regcache_peer_open(NULL, 0, &none), -EINVAL);
	assert_int_equal(regcache_peer_make_card(REGCACHE_PEER_CMA, &owner.card), -EINVAL);
	assert_int_equal(regcache_peer_make_card(0, NULL), -EINVAL);
	assert_int_equal(regcache_peer_try(NULL, 0, &info), -EINVAL);
	assert_int_equal(regcache_peer_try(NULL, 3, &info), -EINVAL);
	assert_int_equal(regcache_peer_try(NULL, REGCACHE_PEER_FD, NULL), -EINVAL);
	assert_int_equal(regcache_peer_read(NULL, &info, MIB, 1, NULL), -EINVAL);
	assert_int_equal(regcache_peer_readv(peer, overflow, 2, overflow, 2, NULL), -EINVAL);
	assert_int_equal(regcache_peer_readv(peer, NULL, 1, NULL, 1, NULL), -EINVAL);
	assert_int_equal(regcache_peer_map(peer, MIB, 0, READ_WRITE, &local, &mapping), -EINVAL);
	assert_int_equal(regcache_peer_map(peer, MIB, 1, 1u << 9, &local, &mapping), -EINVAL);
	assert_int_equal(regcache_peer_map(peer, MIB, 1, READ_WRITE, &local, &mapping), -ENOTSUP);
	part(&owner, peer);
}

static void forbid_files(void)
{
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, 0 });
}

static void an_owner_that_cannot_have_a_memfd_still_offers_cma(void **state)
{
	struct owner owner = owner_start_as(forbid_files, REGCACHE_PEER_NO_XPMEM);
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);

	(void)state;
	expect_refusal(&owner.card, REGCACHE_PEER_FD, -ENOTSUP, "memfd", "ulimit -f");
	expect_read(peer, owner_map(&owner, 0, KIB, 1), KIB, 1);
	part(&owner, peer);
}

static void hundreds_of_peers_share_one_cache_and_cost_a_descriptor_each(void **state)
{
	struct regcache_peer_config config = { .methods = REGCACHE_PEER_CMA | REGCACHE_PEER_FD };
	struct owner owner = owner_start();
	int before = open_descriptors();
	struct regcache_peer *peers[300];

	(void)state;
	for (size_t i = 0; i < COUNT(peers); i++) {
		peers[i] = open_peer(&owner, config);
		assert_ptr_equal(regcache_peer_cache(peers[i]), regcache_peer_cache(peers[0]));
	}
	assert_in_range(open_descriptors(), before, before + COUNT(peers));
	for (size_t i = 0; i < COUNT(peers); i++)
		assert_int_equal(regcache_peer_close(peers[i]), 0);
	assert_int_equal(open_descriptors(), before);
	owner_stop(&owner);
}

int main(void)
{
	const struct CMUnitTest all[] = {
		cmocka_unit_test(any_flipped_bit_is_noticed),
		cmocka_unit_test(cards_of_other_versions_and_machines_are_told_apart),
		cmocka_unit_test(without_xpmem_the_other_methods_are_chosen),
		cmocka_unit_test(bad_arguments_are_refused),
		cmocka_unit_test(an_owner_that_cannot_have_a_memfd_still_offers_cma),
		cmocka_unit_test(hundreds_of_peers_share_one_cache_and_cost_a_descriptor_each),
	};

	method = REGCACHE_PEER_CMA;
	return cmocka_run_group_tests(all, need_method, NULL);
}
