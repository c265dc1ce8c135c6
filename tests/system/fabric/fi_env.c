/* SPDX-License-Identifier: BSD-2-Clause */
/* REGCACHE_FI_ENV: the variables that sites already set for libfabric's cache. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <regcache/monitor.h>

#include "support.h"

#define BUFFERS 8

static struct counter counter;
static struct regcache *cache;

static int open_with(uint32_t flags, size_t max_regions)
{
	struct regcache_config config = { .size = sizeof(config),
					  .flags = flags,
					  .max_regions = max_regions };
	struct regcache_backend backend = counting_backend(&counter);

	return regcache_open(&backend, &config, &cache);
}

static int tear_down(void **state)
{
	static const char *const names[] = { "FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_SIZE",
					     "FI_MR_CACHE_MONITOR", "REGCACHE_MAX_REGIONS" };

	(void)state;
	for (size_t i = 0; i < COUNT(names); i++)
		unsetenv(names[i]);
	return 0;
}

/* Uses some buffers of one page each, and returns how many the cache kept. */
static uint64_t kept_with(uint32_t flags, size_t max_regions)
{
	char *buf = map_fenced(2 * BUFFERS * page_size());
	uint64_t kept;

	assert_int_equal(open_with(flags, max_regions), 0);
	for (size_t i = 0; i < BUFFERS; i++)
		cycle(cache, buf + 2 * i * page_size(), page_size(), 0);
	kept = stats_of(cache).regions;
	assert_int_equal(regcache_close(cache), 0);
	unmap_fenced(buf, 2 * BUFFERS * page_size());
	return kept;
}

static void count_is_obeyed_only_with_the_flag(void **state)
{
	(void)state;
	setenv("FI_MR_CACHE_MAX_COUNT", "3", 1);
	assert_in_range(kept_with(REGCACHE_FI_ENV, 0), 1, 3);
	assert_int_equal(kept_with(0, 0), BUFFERS);
}

static void count_of_zero_disables(void **state)
{
	(void)state;
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
	assert_int_equal(kept_with(REGCACHE_FI_ENV, 0), 0);
}

static void program_and_our_own_variables_come_first(void **state)
{
	(void)state;
	setenv("FI_MR_CACHE_MAX_COUNT", "3", 1);
	assert_int_equal(kept_with(REGCACHE_FI_ENV, 100), BUFFERS);
	setenv("REGCACHE_MAX_REGIONS", "100", 1);
	assert_int_equal(kept_with(REGCACHE_FI_ENV, 0), BUFFERS);
}

static void size_is_obeyed_and_zero_is_the_default(void **state)
{
	char size[32];

	(void)state;
	snprintf(size, sizeof(size), "%zu", 4 * page_size());
	setenv("FI_MR_CACHE_MAX_SIZE", size, 1);
	assert_in_range(kept_with(REGCACHE_FI_ENV, 0), 1, 4);
	setenv("FI_MR_CACHE_MAX_SIZE", "0", 1);
	assert_int_equal(kept_with(REGCACHE_FI_ENV, 0), BUFFERS);
}

static void disabled_monitor_keeps_nothing(void **state)
{
	(void)state;
	setenv("FI_MR_CACHE_MONITOR", "disabled", 1);
	assert_int_equal(kept_with(REGCACHE_FI_ENV, 0), 0);
	assert_int_equal(kept_with(0, 0), BUFFERS);
}

static void monitor_names_select_ours(void **state)
{
	static const char *const names[][2] = { { "userfaultfd", "uffd" },
						{ "uffd", "uffd" },
						{ "memhooks", "hooks" } };

	(void)state;
	for (size_t i = 0; i < COUNT(names); i++) {
		struct regcache_monitor_info info = { .size = sizeof(info) };
		int expected = regcache_monitor_try(names[i][1], &info);

		setenv("FI_MR_CACHE_MONITOR", names[i][0], 1);
		assert_int_equal(open_with(REGCACHE_FI_ENV, 0), expected);
		if (expected)
			continue;
		assert_int_equal(regcache_monitor_query(regcache_monitor_of(cache), &info), 0);
		assert_string_equal(info.name, names[i][1]);
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void bad_value_fails_the_open(void **state)
{
	(void)state;
	setenv("FI_MR_CACHE_MAX_COUNT", "many", 1);
	assert_int_equal(open_with(REGCACHE_FI_ENV, 0), -EINVAL);
	assert_int_equal(kept_with(0, 0), BUFFERS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(count_is_obeyed_only_with_the_flag, tear_down),
		cmocka_unit_test_teardown(count_of_zero_disables, tear_down),
		cmocka_unit_test_teardown(program_and_our_own_variables_come_first, tear_down),
		cmocka_unit_test_teardown(size_is_obeyed_and_zero_is_the_default, tear_down),
		cmocka_unit_test_teardown(disabled_monitor_keeps_nothing, tear_down),
		cmocka_unit_test_teardown(monitor_names_select_ours, tear_down),
		cmocka_unit_test_teardown(bad_value_fails_the_open, tear_down),
	};

	tear_down(NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
