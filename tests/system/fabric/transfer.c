/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The backend on a real provider, with the data checked.
 *
 *	transfer PROVIDER offsets|basic|native [TEST-PATTERN]
 *
 * The second word is the mr_mode to ask for: none, FI_MR_BASIC, or what the provider needs.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <regcache/fabric.h>
#include <regcache/pair.h>

#include "rig.h"

#define LEN (64 * KIB)
#define MR_BASIC 1

static const char *provider;
static int mr_modes;
static struct rig rig;

static int open_rig(void **state)
{
	(void)state;
	rig_open(&rig, provider, mr_modes);
	return 0;
}

static int close_rig(void **state)
{
	(void)state;
	rig_close(&rig);
	return 0;
}

static uint64_t misses(void)
{
	return stats_of(rig.target.cache).misses;
}

/* A read and a write through the cached key, which it returns. */
static uint64_t transfer(void *buf, size_t len)
{
	const struct regcache_region *region;
	struct link_window window;
	bool reached;

	assert_int_equal(link_expose(&rig.target, buf, len, RIG_ALL_RIGHTS, &region, &window), 0);
	reached = rig_reaches(&rig, buf, &window);
	regcache_put(rig.target.cache, region);
	assert_true(reached);
	return window.key;
}

static void region_follows_the_mode_asked_for(void **state)
{
	const struct regcache_region *region;
	char *buf = map_fenced(LEN);

	(void)state;
	assert_int_equal(regcache_get(rig.target.cache, buf, LEN, RIG_ALL_RIGHTS, &region), 0);
	assert_int_equal(region->rkey, fi_mr_key(regcache_fabric_mr(region)));
	assert_ptr_equal(region->desc, fi_mr_desc(regcache_fabric_mr(region)));
	assert_int_equal(region->iova, mr_modes ? (uintptr_t)buf : 0);
	regcache_put(rig.target.cache, region);
	unmap_fenced(buf, LEN);
}

static void slice_of_a_cached_region_is_reached_at_its_offset(void **state)
{
	char *buf = map_fenced(LEN), *before = malloc(LEN);
	uint64_t key = transfer(buf, LEN);

	(void)state;
	memcpy(before, buf, LEN);
	assert_int_equal(transfer(buf + 20001, 3000), key);
	assert_memory_equal(buf, before, 20001);
	assert_memory_equal(buf + 23001, before + 23001, LEN - 23001);
	free(before);
	unmap_fenced(buf, LEN);
}

static void thousand_transfers_from_ten_buffers_make_ten_registrations(void **state)
{
	size_t len = page_size();
	uint64_t before = misses();
	char *bufs[10];

	(void)state;
	for (size_t i = 0; i < COUNT(bufs); i++)
		bufs[i] = map_fenced(len);
	/* Each round is a read and a write. */
	for (size_t i = 0; i < 1000 / 2; i++)
		transfer(bufs[i % COUNT(bufs)], 512);
	assert_int_equal(misses() - before, 10);
	for (size_t i = 0; i < COUNT(bufs); i++)
		unmap_fenced(bufs[i], len);
}

static void transfer_after_each_page_change_sees_new_pages(void **state)
{
	(void)state;
	for (size_t i = 0; i < page_change_count; i++) {
		char *buf = map_fenced(LEN);
		uint64_t before = misses();

		transfer(buf, LEN);
		transfer(buf, LEN);
		page_changes[i].apply(buf, LEN);
		transfer(buf, LEN);
		if (misses() - before != 2)
			fail_msg("%s: %d misses", page_changes[i].name, (int)(misses() - before));
		unmap_fenced(buf, LEN);
	}
}

static void transfer_after_realloc_and_free_sees_new_pages(void **state)
{
	(void)state;
	for (int round = 0; round < 3; round++) {
		char *buf = malloc(40 * MIB), *larger;

		assert_non_null(buf);
		transfer(buf, LEN);
		larger = realloc(buf, 80 * MIB);
		assert_non_null(larger);
		transfer(larger, LEN);
		free(larger);
	}
}

static void parent_keeps_its_keys_across_fork(void **state)
{
	char *buf = map_fenced(LEN);
	int status;
	pid_t pid;

	(void)state;
	transfer(buf, LEN);
	pid = fork();
	assert_true(pid >= 0);
	if (pid == 0)
		_exit(munmap(buf, LEN) ? 1 : 0);
	transfer(buf, LEN);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
	transfer(buf, LEN);
	unmap_fenced(buf, LEN);
}

/* libfabric's own cache registers everything writable, so verbs needs it off for this. */
static void read_only_mapping_is_a_hit_the_second_time(void **state)
{
	char *buf = map_fenced(LEN);
	uint64_t before = misses();

	(void)state;
	if (strstr(provider, "verbs") && !getenv("FI_MR_CACHE_MAX_COUNT")) {
		const struct regcache_region *region;

		assert_int_equal(mprotect(buf, LEN, PROT_READ), 0);
		assert_int_equal(regcache_get(rig.target.cache, buf, LEN, 0, &region), -EFAULT);
		unmap_fenced(buf, LEN);
		return;
	}
	job_fill(buf, LEN, 7);
	assert_int_equal(mprotect(buf, LEN, PROT_READ), 0);
	for (int i = 0; i < 2; i++) {
		const struct regcache_region *region;
		struct link_window window;

		assert_int_equal(
			link_expose(&rig.target, buf, LEN, REGCACHE_REMOTE_READ, &region, &window),
			0);
		assert_true(rig_reads(&rig, buf, &window));
		regcache_put(rig.target.cache, region);
	}
	assert_int_equal(misses() - before, 1);
	unmap_fenced(buf, LEN);
}

static void backend_on(struct link *link, uint64_t first_key, struct regcache_backend *backend)
{
	struct regcache_fabric_config config = { .size = sizeof(config), .first_key = first_key };

	*backend = (struct regcache_backend){ .size = sizeof(*backend) };
	assert_int_equal(regcache_fabric_backend(link->domain, link->info, &config, backend), 0);
}

static void pair_reaches_one_buffer_by_both_providers_under_one_key(void **state)
{
	struct regcache_pair_config config = { sizeof(config), REGCACHE_PAIR_SAME_KEY, NULL, NULL };
	struct regcache_backend nic, shm, pair = { .size = sizeof(pair) };
	const struct regcache_backend *members[] = { &nic, &shm };
	const struct regcache_region *region;
	char *buf = map_fenced(LEN);
	struct link_window window;
	struct regcache *cache;
	struct rig local;

	(void)state;
	rig_open(&local, "shm", 0);
	backend_on(&rig.target, 1000000, &nic);
	backend_on(&local.target, UINT64_C(1) << 32, &shm);
	assert_int_equal(regcache_pair_backend(members, 2, &config, &pair), 0);
	assert_int_equal(regcache_open(&pair, NULL, &cache), 0);

	assert_int_equal(regcache_get(cache, buf, LEN, RIG_ALL_RIGHTS, &region), 0);
	window = (struct link_window){ region->iova, LEN, region->rkey };
	assert_true(rig_reaches(&rig, buf, &window));
	assert_int_equal(fi_mr_key(regcache_fabric_mr(regcache_pair_member(region, 1))),
			 window.key);
	window.addr = regcache_pair_member(region, 1)->iova;
	assert_true(rig_reaches(&local, buf, &window));
	regcache_put(cache, region);

	assert_int_equal(regcache_close(cache), 0);
	rig_close(&local);
	unmap_fenced(buf, LEN);
}

static bool key_is_taken(void *buf, uint64_t key)
{
	struct fid_mr *mr;
	int ret = fi_mr_reg(rig.target.domain, buf, LEN, FI_REMOTE_READ, 0, key, 0, &mr, NULL);

	if (ret == -FI_ENOKEY)
		return true;
	assert_int_equal(ret, 0);
	assert_int_equal(fi_close(&mr->fid), 0);
	return false;
}

/* It comes last, as the error may cost the connection. */
static void retired_key_is_dead(void **state)
{
	const struct regcache_region *region;
	char *buf = map_fenced(LEN);
	struct link_window window;

	(void)state;
	assert_int_equal(link_expose(&rig.target, buf, LEN, RIG_ALL_RIGHTS, &region, &window), 0);
	assert_true(rig_reaches(&rig, buf, &window));
	if (strcmp(provider, "shm") == 0) {
		/* It never answers an access with a bad key, so the domain is asked instead. */
		assert_true(key_is_taken(buf, window.key));
		assert_int_equal(regcache_retire(rig.target.cache, region), 0);
		assert_false(key_is_taken(buf, window.key));
	} else {
		assert_int_equal(regcache_retire(rig.target.cache, region), 0);
		assert_int_not_equal(
			link_read(&rig.initiator, rig.target_addr, rig.staging, &window), 0);
	}
	unmap_fenced(buf, LEN);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(region_follows_the_mode_asked_for),
		cmocka_unit_test(slice_of_a_cached_region_is_reached_at_its_offset),
		cmocka_unit_test(thousand_transfers_from_ten_buffers_make_ten_registrations),
		cmocka_unit_test(transfer_after_each_page_change_sees_new_pages),
		cmocka_unit_test(transfer_after_realloc_and_free_sees_new_pages),
		cmocka_unit_test(parent_keeps_its_keys_across_fork),
		cmocka_unit_test(read_only_mapping_is_a_hit_the_second_time),
		cmocka_unit_test(pair_reaches_one_buffer_by_both_providers_under_one_key),
		cmocka_unit_test(retired_key_is_dead),
	};

	if (argc != 3 && argc != 4)
		return 2;
	if (argc == 4)
		cmocka_set_test_filter(argv[3]);
	provider = argv[1];
	if (strcmp(argv[2], "offsets") != 0)
		mr_modes = strcmp(argv[2], "basic") == 0 ? MR_BASIC : LINK_MR_MODES;
	return cmocka_run_group_tests_name(provider, tests, open_rig, close_rig);
}
