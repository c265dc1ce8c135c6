/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The bridge's side of the import protocol. This program takes the place of libfabric's "mr_cache"
 * service, so that it can hold the lock that notify() needs and see the moments that real
 * providers pass through too quickly. bridge_verbs.c uses the real one.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include <regcache/fabric.h>
#include <regcache/monitor.h>

#include "rig.h"

#define LEN (256 * KIB)

static struct fid_mem_monitor *imported;
static struct regcache_fabric_bridge *bridge;
static char *buf;

/* libfabric's global lock, and its one cache entry. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t dropped = PTHREAD_COND_INITIALIZER;
static uintptr_t entry_addr;
static size_t entry_len;

static void notify(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	(void)monitor;
	pthread_mutex_lock(&lock);
	/* As in libfabric, a range that wraps matches nothing. */
	if ((uintptr_t)addr < entry_addr + entry_len && entry_addr <= (uintptr_t)addr + len - 1)
		entry_len = 0;
	pthread_cond_broadcast(&dropped);
	pthread_mutex_unlock(&lock);
}

static int close_fid(struct fid *fid)
{
	if (fid->fclass == FI_CLASS_MEM_MONITOR)
		imported = NULL;
	return 0;
}

static int import(struct fid *fid, struct fid *exported, uint64_t flags)
{
	static struct fi_ops_mem_notify notify_ops = { sizeof(notify_ops), notify };

	(void)flags;
	if (imported)
		return -FI_EBUSY;
	exported->ops = fid->ops;
	imported = (struct fid_mem_monitor *)exported;
	imported->import_ops = &notify_ops;
	return 0;
}

int fi_open(uint32_t version, const char *name, void *attr, size_t attr_len, uint64_t flags,
	    struct fid **fid, void *context)
{
	static struct fi_ops ops = { .size = sizeof(ops), .close = close_fid, .bind = import };
	static struct fid service = { .fclass = FI_CLASS_MR_CACHE, .ops = &ops };

	(void)version, (void)attr, (void)attr_len, (void)flags, (void)context;
	assert_string_equal(name, "mr_cache");
	*fid = &service;
	return 0;
}

/* These three need the lock. */
static int subscribe(void *addr, size_t len)
{
	entry_addr = (uintptr_t)addr;
	entry_len = len;
	return imported->export_ops->subscribe(imported, addr, len);
}

static bool valid(void *addr, size_t len)
{
	return imported->export_ops->valid(imported, addr, len);
}

static void wait_until_dropped(void)
{
	while (entry_len)
		pthread_cond_wait(&dropped, &lock);
}

static int set_up(void **state)
{
	(void)state;
	buf = map_fenced(LEN);
	assert_int_equal(regcache_fabric_bridge_open(NULL, 0, &bridge), 0);
	pthread_mutex_lock(&lock);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	pthread_mutex_unlock(&lock);
	assert_int_equal(regcache_fabric_bridge_close(bridge), 0);
	assert_null(imported);
	unmap_fenced(buf, LEN);
	return 0;
}

/* Reopens the bridge on a monitor that reports what the test tells it, and nothing else. */
static struct regcache_monitor *switch_to_manual(void)
{
	static struct regcache_monitor *manual;

	if (!manual)
		assert_int_equal(regcache_monitor_open("manual", &manual), 0);
	pthread_mutex_unlock(&lock);
	assert_int_equal(regcache_fabric_bridge_close(bridge), 0);
	assert_int_equal(regcache_fabric_bridge_open(manual, 0, &bridge), 0);
	pthread_mutex_lock(&lock);
	return manual;
}

/* The changes happen under the lock, as when libfabric allocates there: that must not hang. */
static void changed_range_is_invalid_until_libfabric_has_heard(void **state)
{
	for (size_t i = 0; i < page_change_count; i++) {
		assert_int_equal(subscribe(buf, LEN), 0);
		assert_true(valid(buf, LEN));
		page_changes[i].apply(buf, LEN);
		if (valid(buf, LEN))
			fail_msg("valid after %s", page_changes[i].name);
		wait_until_dropped();
		tear_down(state);
		set_up(state);
	}
}

static void second_domain_does_not_vouch_for_the_first(void **state)
{
	(void)state;
	assert_int_equal(subscribe(buf, LEN), 0);
	job_map(buf, LEN);
	assert_int_equal(subscribe(buf, LEN), 0);
	assert_false(valid(buf, LEN));
}

static void neighbouring_change_leaves_a_range_valid(void **state)
{
	struct regcache_monitor *manual = switch_to_manual();
	char *middle = buf + page_size();

	(void)state;
	assert_int_equal(subscribe(middle, page_size()), 0);
	regcache_monitor_notify(manual, (uintptr_t)buf, page_size());
	regcache_monitor_notify(manual, (uintptr_t)middle + page_size(), page_size());
	assert_true(valid(middle, page_size()));
	regcache_monitor_notify(manual, (uintptr_t)middle + page_size() - 1, 1);
	assert_false(valid(middle, page_size()));
}

static void change_that_finds_no_room_is_not_lost(void **state)
{
	struct regcache_monitor *manual = switch_to_manual();

	(void)state;
	assert_int_equal(subscribe(buf + LEN / 2, 1), 0);
	assert_int_equal(subscribe(buf, 1), 0);
	for (int i = 0; i < 10000; i++)
		regcache_monitor_notify(manual, (uintptr_t)buf + LEN / 2, 1);
	regcache_monitor_notify(manual, (uintptr_t)buf, 1);
	assert_false(valid(buf, 1));
	wait_until_dropped();

	/* And once the backlog is gone, ranges are valid again. */
	while (!valid(buf, 1)) {
		pthread_mutex_unlock(&lock);
		usleep(1000);
		pthread_mutex_lock(&lock);
	}
}

static void unrelated_changes_cost_no_entries(void **state)
{
	struct regcache_monitor *manual = switch_to_manual();

	(void)state;
	assert_int_equal(subscribe(buf, LEN), 0);
	for (int i = 0; i < 10000; i++)
		regcache_monitor_notify(manual, (uintptr_t)buf - GIB, MIB);
	assert_true(valid(buf, LEN));
}

static void change_to_the_whole_address_space_arrives(void **state)
{
	struct regcache_monitor *manual = switch_to_manual();

	(void)state;
	assert_int_equal(subscribe(buf, LEN), 0);
	regcache_monitor_notify(manual, page_size(), SIZE_MAX);
	assert_false(valid(buf, LEN));
	wait_until_dropped();
}

static void shared_mapping_is_kept_only_when_asked(void **state)
{
	void *shared = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	(void)state;
	assert_int_not_equal(subscribe(shared, LEN), 0);
	pthread_mutex_unlock(&lock);
	assert_int_equal(regcache_fabric_bridge_close(bridge), 0);
	assert_int_equal(regcache_fabric_bridge_open(NULL, REGCACHE_KEEP_SHARED, &bridge), 0);
	pthread_mutex_lock(&lock);
	assert_int_equal(subscribe(shared, LEN), 0);
	assert_int_equal(munmap(shared, LEN), 0);
}

static void child_trusts_nothing_and_can_close(void **state)
{
	int status;
	pid_t pid;

	(void)state;
	switch_to_manual();
	assert_int_equal(subscribe(buf, LEN), 0);
	pthread_mutex_unlock(&lock);
	pid = fork();
	if (pid == 0)
		_exit(valid(buf, LEN) || !subscribe(buf, LEN) ||
		      regcache_fabric_bridge_close(bridge));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	pthread_mutex_lock(&lock);
	assert_int_equal(status, 0);
	assert_true(valid(buf, LEN));
}

static void bridge_stays_while_a_domain_uses_it(void **state)
{
	struct regcache_fabric_bridge *second = NULL;

	(void)state;
	assert_int_equal(regcache_fabric_bridge_open(NULL, 0, &second), -EBUSY);
	assert_int_equal(regcache_fabric_bridge_open(NULL, REGCACHE_MERGE, &second), -EINVAL);
	assert_null(second);
	assert_int_equal(imported->export_ops->start(imported), 0);
	assert_int_equal(regcache_fabric_bridge_close(bridge), -EBUSY);
	imported->export_ops->stop(imported);
}

static void disabled_cache_stays_disabled(void **state)
{
	(void)state;
	setenv("FI_MR_CACHE_MONITOR", "disabled", 1);
	assert_int_equal(imported->export_ops->start(imported), -FI_ENOSYS);
	unsetenv("FI_MR_CACHE_MONITOR");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(changed_range_is_invalid_until_libfabric_has_heard),
		TEST(second_domain_does_not_vouch_for_the_first),
		TEST(neighbouring_change_leaves_a_range_valid),
		TEST(change_that_finds_no_room_is_not_lost),
		TEST(unrelated_changes_cost_no_entries),
		TEST(change_to_the_whole_address_space_arrives),
		TEST(shared_mapping_is_kept_only_when_asked),
		TEST(child_trusts_nothing_and_can_close),
		TEST(bridge_stays_while_a_domain_uses_it),
		TEST(disabled_cache_stays_disabled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
