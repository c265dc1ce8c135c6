/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocating, exporting and withdrawing fd-backed memory. */
#include "owner.h"

#include <regcache/monitor.h>

#include <fcntl.h>
#include <sys/resource.h>

#define WITH_CMA ((struct regcache_peer_config){ .methods = REGCACHE_PEER_FD | REGCACHE_PEER_CMA })
#define LEN (64 * KIB)

static void job_alloc(struct job *job)
{
	void *addr;

	assert_int_equal(regcache_peer_alloc(job->len, 0, &addr), 0);
	fill(addr, job->len, job->seed);
	job->addr = (uintptr_t)addr;
}

static void job_free(struct job *job)
{
	assert_int_equal(regcache_peer_free((void *)job->addr), 0);
}

static void job_withdraw(struct job *job)
{
	assert_int_equal(regcache_peer_withdraw((void *)job->addr), 0);
}

/* With no monitor, so that only the directory stands between a peer and the old pages. */
static struct job export_unwatched(struct owner *owner, uintptr_t at, size_t len, uint64_t seed)
{
	struct job job = { .addr = at, .len = len, .seed = seed, .flags = REGCACHE_PEER_UNWATCHED };

	return owner_run(owner, job_map_exported, job);
}

static int try_map(struct regcache_peer *peer, uintptr_t addr, size_t len, uint32_t access)
{
	const struct regcache_peer_mapping *mapping;
	void *local;
	int err = regcache_peer_map(peer, addr, len, access, &local, &mapping);

	if (!err)
		regcache_peer_unmap(peer, mapping);
	return err;
}

static int sealed_file(size_t len, unsigned int flags)
{
	int fd = memfd_create("test", MFD_ALLOW_SEALING | flags);

	assert_int_equal(ftruncate(fd, (off_t)len), 0);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	return fd;
}

static void a_withdrawn_range_is_left_to_cma_and_its_mapping_goes(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, WITH_CMA);
	struct job job = export_unwatched(&owner, 0, LEN, 1);
	size_t before = shared_bytes();

	(void)state;
	expect_read(peer, job.addr, LEN, 1);
	assert_int_equal(shared_bytes(), before + LEN);
	owner_run(&owner, job_withdraw, job);
	job.seed = 2;
	owner_run(&owner, job_map_private, job);
	expect_read(peer, job.addr, LEN, 2);
	assert_int_equal(try_map(peer, job.addr, LEN, READ_WRITE), -ENOENT);
	assert_int_equal(shared_bytes(), before);
	part(&owner, peer);
}

static void an_export_replaces_all_that_it_overlaps(void **state)
{
	uintptr_t base = reserve(4 * LEN);
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	const struct regcache_peer_mapping *held;
	void *local;

	(void)state;
	export_unwatched(&owner, base + 3 * LEN, LEN, 1);
	export_unwatched(&owner, base, 2 * LEN, 2);
	export_unwatched(&owner, base + 2 * LEN, LEN, 3);
	expect_read(peer, base + 2 * LEN, LEN, 3);
	assert_int_equal(regcache_peer_map(peer, base, 2 * LEN, READ_WRITE, &local, &held), 0);
	assert_int_equal(regcache_peer_check(peer, held), 0);

	export_unwatched(&owner, base + LEN, 2 * LEN, 4);
	expect_read(peer, base + LEN, 2 * LEN, 4);
	expect_read(peer, base + 3 * LEN, LEN, 1);
	assert_int_equal(try_map(peer, base, LEN, READ_WRITE), -ENOENT);
	assert_int_equal(try_map(peer, base + 2 * LEN, 2 * LEN, READ_WRITE), -ENOENT);
	assert_int_equal(regcache_peer_check(peer, held), -ESTALE);
	assert_true(matches(local, 2 * LEN, 2, 0));
	regcache_peer_unmap(peer, held);
	part(&owner, peer);
}

static void job_discard(struct job *job)
{
	assert_int_equal(madvise((void *)job->addr, job->len, MADV_DONTNEED), 0);
}

static void a_range_remapped_without_a_withdrawal_is_noticed(void **state)
{
	struct regcache_monitor_info hooks = { .size = sizeof(hooks) };
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, WITH_CMA);
	struct job job = owner_run(&owner, job_alloc, (struct job){ .len = LEN, .seed = 1 });
	struct job kept = owner_run(&owner, job_alloc, (struct job){ .len = LEN, .seed = 3 });

	(void)state;
	if (regcache_monitor_try("hooks", &hooks)) {
		part(&owner, peer);
		skip_because(hooks.reason);
	}
	expect_read(peer, job.addr, LEN, 1);
	job.seed = 2;
	owner_run(&owner, job_map_private, job);
	expect_read(peer, job.addr, LEN, 2);
	assert_int_equal(try_map(peer, job.addr, LEN, READ_WRITE), -ENOENT);

	/* The monitor reports this too, but a shared mapping keeps its pages. */
	owner_run(&owner, job_discard, kept);
	assert_int_equal(try_map(peer, kept.addr, LEN, READ_WRITE), 0);
	expect_read(peer, kept.addr, LEN, 3);
	part(&owner, peer);
}

static void job_fill(struct job *job)
{
	fill((void *)job->addr, job->len, job->seed);
}

static void one_transfer_uses_mappings_where_there_are_some_and_cma_between(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, WITH_CMA);
	struct job all = owner_run(&owner, job_map_private, (struct job){ .len = 5 * LEN });
	char *ours = malloc(5 * LEN);

	(void)state;
	owner_map(&owner, all.addr + LEN, LEN, 0);
	owner_map(&owner, all.addr + 3 * LEN, LEN, 0);
	all.seed = 1;
	owner_run(&owner, job_fill, all);
	expect_read(peer, all.addr, 5 * LEN, 1);
	fill(ours, 5 * LEN, 2);
	assert_int_equal(regcache_peer_write(peer, all.addr, ours, 5 * LEN, NULL), 0);
	owner_expect(&owner, all.addr, 5 * LEN, 2);
	assert_int_equal(stats_of(regcache_peer_cache(peer)).misses, 2);
	assert_int_equal(stats_of(regcache_peer_cache(peer)).hits, 2);
	free(ours);
	part(&owner, peer);
}

static void free_gives_the_pages_back_though_a_peer_has_them_mapped(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	struct job job = owner_run(&owner, job_alloc, (struct job){ .len = 1, .seed = 1 });
	const struct regcache_peer_mapping *mapping;
	unsigned char resident;
	void *local;

	(void)state;
	assert_int_equal(regcache_peer_map(peer, job.addr, 1, READ_WRITE, &local, &mapping), 0);
	assert_true(!mincore(local, 1, &resident) && resident & 1);
	owner_run(&owner, job_free, job);
	assert_true(!mincore(local, 1, &resident) && !(resident & 1));
	regcache_peer_unmap(peer, mapping);
	part(&owner, peer);
}

static void job_export_read_only_slice(struct job *job)
{
	int fd = sealed_file(4 * job->len, job->flags);
	char *file = mmap(NULL, 4 * job->len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	size_t offset = job->len + 5001;

	if (file == MAP_FAILED)
		return;
	fill(file + offset, job->len, 1);
	assert_int_equal(mprotect(file, 4 * job->len, PROT_READ), 0);
	assert_int_equal(regcache_peer_export(file + offset, job->len, fd, offset, 0), 0);
	job->addr = (uintptr_t)file + offset;
}

static void use_read_only_slice(size_t len, uint32_t memfd_flags)
{
	struct owner owner = owner_start();
	struct regcache_peer *peer =
		open_peer(&owner, (struct regcache_peer_config){ .align = page_size() });
	struct job job = { .len = len, .flags = memfd_flags };

	job = owner_run(&owner, job_export_read_only_slice, job);
	if (!job.addr) {
		part(&owner, peer);
		skip_because("no huge pages are reserved; the guest runs this test");
	}
	expect_read(peer, job.addr, 100, 1);
	expect_read(peer, job.addr, len, 1);
	assert_int_equal(try_map(peer, job.addr - 1, 2, REGCACHE_REMOTE_READ), -ENOENT);
	assert_int_equal(try_map(peer, job.addr, len + 1, REGCACHE_REMOTE_READ), -ENOENT);
	assert_int_equal(try_map(peer, job.addr, len, READ_WRITE), -EACCES);
	assert_int_equal(regcache_peer_write(peer, job.addr, "x", 1, NULL), -EFAULT);
	part(&owner, peer);
}

static void an_unaligned_read_only_slice_is_served_as_such(void **state)
{
	(void)state;
	use_read_only_slice(LEN, 0);
}

static void huge_pages_can_be_exported(void **state)
{
	(void)state;
	use_read_only_slice(2 * MIB, MFD_HUGETLB);
}

static void make_bad_exports(void *arg)
{
	int unsealed = memfd_create("test", MFD_ALLOW_SEALING), fd = sealed_file(LEN, 0);
	int other = sealed_file(LEN, 0), descriptors;
	char *shared = mmap(NULL, 2 * LEN, PROT_READ, MAP_SHARED, fd, 0);
	char *private = mmap(NULL, LEN, PROT_READ, MAP_PRIVATE, fd, 0);
	void *addr, *untouched = arg;

	assert_int_equal(regcache_peer_alloc(LEN, 0, &addr), 0);
	descriptors = open_descriptors();
	assert_int_equal(regcache_peer_export(shared, LEN, -1, 0, 0), -EBADF);
	assert_int_equal(regcache_peer_export(shared, LEN, unsealed, 0, 0), -EPERM);
	assert_int_equal(regcache_peer_export(shared, LEN + 1, fd, 0, 0), -ERANGE);
	assert_int_equal(regcache_peer_export(shared, LEN, other, 0, 0), -EFAULT);
	assert_int_equal(regcache_peer_export(shared, 1, fd, 1, 0), -EFAULT);
	assert_int_equal(regcache_peer_export(private, LEN, fd, 0, 0), -EFAULT);
	assert_int_equal(regcache_peer_export(shared, 0, fd, 0, 0), -EINVAL);
	assert_int_equal(regcache_peer_export(shared, LEN, fd, 0, 1), -EINVAL);
	assert_int_equal(regcache_peer_withdraw(shared), -ENOENT);
	assert_int_equal(regcache_peer_withdraw(addr), -EINVAL);
	assert_int_equal(regcache_peer_free((char *)addr + 1), -ENOENT);

	assert_int_equal(regcache_peer_export(shared, LEN, fd, 0, 0), 0);
	assert_int_equal(regcache_peer_export(shared, LEN, fd, 0, 0), 0);
	assert_int_equal(regcache_peer_free(shared), -EINVAL);
	assert_int_equal(regcache_peer_withdraw(shared), 0);

	assert_int_equal(regcache_peer_alloc(0, 0, &untouched), -EINVAL);
	assert_int_equal(regcache_peer_alloc(SIZE_MAX, 0, &untouched), -ENOMEM);
	assert_int_equal(regcache_peer_alloc(SIZE_MAX / 4, 0, &untouched), -ENOMEM);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ GIB, GIB });
	assert_int_equal(regcache_peer_alloc(2 * GIB, 0, &untouched), -EFBIG);
	assert_ptr_equal(untouched, arg);
	assert_int_equal(open_descriptors(), descriptors);
}

static void bad_exports_are_refused_and_leak_nothing(void **state)
{
	assert_int_equal(in_child(make_bad_exports, state), 0);
}

static void job_fill_the_directory(struct job *job)
{
	struct rlimit files;
	void *addr;
	int err;

	getrlimit(RLIMIT_NOFILE, &files);
	/* Filling it is quadratic, and slow under a sanitizer. Descriptors run out first there. */
	files.rlim_cur = SANITIZED ? 256 : files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	while (!(err = regcache_peer_alloc(1, REGCACHE_PEER_UNWATCHED, &addr))) {
		fill(addr, 64, ++job->seed);
		job->addr = (uintptr_t)addr;
	}
	assert_true(err == -ENOSPC ? job->seed == 4096 : err == -EMFILE);
}

static void a_full_directory_refuses_more_and_still_serves(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	struct job last = owner_run(&owner, job_fill_the_directory, (struct job){ 0 });

	(void)state;
	expect_read(peer, last.addr, 64, last.seed);
	owner_run(&owner, job_free, last);
	last = owner_run(&owner, job_fill_the_directory, (struct job){ .seed = last.seed - 1 });
	expect_read(peer, last.addr, 64, last.seed);
	part(&owner, peer);
}

static void meddle(void *arg)
{
	struct job *job = arg, own = { .len = LEN, .flags = REGCACHE_PEER_UNWATCHED };

	assert_int_equal(regcache_peer_free((void *)job->addr), -ENOENT);
	own.addr = job->addr;
	job_map_exported(&own);
	job_make_card(job);
}

static void job_fork_and_meddle(struct job *job)
{
	assert_int_equal(in_child(meddle, job), 0);
}

static void an_owners_child_cannot_disturb_its_exports(void **state)
{
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	struct job job = owner_run(&owner, job_alloc, (struct job){ .len = LEN, .seed = 1 });

	(void)state;
	owner_run(&owner, job_fork_and_meddle, job);
	expect_read(peer, job.addr, LEN, 1);
	part(&owner, peer);
}

#define TURNS (SANITIZED ? 500 : 3000)

/* Each turn's export is full of its number, which is announced once the export has returned. */
static void job_churn(struct job *job)
{
	_Atomic uint64_t *announced = (_Atomic uint64_t *)(uintptr_t)job->seed;

	for (uint64_t turn = 1; turn <= TURNS; turn++) {
		int fd = sealed_file(LEN, 0);
		uint64_t *words = mmap((void *)job->addr, LEN, PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_FIXED, fd, 0);

		for (size_t i = 0; i < LEN / 8; i++)
			words[i] = turn;
		assert_int_equal(regcache_peer_export(words, LEN, fd, 0, REGCACHE_PEER_UNWATCHED),
				 0);
		*announced = turn;
		usleep(20);
		if (turn % 2) {
			job_withdraw(job);
			fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LEN);
		}
		close(fd);
	}
}

static void reads_that_race_with_replacement_never_succeed_with_old_bytes(void **state)
{
	_Atomic uint64_t *announced =
		mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct job job = { .addr = reserve(LEN), .seed = (uintptr_t)announced };
	struct owner owner = owner_start();
	struct regcache_peer *peer = open_peer(&owner, DEFAULTS);
	static uint64_t words[LEN / 8];
	size_t served = 0;

	(void)state;
	owner_begin(&owner, job_churn, job);
	while (owner_is_busy(&owner)) {
		uint64_t floor = *announced;
		int err = regcache_peer_read(peer, words, job.addr, LEN, NULL);

		if (err == -EFAULT || err == -ESTALE)
			continue;
		assert_int_equal(err, 0);
		assert_true(words[0] && words[0] >= floor);
		assert_int_equal(words[COUNT(words) - 1], words[0]);
		served++;
	}
	owner_finish(&owner);
	assert_true(served > 0);
	assert_int_equal(regcache_peer_check(peer, NULL), 0);
	assert_in_range(stats_of(regcache_peer_cache(peer)).regions, 0, 1);
	part(&owner, peer);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest all[] = {
		cmocka_unit_test(a_withdrawn_range_is_left_to_cma_and_its_mapping_goes),
		cmocka_unit_test(an_export_replaces_all_that_it_overlaps),
		cmocka_unit_test(one_transfer_uses_mappings_where_there_are_some_and_cma_between),
		cmocka_unit_test(free_gives_the_pages_back_though_a_peer_has_them_mapped),
		cmocka_unit_test(an_unaligned_read_only_slice_is_served_as_such),
		cmocka_unit_test(huge_pages_can_be_exported),
		cmocka_unit_test(bad_exports_are_refused_and_leak_nothing),
		cmocka_unit_test(a_full_directory_refuses_more_and_still_serves),
		cmocka_unit_test(an_owners_child_cannot_disturb_its_exports),
		cmocka_unit_test(reads_that_race_with_replacement_never_succeed_with_old_bytes),
		cmocka_unit_test(a_range_remapped_without_a_withdrawal_is_noticed),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	method = REGCACHE_PEER_FD;
	return cmocka_run_group_tests(all, need_method, NULL);
}
