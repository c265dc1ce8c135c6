/* SPDX-License-Identifier: BSD-2-Clause */
/* A value in the environment is obeyed or reported, and never half read. */
#include "faults.h"

#define CHUNK (128 * MIB)
#define CHUNKS 40

static struct device device;

/* The most bytes that a cache opened now will keep, up to 5 GiB. */
static size_t measure_capacity(const struct regcache_config *config)
{
	struct regcache *cache = open_cache(device_backend(&device), config);
	char *bufs = map_fenced(CHUNKS * CHUNK);
	size_t most = 0;

	for (size_t i = 0; i < CHUNKS; i++) {
		cycle(cache, bufs + i * CHUNK, CHUNK, 0);
		most = device.live_bytes > most ? device.live_bytes : most;
	}
	assert_int_equal(regcache_close(cache), 0);
	unmap_fenced(bufs, CHUNKS * CHUNK);
	return most;
}

static void sizes_are_obeyed_as_people_type_them(void)
{
	static const struct {
		const char *text;
		size_t bytes;
	} sizes[] = {
		{ "4G", 4 * GIB },	   { "4 GiB", 4 * GIB },   { " 4g ", 4 * GIB },
		{ "4294967296", 4 * GIB }, { "1.5g", 1536 * MIB }, { "512mb", 512 * MIB },
		{ "262144K", 256 * MIB },  { "1T", 5 * GIB },	   { "inf", 5 * GIB },
	};

	for (size_t i = 0; i < COUNT(sizes); i++) {
		setenv("REGCACHE_MAX_BYTES", sizes[i].text, 1);
		assert_int_equal(measure_capacity(NULL), sizes[i].bytes);
	}
}

static void the_program_outranks_the_environment_except_to_disable(void)
{
	setenv("REGCACHE_MAX_BYTES", "inf", 1);
	setenv("REGCACHE_MAX_REGIONS", "3", 1);
	assert_int_equal(measure_capacity(NULL), 3 * CHUNK);
	assert_int_equal(measure_capacity(CONFIG(.max_regions = 5)), 5 * CHUNK);
	setenv("REGCACHE_DISABLE", "On", 1);
	assert_int_equal(measure_capacity(CONFIG(.max_regions = 5)), 0);
	setenv("REGCACHE_DISABLE", "", 1);
	assert_int_equal(measure_capacity(NULL), 3 * CHUNK);
}

static void a_bad_value_fails_the_open_and_is_named(void)
{
	static const char *const bad[][2] = {
		{ "REGCACHE_MAX_BYTES", "4Q" },	       { "REGCACHE_MAX_BYTES", "4 G B x" },
		{ "REGCACHE_MAX_BYTES", "-4G" },       { "REGCACHE_MAX_BYTES", "4,096" },
		{ "REGCACHE_MAX_BYTES", "99999999T" }, { "REGCACHE_MAX_REGIONS", "1O0" },
		{ "REGCACHE_MAX_REGIONS", "2.5" },     { "REGCACHE_MONITOR", "ufd" },
		{ "REGCACHE_KEEP_SHARED", "yess" },    { "REGCACHE_DISABLE", "maybe" },
		{ "REGCACHE_STATS", "%s%n" },	       { "REGCACHE_LOG", "debugg" },
	};
	struct regcache_backend backend = device_backend(&device);
	struct regcache_config config = { .size = sizeof(config), .log = record_log };

	for (size_t i = 0; i < COUNT(bad); i++) {
		unsigned named = times_logged(bad[i][0]);
		struct regcache *cache = NULL;

		setenv(bad[i][0], bad[i][1], 1);
		if (regcache_open(&backend, &config, &cache) != -EINVAL)
			fail_msg("%s=%s was accepted", bad[i][0], bad[i][1]);
		assert_null(cache);
		assert_int_equal(times_logged(bad[i][0]), named + 1);
		assert_true(times_logged(bad[i][1]) > 0);
		unsetenv(bad[i][0]);
	}
}

static void a_misspelt_name_is_reported_and_not_obeyed(void)
{
	setenv("REGCACHE_MAX_BYTES", "inf", 1);
	setenv("REGCACHE_MAX_REGION", "1", 1);
	assert_int_equal(measure_capacity(CONFIG(.log = record_log)), CHUNKS * CHUNK);
	assert_int_equal(times_logged("REGCACHE_MAX_REGION"), 1);
}

static void monitors_answer_to_libfabrics_names(void)
{
	setenv("REGCACHE_MONITOR", " Userfaultfd ", 1);
	assert_int_equal(live_mechanisms(open_cache(device_backend(&device), NULL)),
			 REGCACHE_MECHANISM_UFFD | REGCACHE_MECHANISM_PROBE);
	require_monitor("hooks");
	setenv("REGCACHE_MONITOR", "memhooks", 1);
	assert_int_equal(live_mechanisms(open_cache(device_backend(&device), NULL)),
			 REGCACHE_MECHANISM_HOOKS);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(sizes_are_obeyed_as_people_type_them, UNDER_AUTO),
		SCENARIO(the_program_outranks_the_environment_except_to_disable, UNDER_AUTO),
		SCENARIO(a_bad_value_fails_the_open_and_is_named, UNDER_DEFAULT),
		SCENARIO(a_misspelt_name_is_reported_and_not_obeyed, UNDER_AUTO),
		SCENARIO(monitors_answer_to_libfabrics_names, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
