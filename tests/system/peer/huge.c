/* SPDX-License-Identifier: BSD-2-Clause */
/* More than one system call can move. Usage: peer-huge cma|fd */
#include "owner.h"

#define LEN (3 * GIB)
/* Odd, so that the marks fall at all offsets in a page. */
#define STRIDE (MIB - 3)

static void mark(struct job *job)
{
	for (size_t at = LEN - 8; at < LEN; at -= STRIDE)
		memcpy((char *)job->addr + at, &(uint64_t){ at + job->seed }, 8);
}

static void count_wrong_marks(struct job *job)
{
	for (size_t at = LEN - 8; at < LEN; at -= STRIDE)
		job->flags += !!memcmp((char *)job->addr + at, &(uint64_t){ at + job->seed }, 8);
}

static void three_gibibytes_go_each_way(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	struct job theirs = { .addr = owner_map(&owner, 0, LEN, 0), .seed = 1 };
	char *buffer = map_fenced(LEN);
	struct job ours = { .addr = (uintptr_t)buffer, .seed = 1 };
	size_t done;

	(void)state;
	madvise(buffer, LEN, MADV_HUGEPAGE);
	owner_run(&owner, mark, theirs);
	assert_int_equal(regcache_peer_read(peer, buffer, theirs.addr, LEN, &done), 0);
	assert_int_equal(done, LEN);
	count_wrong_marks(&ours);
	assert_int_equal(ours.flags, 0);

	/* Untouched pages cost nothing to read from. */
	madvise(buffer, LEN, MADV_DONTNEED);
	madvise(buffer, LEN, MADV_NOHUGEPAGE);
	ours.seed = theirs.seed = 2;
	mark(&ours);
	assert_int_equal(regcache_peer_write(peer, theirs.addr, buffer, LEN, &done), 0);
	assert_int_equal(done, LEN);
	assert_int_equal(owner_run(&owner, count_wrong_marks, theirs).flags, 0);
	unmap_fenced(buffer, LEN);
	part(&owner, peer);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest all[] = { cmocka_unit_test(three_gibibytes_go_each_way) };

	if ((size_t)sysconf(_SC_PHYS_PAGES) * page_size() < 7 * GIB) {
		print_message("skipped: it needs 7 GiB of memory\n");
		return EXIT_SKIP;
	}
	choose_method(argv[argc - 1]);
	return cmocka_run_group_tests(all, need_method, NULL);
}
