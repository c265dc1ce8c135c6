/* SPDX-License-Identifier: BSD-2-Clause */
/* What every method must do. Usage: peer-transfers xpmem|cma|fd */
#include "owner.h"

static void bytes_arrive_at_any_length_and_alignment(void **state)
{
	static const size_t lens[] = { 1, 7, 4095, 4097, 65536, MIB + 13 };
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, 2 * MIB, 0);
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	char *ours = malloc(2 * MIB), edge[2];
	size_t done = 1;

	(void)state;
	assert_int_equal(regcache_peer_read(peer, NULL, 0, 0, &done), 0);
	assert_int_equal(done, 0);
	for (size_t i = 0; i < COUNT(lens); i++) {
		uintptr_t at = base + 4093;

		fill(ours + i, lens[i], i + 1);
		assert_int_equal(regcache_peer_write(peer, at, ours + i, lens[i], &done), 0);
		assert_int_equal(done, lens[i]);
		owner_expect(&owner, at, lens[i], i + 1);
		expect_read(peer, at, lens[i], i + 1);
		assert_int_equal(regcache_peer_read(peer, edge, at - 1, 1, NULL), 0);
		assert_int_equal(regcache_peer_read(peer, edge + 1, at + lens[i], 1, NULL), 0);
		assert_memory_equal(edge, "\0", 2);
	}
	free(ours);
	part(&owner, peer);
}

/* Cuts a range into `count` pieces, some of them empty. */
static void cut(uintptr_t base, size_t len, struct iovec *iov, size_t count, uint64_t seed)
{
	for (size_t i = 0; i < count; i++) {
		size_t piece = i % 7 ? next_random(&seed) % (2 * len / (count - i)) : 0;

		iov[i] = (struct iovec){ (void *)base, i == count - 1 ? len : piece };
		base += iov[i].iov_len;
		len -= iov[i].iov_len;
	}
}

static void vectors_of_different_shapes_exceed_iov_max(void **state)
{
	static struct iovec local[3000], remote[1500];
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, MIB, 1);
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	char *ours = calloc(1, MIB);
	size_t done;

	(void)state;
	cut((uintptr_t)ours, MIB, local, COUNT(local), 1);
	cut(base, MIB, remote, COUNT(remote), 2);
	assert_int_equal(
		regcache_peer_readv(peer, local, COUNT(local), remote, COUNT(remote), &done), 0);
	assert_int_equal(done, MIB);
	assert_true(matches(ours, MIB, 1, 0));

	fill(ours, MIB, 2);
	assert_int_equal(regcache_peer_writev(peer, remote, COUNT(remote),
					      &(struct iovec){ ours, MIB }, 1, &done),
			 0);
	owner_expect(&owner, base, MIB, 2);

	remote[0] = (struct iovec){ (void *)(base + 5000), 100 };
	remote[1] = (struct iovec){ (void *)base, 50 };
	assert_int_equal(
		regcache_peer_readv(peer, &(struct iovec){ ours, 150 }, 1, remote, 2, &done), 0);
	assert_true(matches(ours, 100, 2, 5000) && matches(ours + 100, 50, 2, 0));
	assert_int_equal(
		regcache_peer_readv(peer, &(struct iovec){ ours, 149 }, 1, remote, 2, &done),
		-EINVAL);
	assert_int_equal(done, 0);
	free(ours);
	part(&owner, peer);
}

static void a_hole_in_mid_range_gives_efault_and_the_bytes_done(void **state)
{
	size_t page = page_size(), done;
	uintptr_t base = reserve(9 * page);
	struct regcache_peer *peer;
	struct owner owner;
	char *ours;

	(void)state;
	owner = owner_start();
	peer = open_peer(&owner, DEFAULTS);
	ours = calloc(9, page);
	owner_map(&owner, base, 4 * page, 1);
	owner_map(&owner, base + 5 * page, 4 * page, 2);
	owner_unmap(&owner, base + 4 * page, page);
	assert_int_equal(regcache_peer_read(peer, ours, base + 10, 8 * page, &done), -EFAULT);
	assert_int_equal(done, 4 * page - 10);
	assert_true(matches(ours, done, 1, 10));

	fill(ours, 9 * page, 3);
	assert_int_equal(regcache_peer_write(peer, base, ours, 9 * page, &done), -EFAULT);
	assert_int_equal(done, 4 * page);
	owner_expect(&owner, base, 4 * page, 3);
	owner_expect(&owner, base + 5 * page, 4 * page, 2);
	free(ours);
	part(&owner, peer);
}

static void addresses_that_no_process_has_give_efault(void **state)
{
	static const uintptr_t wild[] = { 0, 16, UINTPTR_MAX / 2, UINTPTR_MAX - 3 };
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	uint64_t word = 0;

	(void)state;
	for (size_t i = 0; i < COUNT(wild); i++) {
		size_t done = 1;

		assert_int_equal(regcache_peer_read(peer, &word, wild[i], 8, &done), -EFAULT);
		assert_int_equal(done, 0);
		assert_int_equal(regcache_peer_write(peer, wild[i], &word, 8, NULL), -EFAULT);
	}
	part(&owner, peer);
}

static void a_read_after_a_remap_sees_the_new_pages(void **state)
{
	struct owner owner = owner_start();
	uintptr_t base = owner_map(&owner, 0, 64 * KIB, 1);
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);

	(void)state;
	for (uint64_t seed = 1; seed < 5; seed++) {
		expect_read(peer, base, 64 * KIB, seed);
		owner_map(&owner, base, 64 * KIB, seed + 1);
	}
	part(&owner, peer);
}

static void expect_gone(const struct owner *owner, struct regcache_peer *peer, uintptr_t base)
{
	const struct regcache_peer_mapping *mapping;
	uint64_t word = 7;
	size_t done = 1;
	void *local;

	assert_int_equal(regcache_peer_read(peer, &word, base, 8, &done), -ESRCH);
	assert_true(word == 7 && done == 0);
	assert_int_equal(regcache_peer_write(peer, base, &word, 8, NULL), -ESRCH);
	assert_int_equal(regcache_peer_map(peer, base, 8, READ_WRITE, &local, &mapping), -ESRCH);
	assert_int_equal(regcache_peer_check(peer, NULL), -ESRCH);
	expect_refusal(&owner->card, method, -ESRCH, "exited or called exec", "new card");
}

enum ending {
	EXIT,
	EXEC,
	EXEC_FROM_THREAD
};

static void end_owner(struct owner owner, enum ending ending)
{
	uintptr_t base = owner_map(&owner, 0, 64 * KIB, 1);
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	siginfo_t info;

	expect_read(peer, base, 64 * KIB, 1);
	assert_int_equal(regcache_peer_check(peer, NULL), 0);
	if (ending == EXIT) {
		kill(owner.pid, SIGKILL);
		assert_int_equal(waitid(P_PID, (id_t)owner.pid, &info, WEXITED | WNOWAIT), 0);
	} else {
		owner_exec(&owner, ending == EXEC_FROM_THREAD);
	}
	expect_gone(&owner, peer, base);
	owner_stop(&owner);
	expect_gone(&owner, peer, base);
	assert_int_equal(regcache_peer_close(peer), 0);
}

static void an_owner_that_has_exited_gives_esrch(void **state)
{
	(void)state;
	end_owner(owner_start(), EXIT);
	end_owner(owner_start_threaded(), EXIT);
}

static void an_owner_that_has_called_exec_gives_esrch(void **state)
{
	(void)state;
	end_owner(owner_start(), EXEC);
	end_owner(owner_start(), EXEC_FROM_THREAD);
	end_owner(owner_start_threaded(), EXEC);
}

struct inherited {
	struct regcache_peer *peer;
	uintptr_t base;
};

static void read_and_close(void *arg)
{
	struct inherited *from = arg;

	expect_read(from->peer, from->base, 64 * KIB, 1);
	assert_int_equal(regcache_peer_close(from->peer), 0);
}

static void a_forked_child_uses_and_closes_its_parents_peer(void **state)
{
	struct owner owner = owner_start();
	struct inherited shared = { open_peer(&owner, DEFAULTS), owner_map(&owner, 0, MIB, 1) };

	(void)state;
	expect_read(shared.peer, shared.base, MIB, 1);
	assert_int_equal(in_child(read_and_close, &shared), 0);
	expect_read(shared.peer, shared.base, MIB, 1);
	part(&owner, shared.peer);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest all[] = {
		cmocka_unit_test(bytes_arrive_at_any_length_and_alignment),
		cmocka_unit_test(vectors_of_different_shapes_exceed_iov_max),
		cmocka_unit_test(a_hole_in_mid_range_gives_efault_and_the_bytes_done),
		cmocka_unit_test(addresses_that_no_process_has_give_efault),
		cmocka_unit_test(a_read_after_a_remap_sees_the_new_pages),
		cmocka_unit_test(an_owner_that_has_exited_gives_esrch),
		cmocka_unit_test(an_owner_that_has_called_exec_gives_esrch),
		cmocka_unit_test(a_forked_child_uses_and_closes_its_parents_peer),
	};

	choose_method(argv[argc - 1]);
	/* There a hole raises SIGBUS, which xpmem.c shows. */
	if (method == REGCACHE_PEER_XPMEM)
		cmocka_set_skip_filter("a_hole_*");
	return cmocka_run_group_tests(all, need_method, NULL);
}
