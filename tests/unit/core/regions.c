/* SPDX-License-Identifier: BSD-2-Clause */
/* What a get registers, and what can be seen of it afterwards. */
#include <regcache/inspect.h>
#include <stdio.h>
#include <string.h>

#include "rig.h"

static void assert_registers(struct rig *rig, const char *addr, size_t len, const char *start,
			     size_t expected_len)
{
	const struct regcache_region *region = get(rig->cache, addr, len, 0);

	assert_int_equal(region->addr, (uintptr_t)start);
	assert_int_equal(region->len, expected_len);
	regcache_put(rig->cache, region);
}

static void alignment_is_the_page_or_as_configured_and_never_less_than_the_backends(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);
	assert_registers(rig, buffer(0) + 100, PAGE, buffer(0), 2 * PAGE);
	rig->config.align = 1;
	rig_open(rig);
	assert_registers(rig, buffer(0) + 100, 10, buffer(0) + 100, 10);
	rig->backend.align = 64;
	rig_open(rig);
	assert_registers(rig, buffer(0) + 100, 10, buffer(0) + 64, 64);
}

static void alignment_gives_way_to_max_len_and_the_top_of_the_address_space(void **state)
{
	const char *top = (const char *)(UINTPTR_MAX - 50);
	struct rig *rig = *state;

	rig->backend.max_len = PAGE;
	rig_open(rig);
	assert_registers(rig, buffer(0) + 1, PAGE, buffer(0) + 1, PAGE);
	assert_registers(rig, top, 50, top, 50);
	assert_registers(rig, top + 1, 8, top, 50);
}

static void alternating_rights_settle_into_one_region(void **state)
{
	struct regcache *cache = rig_open(*state);
	struct regcache_stats stats;

	for (int i = 0; i < 10; i++)
		cycle(cache, buffer(0), PAGE, i % 2 ? REGCACHE_REMOTE_READ : REGCACHE_LOCAL_WRITE);
	stats = stats_of(cache);
	assert_int_equal(stats.misses, 2);
	assert_int_equal(stats.upgrades, 1);
	assert_int_equal(stats.regions, 1);
}

static void an_upgrade_exposes_no_more_than_was_asked_for(void **state)
{
	struct regcache *cache = rig_open(*state);
	uint64_t whole = cycle(cache, buffer(0), 8 * PAGE, 0);
	const struct regcache_region *region = get(cache, buffer(0), PAGE, REGCACHE_REMOTE_WRITE);

	assert_int_equal(region->len, PAGE);
	regcache_put(cache, region);
	assert_int_equal(cycle(cache, buffer(0), 8 * PAGE, 0), whole);
}

static void merging_is_opt_in_and_bounded(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);
	cycle(rig->cache, buffer(0), 2 * PAGE, 0);
	assert_registers(rig, buffer(0) + PAGE, 2 * PAGE, buffer(0) + PAGE, 2 * PAGE);

	rig->config.flags = REGCACHE_MERGE;
	rig_open(rig);
	cycle(rig->cache, buffer(0), 2 * PAGE, 0);
	assert_registers(rig, buffer(0) + PAGE, 2 * PAGE, buffer(0), 3 * PAGE);
	assert_int_equal(stats_of(rig->cache).merges, 1);
	assert_int_equal(stats_of(rig->cache).regions, 1);
	for (size_t page = 2; page < 500; page++) {
		const struct regcache_region *region =
			get(rig->cache, buffer(0) + page * PAGE, 2 * PAGE, 0);

		assert_true(region->len <= 32 * PAGE);
		regcache_put(rig->cache, region);
	}
}

static void a_growing_buffer_is_pinned_once(void **state)
{
	struct rig *rig = *state;
	struct regcache *cache = rig_open(rig);

	hits(rig, 0);
	hits(rig, 2);
	/* Upwards, and then downwards. */
	for (size_t pages = 1; pages <= 60; pages++) {
		cycle(cache, buffer(1) + (pages > 30 ? 60 - pages : 30) * PAGE, pages * PAGE, 0);
		assert_int_equal(stats_of(cache).bytes, (pages + 2) * PAGE);
		assert_int_equal(rig->counter.regs - rig->counter.deregs, 3);
	}
	assert_true(hits(rig, 0) && hits(rig, 1) && hits(rig, 2));
}

static struct regcache_request request(const char *addr, size_t len, uint64_t space,
				       uint32_t memory)
{
	return (struct regcache_request){ .size = sizeof(struct regcache_request),
					  .addr = (uintptr_t)addr,
					  .len = len,
					  .space = space,
					  .memory = memory };
}

static bool request_hits(struct rig *rig, struct regcache_request req)
{
	unsigned long before = rig->counter.regs;
	const struct regcache_region *region;

	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), 0);
	regcache_put(rig->cache, region);
	return rig->counter.regs == before;
}

static void a_new_region_replaces_only_those_that_it_can_stand_in_for(void **state)
{
	struct rig *rig = *state;
	struct regcache *cache = rig_open(rig);
	const struct regcache_region *held = get(cache, buffer(0) + PAGE, PAGE, 0), *found;

	cycle(cache, buffer(0), PAGE, REGCACHE_REMOTE_WRITE);
	cycle(cache, buffer(0) + 7 * PAGE, 2 * PAGE, 0);
	request_hits(rig, request(buffer(0), PAGE, 1, 0));
	cycle(cache, buffer(0), 8 * PAGE, REGCACHE_LOCAL_WRITE);
	assert_int_equal(rig->counter.deregs, 0);
	assert_int_equal(regcache_get_key(cache, held->rkey, held->iova, 1, 0, &found), 0);
	regcache_put(cache, found);
	regcache_put(cache, held);
	assert_int_equal(rig->counter.deregs, 1);
	request_hits(rig, request(buffer(0), 2 * PAGE, 1, 0));
	assert_int_equal(rig->counter.deregs, 2);
	assert_int_equal(stats_of(cache).regions, 4);
}

static void a_held_pool_over_the_limit_serves_its_slices_and_displaces_nothing(void **state)
{
	const struct regcache_region *pool;
	struct rig *rig = *state;

	rig->config.max_bytes = 8 * PAGE;
	rig_open(rig);
	hits(rig, 1);
	pool = get(rig->cache, buffer(0), 128 * PAGE, 0);
	for (size_t page = 0; page < 64; page++)
		assert_int_equal(cycle(rig->cache, buffer(0) + page * PAGE, 100, 0), pool->rkey);
	assert_int_equal(stats_of(rig->cache).over_limit, 1);
	assert_int_equal(regcache_check(rig->cache, pool), 0);
	regcache_put(rig->cache, pool);
	assert_int_equal(rig->counter.deregs, 1);
	assert_true(hits(rig, 1));

	pool = get(rig->cache, buffer(2), 64 * PAGE, 0);
	regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(2) + 9 * PAGE, 1);
	assert_false(hits(rig, 2));
	regcache_put(rig->cache, pool);
}

static void spaces_and_devices_at_one_address_are_found_and_ended_apart(void **state)
{
	static const uint32_t memories[] = { 0, REGCACHE_MEMORY(0, 1), REGCACHE_MEMORY(200, 0),
					     UINT32_MAX };
	struct rig *rig = *state;

	rig_open(rig);
	for (int round = 0; round < 4; round++) {
		if (round == 2)
			regcache_invalidate(rig->cache, 700, (uintptr_t)buffer(0), 1);
		if (round == 3)
			regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(0), 1);
		for (uint64_t space = 0; space < 1500; space++)
			for (size_t m = 0; m < COUNT(memories); m++)
				assert_int_equal(request_hits(rig, request(buffer(0), PAGE, space,
									   memories[m])),
						 round == 1 || (round == 2 && space != 700));
	}
}

/* More than a get looks through, or the index takes a region over. */
static void a_region_among_many_with_other_rights_is_hit(void **state)
{
	struct rig *rig = *state;
	struct regcache *cache;
	uint64_t rkey;

	rig->config.max_bytes = SIZE_MAX;
	cache = rig_open(rig);
	for (size_t i = 0; i < 1000; i++)
		cycle(cache, buffer(i), 64000 * PAGE, REGCACHE_LOCAL_WRITE);
	rkey = cycle(cache, buffer(999), 60000 * PAGE, REGCACHE_REMOTE_READ);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(cycle(cache, buffer(999 + i), PAGE, REGCACHE_REMOTE_READ), rkey);
	for (size_t i = 0; i < 1000; i++)
		cycle(cache, buffer(i), 64000 * PAGE, REGCACHE_LOCAL_WRITE);
	assert_int_equal(rig->counter.regs, 1001);
}

static void a_find_looks_behind_any_number_of_regions_with_other_rights(void **state)
{
	struct regcache_request find = request(buffer(999), PAGE, 0, 0);
	const struct regcache_region *region;
	struct rig *rig = *state;
	uint64_t rkey;

	rig->config.max_bytes = SIZE_MAX;
	rkey = cycle(rig_open(rig), buffer(0), 64000 * PAGE, REGCACHE_LOCAL_WRITE);
	for (size_t i = 1; i < 1000; i++)
		cycle(rig->cache, buffer(i), 64000 * PAGE, 0);
	find.access = REGCACHE_LOCAL_WRITE;
	find.flags = REGCACHE_GET_FIND;
	assert_int_equal(regcache_get_ex(rig->cache, &find, &region), 0);
	assert_int_equal(region->rkey, rkey);
	regcache_put(rig->cache, region);
}

static int reg_with_one_key(void *counter, const struct regcache_request *req,
			    struct regcache_region *region)
{
	(void)req;
	((struct counter *)counter)->regs++;
	region->rkey = 5;
	return 0;
}

static void regions_with_one_key_are_told_apart_by_range_and_rights(void **state)
{
	const struct regcache_region *region;
	struct rig *rig = *state;

	rig->backend.reg = reg_with_one_key;
	rig_open(rig);
	assert_int_equal(regcache_get_key(rig->cache, 5, 1, 1, 0, &region), -ENOENT);
	for (size_t i = 0; i < 3000; i++)
		cycle(rig->cache, buffer(i), PAGE, 2u << i % 2);
	regcache_invalidate(rig->cache, 0, (uintptr_t)buffer(0), 6400 * PAGE);
	for (size_t i = 0; i < 3000; i++) {
		int err = regcache_get_key(rig->cache, 5, (uintptr_t)buffer(i), PAGE, 2, &region);

		assert_int_equal(err, i < 100 ? -ERANGE : i % 2 ? -EACCES : 0);
		if (err)
			continue;
		assert_int_equal(region->addr, (uintptr_t)buffer(i));
		regcache_put(rig->cache, region);
	}
}

static int expect_next_buffer(void *next, const struct regcache_region_info *info)
{
	assert_int_equal(info->region.addr, (uintptr_t)buffer((*(size_t *)next)++));
	return 0;
}

static void a_walk_goes_by_address_through_all_spaces_and_stages(void **state)
{
	struct regcache_request private = request(buffer(4), 1, 0, 0);
	const struct regcache_region *region;
	struct rig *rig = *state;
	size_t next = 0;

	rig_open(rig);
	private.flags = REGCACHE_GET_PRIVATE;
	assert_int_equal(regcache_get_ex(rig->cache, &private, &region), 0);
	for (size_t i = 10; i--;)
		if (i != 4)
			request_hits(rig, request(buffer(i), 1, i % 3, i % 2 ? 200 : 0));
	assert_int_equal(regcache_walk(rig->cache, expect_next_buffer, &next), 0);
	assert_int_equal(next, 10);
	regcache_put(rig->cache, region);
}

static void misses_say_why(void **state)
{
	struct regcache_request private = {
		sizeof(private), 1, 1, 0, REGCACHE_GET_PRIVATE, .fd = 0
	};
	const struct regcache_region *region;
	struct rig *rig = *state;
	struct regcache_stats stats;

	rig_open(rig);
	hits(rig, 0);
	for (int i = 0; i < 2; i++) {
		regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE);
		hits(rig, 0);
	}
	for (int i = 0; i < 3; i++) {
		regcache_invalidate(rig->cache, 0, (uintptr_t)buffer(0), 1);
		hits(rig, 0);
	}
	for (int i = 0; i < 4; i++)
		cycle(rig->cache, buffer(0), 1, 1u << i);
	assert_int_equal(regcache_get_ex(rig->cache, &private, &region), 0);
	regcache_put(rig->cache, region);
	stats = stats_of(rig->cache);
	assert_int_equal(stats.miss_new, 1);
	assert_int_equal(stats.miss_evicted, 2);
	assert_int_equal(stats.miss_invalidated, 3);
	assert_int_equal(stats.miss_rights, 4);
	assert_int_equal(stats.miss_private, 1);
	assert_int_equal(stats.misses, 11);
}

static void the_none_monitor_shares_nothing(void **state)
{
	const struct regcache_region *first, *second;
	struct rig *rig = *state;

	regcache_monitor_close(rig->config.monitor);
	assert_int_equal(regcache_monitor_open("none", &rig->config.monitor), 0);
	first = get(rig_open(rig), buffer(0), 1, 0);
	second = get(rig->cache, buffer(0), 1, 0);
	assert_int_not_equal(first->rkey, second->rkey);
	assert_int_equal(regcache_check(rig->cache, first), -ESTALE);
	regcache_put(rig->cache, first);
	regcache_put(rig->cache, second);
	assert_int_equal(rig->counter.deregs, 2);
	assert_int_equal(stats_of(rig->cache).unwatched_no_monitor, 2);
	assert_int_equal(stats_of(rig->cache).miss_unwatched, 2);
	rig_assert_logged(rig, "nothing is kept");
}

static int fail_dereg(void *counter, struct regcache_region *region)
{
	(void)region;
	((struct counter *)counter)->deregs++;
	return -EBUSY;
}

static void retire_passes_on_the_backends_error(void **state)
{
	struct rig *rig = *state;

	rig->backend.dereg = fail_dereg;
	rig_open(rig);
	assert_int_equal(regcache_retire(rig->cache, get(rig->cache, buffer(0), 1, 0)), -EBUSY);
	assert_int_equal(stats_of(rig->cache).dereg_errors, 1);
	rig_assert_logged(rig, "cannot deregister");
}

static void many_holds_on_many_regions_are_all_counted(void **state)
{
	static const struct regcache_region *held[1000];
	struct rig *rig = *state;
	struct regcache *cache = rig_open(rig);

	/* More than a slot can count, and then more regions than there are slots. */
	for (size_t regions = 1; regions <= COUNT(held); regions *= COUNT(held)) {
		for (size_t i = 0; i < COUNT(held); i++)
			hits(rig, i % regions);
		for (size_t i = 0; i < COUNT(held); i++)
			held[i] = get(cache, buffer(i % regions), 1, 0);
		for (size_t i = 0; i < COUNT(held); i++) {
			regcache_put(cache, held[i]);
			if (i % 400 == 399)
				assert_int_equal(regcache_flush(cache, REGCACHE_FLUSH_IDLE),
						 regions > 1 ? 400 : 0);
		}
		assert_int_equal(regcache_flush(cache, REGCACHE_FLUSH_IDLE), regions > 1 ? 200 : 1);
	}
}

static void a_dump_lists_the_regions_and_their_holds(void **state)
{
	const struct regcache_region *region;
	struct rig *rig = *state;
	FILE *file = tmpfile();
	char text[2048] = "";

	rig->config.name = "two words\nhits=9";
	rig_open(rig);
	hits(rig, 1);
	hits(rig, 0);
	region = get(rig->cache, buffer(0), 1, 0);
	regcache_hold(rig->cache, region);
	assert_int_equal(regcache_dump(rig->cache, fileno(file)), 0);
	regcache_put(rig->cache, region);
	regcache_put(rig->cache, region);
	rewind(file);
	assert_true(fread(text, 1, sizeof(text) - 1, file) > 0);
	fclose(file);
	assert_non_null(strstr(text, "name=two_words_hits_9 "));
	assert_non_null(strstr(text, " hits=1 misses=2 "));
	assert_non_null(strstr(text, "rkey=0x2 holds=2 kept=1 hot=1\nregion: "));
	assert_non_null(strstr(text, "rkey=0x1 holds=0 kept=1 hot=0\n"));
}

struct watches {
	int live;
	uint64_t epoch;
	bool refuse;
};

static int watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	struct watches *watches = ctx;

	(void)addr;
	(void)len;
	*token = watches->epoch;
	watches->live += !watches->refuse;
	return watches->refuse ? -EPERM : 0;
}

static void unwatch(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)token;
	assert_int_equal(addr, (uintptr_t)buffer(0));
	assert_int_equal(len, PAGE);
	((struct watches *)ctx)->live--;
}

static int valid(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)addr;
	(void)len;
	return token == ((struct watches *)ctx)->epoch;
}

static void a_monitor_of_the_hosts_own_is_asked_on_every_hit(void **state)
{
	struct watches watches = { .epoch = 5 };
	struct regcache_monitor_ops ops = { sizeof(ops), &watches, watch, unwatch, .valid = valid };
	struct rig *rig = *state;

	regcache_monitor_close(rig->config.monitor);
	assert_int_equal(regcache_monitor_create(&ops, &rig->config.monitor), 0);
	rig_open(rig);
	assert_true(!hits(rig, 0) && hits(rig, 0) && hits(rig, 0));
	watches.epoch++;
	assert_true(!hits(rig, 0) && hits(rig, 0));
	assert_int_equal(watches.live, 1);
	regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(0), 1);
	watches.refuse = true;
	assert_false(hits(rig, 0));
	rig_assert_logged(rig, "not kept");
	assert_false(hits(rig, 0));
	assert_string_equal(rig->log, "");
	assert_int_equal(stats_of(rig->cache).unwatched_refused, 2);
	assert_int_equal(watches.live, 0);
}

static void a_monitor_of_the_hosts_own_is_asked_on_every_get_by_key(void **state)
{
	struct watches watches = { .epoch = 5 };
	struct regcache_monitor_ops ops = { sizeof(ops), &watches, watch, unwatch, .valid = valid };
	const struct regcache_region *held, *found;
	struct rig *rig = *state;

	regcache_monitor_close(rig->config.monitor);
	assert_int_equal(regcache_monitor_create(&ops, &rig->config.monitor), 0);
	held = get(rig_open(rig), buffer(0), PAGE, 0);
	for (int time = 0; time < 2; time++) {
		assert_int_equal(regcache_get_key(rig->cache, held->rkey, held->iova, 1, 0, &found),
				 0);
		regcache_put(rig->cache, found);
	}
	watches.epoch++;
	assert_int_equal(regcache_get_key(rig->cache, held->rkey, held->iova, 1, 0, &found),
			 -ENOENT);
	regcache_put(rig->cache, held);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(alignment_is_the_page_or_as_configured_and_never_less_than_the_backends),
		RIG_TEST(alignment_gives_way_to_max_len_and_the_top_of_the_address_space),
		RIG_TEST(alternating_rights_settle_into_one_region),
		RIG_TEST(an_upgrade_exposes_no_more_than_was_asked_for),
		RIG_TEST(merging_is_opt_in_and_bounded),
		RIG_TEST(a_growing_buffer_is_pinned_once),
		RIG_TEST(a_new_region_replaces_only_those_that_it_can_stand_in_for),
		RIG_TEST(a_held_pool_over_the_limit_serves_its_slices_and_displaces_nothing),
		RIG_TEST(spaces_and_devices_at_one_address_are_found_and_ended_apart),
		RIG_TEST(a_region_among_many_with_other_rights_is_hit),
		RIG_TEST(a_find_looks_behind_any_number_of_regions_with_other_rights),
		RIG_TEST(regions_with_one_key_are_told_apart_by_range_and_rights),
		RIG_TEST(a_walk_goes_by_address_through_all_spaces_and_stages),
		RIG_TEST(misses_say_why),
		RIG_TEST(the_none_monitor_shares_nothing),
		RIG_TEST(retire_passes_on_the_backends_error),
		RIG_TEST(many_holds_on_many_regions_are_all_counted),
		RIG_TEST(a_dump_lists_the_regions_and_their_holds),
		RIG_TEST(a_monitor_of_the_hosts_own_is_asked_on_every_hit),
		RIG_TEST(a_monitor_of_the_hosts_own_is_asked_on_every_get_by_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
