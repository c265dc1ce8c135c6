/* SPDX-License-Identifier: BSD-2-Clause */
/* REGCACHE_GET_KEEP trusts one shared mapping, in one cache, for as long as it is mapped. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "faults.h"

#define POOL (16 * PAGE)

static struct pinned pins;

/* Returns the file, which is mapped at `addr`. */
static int map_file_at(char *addr, size_t len)
{
	int fd = memfd_create("pool", 0);

	assert_int_equal(ftruncate(fd, (off_t)len), 0);
	assert_ptr_equal(mmap(addr, len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
			 addr);
	return fd;
}

static char *begin(const struct regcache_config *config)
{
	char *pool = map_quiet(4 * POOL);

	pins = open_pinned(config);
	pool += -(uintptr_t)pool % (2 * POOL);
	close(map_file_at(pool, POOL));
	return pool;
}

static void vouch(struct regcache *cache, void *addr, size_t len)
{
	const struct regcache_request req = { .size = sizeof(req),
					      .addr = (uintptr_t)addr,
					      .len = len,
					      .access = REGCACHE_LOCAL_WRITE,
					      .flags = REGCACHE_GET_KEEP };
	const struct regcache_region *region;

	assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
	assert_int_equal(regcache_check(cache, region), 0);
	regcache_put(cache, region);
}

/* A truncation, which no monitor sees, must not make it stale. */
static void assert_untrusted(struct pinned cache, int fd, char *addr, size_t len)
{
	assert_false(is_kept(cache, addr, len));
	assert_int_equal(ftruncate(fd, 0) | ftruncate(fd, (off_t)POOL), 0);
	assert_true(transfer(cache, addr, len));
}

static void plain_gets_hit_inside_the_pool(void)
{
	char *pool = begin(CONFIG(.log = record_log));
	uint64_t misses;

	assert_false(is_kept(pins, pool, PAGE));
	assert_int_equal(times_logged("REGCACHE_GET_KEEP"), 1);
	vouch(pins.cache, pool, POOL);
	misses = stats_of(pins.cache).misses;
	vouch(pins.cache, pool, POOL);
	for (size_t at = 0; at < POOL; at += PAGE)
		assert_true(transfer(pins, pool + at, PAGE));
	assert_int_equal(stats_of(pins.cache).misses, misses);
}

static void the_trust_outlasts_the_region(void)
{
	char *pool = begin(NULL);

	vouch(pins.cache, pool, POOL);
	assert_int_equal(regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE), 1);
	assert_true(is_kept(pins, pool + PAGE, PAGE));
	assert_int_equal(madvise(pool + PAGE, PAGE, MADV_REMOVE), 0);
	await_kept(pins, pool + PAGE, PAGE);
	assert_int_equal(munmap(pool, PAGE), 0);
	assert_true(is_kept(pins, pool + PAGE, POOL - PAGE));
}

static void the_trust_ends_with_the_mapping(void)
{
	char *pool = begin(NULL);
	const int routes = live_mechanisms(pins.cache) & REGCACHE_MECHANISM_UFFD ? 3 : 2;
	int fd = map_file_at(pool, POOL);

	for (int route = 0; route < routes; route++) {
		const int prot = PROT_READ | PROT_WRITE, flags = MAP_SHARED | MAP_FIXED;

		vouch(pins.cache, pool, POOL);
		assert_true(is_kept(pins, pool, PAGE));
		if (route == 1)
			assert_int_equal(munmap(pool, POOL), 0);
		/* Even the same file at the same place is another mapping. */
		if (route == 2)
			assert_int_equal(rgc_call(RGC_VIA_ASM, SYS_mmap, (long)pool, (long)POOL,
						  prot, flags, fd, 0),
					 pool);
		else
			assert_ptr_equal(mmap(pool, POOL, prot, flags, fd, 0), pool);
		assert_untrusted(pins, fd, pool, PAGE);
	}
}

static void a_change_that_the_host_reports_may_have_been_an_unmap(void)
{
	char *pool = begin(NULL);
	int fd = map_file_at(pool, POOL);

	vouch(pins.cache, pool, POOL);
	regcache_invalidate(pins.cache, 0, (uintptr_t)pool, POOL);
	assert_true(is_kept(pins, pool, POOL));
	assert_int_equal(rgc_call(RGC_VIA_ASM, SYS_mmap, (long)pool, (long)POOL,
				  PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
			 pool);
	regcache_monitor_notify(regcache_monitor_of(pins.cache), (uintptr_t)pool, POOL);
	assert_untrusted(pins, fd, pool, POOL);
}

static void the_trust_does_not_move_with_the_pages(void)
{
	char *pool = begin(NULL);
	int fd = map_file_at(pool + POOL, POOL);

	vouch(pins.cache, pool, POOL);
	assert_ptr_equal(mremap(pool + POOL, POOL, POOL, MREMAP_MAYMOVE | MREMAP_FIXED, pool),
			 pool);
	assert_untrusted(pins, fd, pool, POOL);
}

/* It pins nothing, since an older kernel's io_uring refuses a segment. */
static void a_segment_is_trusted_until_it_is_detached(void)
{
	struct counter counter = { 0 };
	struct regcache *cache = open_cache(counting_backend(&counter), NULL);
	char *pool = map_quiet(POOL);

	if (under(UNDER_EVENTS) && !linux_is_at_least(6, 17))
		skip_because("userfaultfd cannot watch a SysV segment on this kernel");
	for (int round = 0; round < 2; round++) {
		int id = shmget(IPC_PRIVATE, POOL, 0600);

		assert_ptr_equal(shmat(id, pool, SHM_REMAP), pool);
		shmctl(id, IPC_RMID, NULL);
		cycle(cache, pool, POOL, 0);
		assert_false(is_cached(cache, pool, PAGE));
		vouch(cache, pool, POOL);
		assert_true(is_cached(cache, pool, PAGE));
		assert_int_equal(shmdt(pool), 0);
	}
}

static void widening_does_not_carry_the_trust_to_a_neighbour(void)
{
	char *pool =
		begin(CONFIG(.align = under(UNDER_RELOC) ? 0 : 2 * POOL, .flags = REGCACHE_MERGE));
	int fd = map_file_at(pool + POOL, POOL);

	vouch(pins.cache, pool, POOL);
	assert_true(is_kept(pins, pool, POOL));
	assert_untrusted(pins, fd, pool + POOL, POOL);
	if (linux_is_at_least(6, 5)) /* before that, io_uring refuses two files as one buffer */
		assert_untrusted(pins, fd, pool + POOL - PAGE, 2 * PAGE);
}

static void the_backends_alignment_is_trusted_inside_the_mapping(void)
{
	char *pool = begin(NULL);
	struct pinned aligned = { .oracle = open_oracle(8) };

	aligned.oracle->backend.align = 4 * PAGE;
	aligned.cache = open_cache(aligned.oracle->backend, NULL);
	vouch(aligned.cache, pool + PAGE, 1);
	assert_true(is_kept(aligned, pool, 4 * PAGE));
	assert_false(is_kept(aligned, pool + 4 * PAGE, PAGE));
}

static void a_get_of_the_untrusted_rest_leaves_the_pool_watched(void)
{
	char *pool = begin(NULL);

	vouch(pins.cache, pool, POOL / 2);
	regcache_monitor_notify(regcache_monitor_of(pins.cache), (uintptr_t)pool + POOL / 2, PAGE);
	assert_false(is_kept(pins, pool + POOL / 2, PAGE));
	assert_true(is_cached(pins.cache, pool, POOL / 2));
	/* No event comes of this, and only a probe of a range that is known to be registered tells.
	 */
	if (under(UNDER_STRICT)) {
		int id = shmget(IPC_PRIVATE, POOL, 0600);

		assert_int_equal(
			rgc_call(RGC_VIA_ASM, SYS_shmat, id, (long)pool, SHM_REMAP, 0, 0, 0), pool);
		shmctl(id, IPC_RMID, NULL);
	} else {
		replace_stealthily(pins.cache, pool, POOL);
	}
	assert_false(is_cached(pins.cache, pool, PAGE));
}

/* There are more of them than the watch set can tell apart. */
static void each_cache_has_a_trust_of_its_own(void)
{
	char *pool = begin(NULL);
	int fd = map_file_at(pool, POOL);
	struct counter counter = { 0 };
	struct regcache *caches[12];

	for (size_t i = 0; i < COUNT(caches); i++) {
		caches[i] = open_cache(counting_backend(&counter), NULL);
		vouch(caches[i], pool, POOL);
		assert_true(is_cached(caches[i], pool, PAGE));
	}
	assert_untrusted(pins, fd, pool, PAGE);
	for (size_t i = 0; i < COUNT(caches); i++)
		assert_int_equal(regcache_close(caches[i]), 0);

	close(map_file_at(pool + POOL, POOL));
	vouch(pins.cache, pool + POOL, POOL);
	assert_untrusted(pins, fd, pool, PAGE);
	regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE);
	assert_true(is_kept(pins, pool + POOL, PAGE));
}

static void *unmap_unseen(void *over)
{
	char *buf = map_quiet(PAGE);

	while (!*(atomic_bool *)over) {
		cycle(pins.cache, buf, PAGE, 0);
		cycle(pins.cache, buf, PAGE, 0);
		replace_stealthily(pins.cache, buf, PAGE);
	}
	return NULL;
}

/* A get waits for the other thread only briefly, so a few regions may be left out. No trust is. */
static void unmaps_elsewhere_do_not_keep_a_pool_out(void)
{
	const size_t count = 100;
	struct regcache_request req = { .size = sizeof(req),
					.len = PAGE,
					.flags = REGCACHE_GET_KEEP };
	char *pools = map_quiet(count * PAGE);
	const struct regcache_region *region;
	struct counter counter = { 0 };
	atomic_bool over = false;
	pthread_t thread;

	close(map_file_at(pools, count * PAGE));
	pins.cache = open_cache(counting_backend(&counter), NULL);
	thread = start_thread(unmap_unseen, &over);
	for (size_t i = 0; i < count; i++) {
		usleep(50);
		req.addr = (uintptr_t)pools + i * PAGE;
		assert_int_equal(regcache_get_ex(pins.cache, &req, &region), 0);
		regcache_put(pins.cache, region);
	}
	over = true;
	pthread_join(thread, NULL);
	cycle(pins.cache, pools, count * PAGE, 0);
	assert_true(is_cached(pins.cache, pools, count * PAGE));
}

static void it_changes_nothing_for_private_memory(void)
{
	char *buf = begin(NULL) + POOL;

	vouch(pins.cache, buf, POOL);
	assert_still_watched(pins, buf, POOL);
	assert_untrusted(pins, map_file_at(buf, POOL), buf, POOL);
}

static void what_is_never_shared_cannot_be_kept(void)
{
	struct regcache_request req = { .size = sizeof(req),
					.addr = (uintptr_t)begin(CONFIG(.log = record_log)),
					.len = PAGE };
	const struct regcache_region *region;

	req.flags = REGCACHE_GET_KEEP | REGCACHE_GET_PRIVATE;
	assert_int_equal(regcache_get_ex(pins.cache, &req, &region), -EINVAL);
	assert_int_equal(times_logged("never shared"), 1);
	req.flags = REGCACHE_GET_KEEP | REGCACHE_GET_FIND;
	assert_int_equal(regcache_get_ex(pins.cache, &req, &region), -ENOENT);
	assert_false(is_kept(pins, (void *)req.addr, PAGE));
}

static void a_slice_of_a_hugetlb_pool_keeps_its_huge_page(void)
{
	const size_t len = 4 * MIB;
	int fd = memfd_create("pool", MFD_HUGETLB);
	char *pool = MAP_FAILED;

	if (fd >= 0 && ftruncate(fd, (off_t)len) == 0)
		pool = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (pool == MAP_FAILED)
		skip_because("there are no hugetlb pages; the guest has some");
	pins = open_pinned(NULL);
	vouch(pins.cache, pool + PAGE, PAGE);
	regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE);
	assert_true(is_kept(pins, pool + MIB, PAGE));
	assert_false(is_kept(pins, pool + len / 2, PAGE));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(plain_gets_hit_inside_the_pool, UNDER_ALL),
		SCENARIO(the_trust_outlasts_the_region, UNDER_ALL),
		SCENARIO(the_trust_ends_with_the_mapping, UNDER_ALL),
		SCENARIO(a_change_that_the_host_reports_may_have_been_an_unmap, UNDER_HOOKS),
		SCENARIO(the_trust_does_not_move_with_the_pages, UNDER_ALL),
		SCENARIO(a_segment_is_trusted_until_it_is_detached, UNDER_ALL),
		SCENARIO(widening_does_not_carry_the_trust_to_a_neighbour, UNDER_ALL),
		SCENARIO(the_backends_alignment_is_trusted_inside_the_mapping,
			 UNDER_EVENTS | UNDER_HOOKS),
		SCENARIO(a_get_of_the_untrusted_rest_leaves_the_pool_watched, UNDER_ALL),
		SCENARIO(each_cache_has_a_trust_of_its_own, UNDER_ALL),
		SCENARIO(unmaps_elsewhere_do_not_keep_a_pool_out, UNDER_EVENTS),
		SCENARIO(it_changes_nothing_for_private_memory, UNDER_ALL),
		SCENARIO(what_is_never_shared_cannot_be_kept, UNDER_AUTO),
		SCENARIO(a_slice_of_a_hugetlb_pool_keeps_its_huge_page, UNDER_EVENTS | UNDER_HOOKS),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
