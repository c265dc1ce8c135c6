/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric's own cache, in the verbs provider, on our monitor. The target uses plain fi_mr_reg().
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regcache/fabric.h>
#include <regcache/monitor.h>

#include "rig.h"

#define LEN (32 * KIB)
#define THREADS 3

static struct regcache_fabric_bridge *bridge;
static struct rig rig;

static struct fid_mr *reg(struct link *link, void *buf)
{
	struct fid_mr *mr;

	MUST(fi_mr_reg(link->domain, buf, LEN, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0, &mr,
		       NULL));
	return mr;
}

static uint64_t key_of(struct link *link, void *buf)
{
	struct fid_mr *mr = reg(link, buf);
	uint64_t key = fi_mr_key(mr);

	MUST(fi_close(&mr->fid));
	return key;
}

static bool reaches(void *buf)
{
	struct fid_mr *mr = reg(&rig.target, buf);
	struct link_window window = { (uintptr_t)buf, LEN, fi_mr_key(mr) };
	bool reached = rig_reaches(&rig, buf, &window);

	assert_int_equal(fi_close(&mr->fid), 0);
	return reached;
}

/*
 * Returns once libfabric serves the buffer from its cache. An earlier change that is still on its
 * way may cost a new entry, so that can take a few tries.
 */
static void get_cached(struct link *link, void *buf)
{
	for (int tries = 0; tries < 1000; tries++) {
		struct fid_mr *first = reg(link, buf);
		bool hit = fi_mr_key(first) == key_of(link, buf);

		assert_int_equal(fi_close(&first->fid), 0);
		if (hit)
			return;
	}
	fail_msg("libfabric never kept the buffer");
}

static void open_both(struct regcache_monitor *monitor)
{
	assert_int_equal(regcache_fabric_bridge_open(monitor, 0, &bridge), 0);
	rig_open(&rig, "verbs", LINK_MR_MODES);
}

static void close_both(void)
{
	assert_int_equal(regcache_fabric_bridge_close(bridge), -EBUSY);
	rig_close(&rig);
	assert_int_equal(regcache_fabric_bridge_close(bridge), 0);
}

static void each_page_change_reaches_the_cache(void **state)
{
	(void)state;
	for (size_t i = 0; i < page_change_count; i++) {
		char *buf = map_fenced(LEN);

		get_cached(&rig.target, buf);
		assert_true(reaches(buf));
		page_changes[i].apply(buf, LEN);
		/* The other domain registers the new pages first. */
		key_of(&rig.initiator, buf);
		if (!reaches(buf))
			fail_msg("stale after %s", page_changes[i].name);
		unmap_fenced(buf, LEN);
	}
}

static void free_reaches_the_cache(void **state)
{
	(void)state;
	for (int round = 0; round < 5; round++) {
		char *buf = malloc(40 * MIB);

		assert_non_null(buf);
		get_cached(&rig.target, buf);
		assert_true(reaches(buf));
		free(buf);
	}
}

/* libfabric's own monitors keep these, and are then wrong. */
static void truncated_file_is_not_served_from_the_cache(void **state)
{
	int fd = memfd_create("buffer", MFD_CLOEXEC);
	char *buf;

	(void)state;
	assert_int_equal(ftruncate(fd, LEN), 0);
	buf = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert_true(reaches(buf));
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(ftruncate(fd, LEN), 0);
	assert_true(reaches(buf));
	assert_int_equal(munmap(buf, LEN), 0);
	assert_int_equal(close(fd), 0);
}

static void *churn(void *stop)
{
	while (!*(atomic_bool *)stop) {
		char *buf = job_map(NULL, LEN);

		key_of(&rig.target, buf);
		free(malloc(40 * MIB));
		MUST(munmap(buf, LEN));
	}
	return NULL;
}

static void threads_that_register_and_unmap_neither_hang_nor_go_stale(void **state)
{
	pthread_t threads[THREADS];
	atomic_bool stop = false;
	int stale = 0;

	(void)state;
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, churn, &stop), 0);
	for (int round = 0; round < 40; round++) {
		char *buf = job_map(NULL, LEN);

		stale += !reaches(buf);
		MUST(munmap(buf, LEN));
	}
	stop = true;
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(stale, 0);
}

/* This shows that the tests above can fail, and that libfabric listens to no monitor but ours. */
static void blind_monitor_leaves_the_cache_stale(void **state)
{
	struct regcache_monitor *manual;
	char *buf = map_fenced(LEN);

	(void)state;
	close_both();
	assert_int_equal(regcache_monitor_open("manual", &manual), 0);
	open_both(manual);

	get_cached(&rig.target, buf);
	job_map(buf, LEN);
	assert_false(reaches(buf));
	regcache_monitor_notify(manual, (uintptr_t)buf, LEN);
	assert_true(reaches(buf));

	assert_int_equal(regcache_monitor_close(manual), -EBUSY);
	close_both();
	assert_int_equal(regcache_monitor_close(manual), 0);
	unmap_fenced(buf, LEN);
}

static int set_up(void **state)
{
	(void)state;
	/* The bridge must win over a site's choice of monitor. */
	setenv("FI_MR_CACHE_MONITOR", "memhooks", 1);
	unsetenv("FI_MR_CACHE_MAX_COUNT");
	open_both(NULL);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_page_change_reaches_the_cache),
		cmocka_unit_test(free_reaches_the_cache),
		cmocka_unit_test(truncated_file_is_not_served_from_the_cache),
		cmocka_unit_test(threads_that_register_and_unmap_neither_hang_nor_go_stale),
		cmocka_unit_test(blind_monitor_leaves_the_cache_stale),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
