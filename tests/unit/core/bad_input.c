/* SPDX-License-Identifier: BSD-2-Clause */
#include <regcache/inspect.h>

#include "rig.h"

static void assert_refused(struct rig *rig, struct regcache_request req, int err, const char *why)
{
	const struct regcache_region *untouched = (const void *)rig, *region = untouched;

	req.size = req.size ? req.size : sizeof(req);
	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), err);
	rig_assert_logged(rig, why);
	if (!req.flags && req.size == sizeof(req)) {
		assert_int_equal(
			regcache_get(rig->cache, (void *)req.addr, req.len, req.access, &region),
			err);
		rig_assert_logged(rig, why);
	}
	assert_ptr_equal(region, untouched);
	assert_true(hits(rig, 0));
}

#define REQUEST(...) ((struct regcache_request){ .addr = (uintptr_t)buffer(0), __VA_ARGS__ })

static void a_bad_request_is_explained_and_leaves_the_cache_whole(void **state)
{
	struct rig *rig = *state;

	rig->backend.max_len = 8 * PAGE;
	rig->backend.access = REGCACHE_REMOTE_READ;
	rig_open(rig);
	/* Twice, so that the refusals below have to get past the fast path. */
	for (int i = 0; i < 2; i++) {
		cycle(rig->cache, buffer(0), 8 * PAGE, 0);
		cycle(rig->cache, (void *)16, 1, 0);
	}
	assert_refused(rig, REQUEST(.len = 0), -EINVAL, "length is 0");
	assert_refused(rig, (struct regcache_request){ .len = 1 }, -EINVAL, "NULL");
	assert_refused(rig, REQUEST(.len = SIZE_MAX), -EINVAL, "wraps");
	assert_refused(rig, (struct regcache_request){ .addr = UINTPTR_MAX, .len = 1 }, -EINVAL,
		       "wraps");
	assert_refused(rig, REQUEST(.len = 8 * PAGE + 1), -EINVAL, "longer");
	assert_refused(rig, REQUEST(.len = 1, .access = 1 << 4), -EINVAL, "unknown rights");
	assert_refused(rig, REQUEST(.len = 1, .access = REGCACHE_REMOTE_WRITE), -EOPNOTSUPP,
		       "cannot grant");
	assert_refused(rig, REQUEST(.len = 1, .flags = 1 << 30), -EINVAL, "unknown flags");
	assert_refused(rig, REQUEST(.len = 1, .flags = REGCACHE_GET_FIND | REGCACHE_GET_PRIVATE),
		       -EINVAL, "never shared");
	assert_refused(rig, REQUEST(.len = 1, .flags = REGCACHE_GET_DMABUF, .fd = -1), -EINVAL,
		       "descriptor");
	assert_refused(rig, REQUEST(.len = 1, .size = 8), -EINVAL, "size");
	assert_int_equal(rig->counter.regs, 2);
}

static void an_unknown_tail_must_be_zero(void **state)
{
	struct regcache *cache = rig_open(*state);
	const struct regcache_region *region;
	struct {
		struct regcache_request req;
		uint64_t tail;
	} longer = { REQUEST(.size = sizeof(longer), .len = 1), 1 };

	assert_int_equal(regcache_get_ex(cache, &longer.req, &region), -EINVAL);
	longer.tail = 0;
	assert_int_equal(regcache_get_ex(cache, &longer.req, &region), 0);
	regcache_put(cache, region);
}

static void statistics_fill_only_the_callers_struct(void **state)
{
	struct regcache_stats stats = { .size = offsetof(struct regcache_stats, merges),
					.merges = 9 };
	struct rig *rig = *state;

	rig_open(rig);
	hits(rig, 0);
	assert_int_equal(regcache_read_stats(rig->cache, &stats), 0);
	assert_int_equal(stats.size, offsetof(struct regcache_stats, merges));
	assert_int_equal(stats.misses, 1);
	assert_int_equal(stats.merges, 9);
	stats.size = 0;
	assert_int_equal(regcache_read_stats(rig->cache, &stats), -EINVAL);
}

static void null_arguments_are_errors(void **state)
{
	struct rig *rig = *state;
	struct regcache *cache = rig_open(rig);
	const struct regcache_region *region = get(cache, buffer(0), 1, 0);

	assert_int_equal(regcache_open(NULL, NULL, &cache), -EINVAL);
	assert_int_equal(regcache_open(&rig->backend, NULL, NULL), -EINVAL);
	assert_int_equal(regcache_close(NULL), -EINVAL);
	assert_int_equal(regcache_get(NULL, buffer(0), 1, 0, &region), -EINVAL);
	assert_int_equal(regcache_get(cache, buffer(0), 1, 0, NULL), -EINVAL);
	assert_int_equal(regcache_get_ex(cache, NULL, &region), -EINVAL);
	assert_int_equal(regcache_get_key(cache, 1, 0, 1, 0, NULL), -EINVAL);
	assert_int_equal(regcache_retire(cache, NULL), -EINVAL);
	assert_int_equal(regcache_check(cache, NULL), -EINVAL);
	assert_int_equal(regcache_flush(NULL, REGCACHE_FLUSH_IDLE), -EINVAL);
	assert_int_equal(regcache_flush(cache, (enum regcache_flush)3), -EINVAL);
	assert_int_equal(regcache_read_stats(cache, NULL), -EINVAL);
	assert_int_equal(regcache_walk(cache, NULL, NULL), -EINVAL);
	assert_int_equal(regcache_dump(cache, -1), -EBADF);
	assert_int_equal(regcache_monitor_open("auto", NULL), -EINVAL);
	assert_int_equal(regcache_monitor_open("automatic", &rig->config.monitor), -EINVAL);
	assert_int_equal(regcache_monitor_close(NULL), -EINVAL);
	assert_null(regcache_region_data(NULL));
	regcache_put(cache, NULL);
	regcache_put(NULL, region);
	regcache_hold(cache, NULL);
	regcache_invalidate(NULL, 0, 0, 1);
	regcache_invalidate(cache, 0, region->addr + 1, 0);
	regcache_monitor_notify(NULL, 0, 1);
	regcache_put(cache, region);
	assert_true(hits(rig, 0));
}

static void assert_open_refused(struct rig *rig, struct regcache_backend backend,
				struct regcache_config config, const char *why)
{
	assert_int_equal(regcache_open(&backend, &config, &rig->cache), -EINVAL);
	assert_null(rig->cache);
	assert_int_equal(rig->counter.closes, 0);
	rig_assert_logged(rig, why);
}

static void a_bad_backend_or_configuration_fails_the_open(void **state)
{
	struct rig *rig = *state;
	struct regcache_backend backends[5];
	struct regcache_config config = rig->config;

	for (size_t i = 0; i < COUNT(backends); i++)
		backends[i] = rig->backend;
	backends[0].size = 0;
	backends[1].dereg = NULL;
	backends[2].flags = 1 << 9;
	backends[3].align = 24;
	backends[4].data_size = SIZE_MAX;
	for (size_t i = 0; i < COUNT(backends); i++)
		assert_open_refused(rig, backends[i], config, "the backend is refused");
	config.align = 3;
	assert_open_refused(rig, rig->backend, config, "power of two");
	config.flags = 1 << 20;
	assert_open_refused(rig, rig->backend, config, "unknown flags");
}

static void close_is_refused_while_any_kind_of_region_is_held(void **state)
{
	struct rig *rig = *state;
	struct regcache *cache = rig_open(rig);

	/* Held by a miss, by a hit, and after its invalidation. */
	for (int round = 0; round < 3; round++) {
		const struct regcache_region *region = get(cache, buffer(0), 1, 0);

		if (round == 2)
			regcache_invalidate(cache, 0, region->addr, 1);
		assert_int_equal(regcache_close(cache), -EBUSY);
		assert_int_equal(regcache_monitor_close(rig->config.monitor), -EBUSY);
		assert_int_equal(hits(rig, 1), round > 0);
		regcache_put(cache, region);
	}
}

static void close_is_refused_while_its_own_monitor_is_borrowed(void **state)
{
	struct rig *rig = *state;
	struct regcache_monitor *manual = rig->config.monitor;
	struct regcache *lender;

	assert_int_equal(regcache_open(&rig->backend, NULL, &lender), 0);
	rig->config.monitor = regcache_monitor_of(lender);
	rig_open(rig);
	assert_int_equal(regcache_close(lender), -EBUSY);
	rig_close(rig);
	assert_int_equal(regcache_close(lender), 0);
	rig->config.monitor = manual;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_bad_request_is_explained_and_leaves_the_cache_whole),
		RIG_TEST(an_unknown_tail_must_be_zero),
		RIG_TEST(statistics_fill_only_the_callers_struct),
		RIG_TEST(null_arguments_are_errors),
		RIG_TEST(a_bad_backend_or_configuration_fails_the_open),
		RIG_TEST(close_is_refused_while_any_kind_of_region_is_held),
		RIG_TEST(close_is_refused_while_its_own_monitor_is_borrowed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
