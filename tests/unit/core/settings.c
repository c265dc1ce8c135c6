/* SPDX-License-Identifier: BSD-2-Clause */
#include <regcache/inspect.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

struct wanted {
	const char *name;
	char found[128];
};

static void note_setting(void *arg, const struct regcache_setting *setting)
{
	struct wanted *wanted = arg;

	if (!strcmp(setting->name, wanted->name))
		snprintf(wanted->found, sizeof(wanted->found), "%s from %s",
			 setting->problem ? "bad" : setting->value, setting->origin);
}

static void assert_setting(const struct regcache_config *config, const char *name,
			   const char *value, const char *origin)
{
	struct wanted wanted = { .name = name };
	char expected[128];

	snprintf(expected, sizeof(expected), "%s from %s", value, origin);
	regcache_list_settings(config, note_setting, &wanted);
	assert_string_equal(wanted.found, expected);
}

static int set_up(void **state)
{
	return clearenv() || rig_set_up(state);
}

static void values_are_read_as_people_type_them(void **state)
{
	static const char *const cases[][3] = {
		{ "REGCACHE_MAX_BYTES", "4G", "4294967296" },
		{ "REGCACHE_MAX_BYTES", " 4 GiB ", "4294967296" },
		{ "REGCACHE_MAX_BYTES", "1.5g", "1610612736" },
		{ "REGCACHE_MAX_BYTES", "512mb", "536870912" },
		{ "REGCACHE_MAX_BYTES", ".5K\r\n", "512" },
		{ "REGCACHE_MAX_BYTES", "010", "10" },
		{ "REGCACHE_MAX_BYTES", "INF", "inf" },
		{ "REGCACHE_MAX_REGIONS", "64k", "65536" },
		{ "REGCACHE_MAX_IDLE", "30s", "30000ms" },
		{ "REGCACHE_MAX_IDLE", " 1.5 Min\r\n", "90000ms" },
		{ "REGCACHE_MAX_IDLE", "2h", "7200000ms" },
		{ "REGCACHE_MAX_IDLE", "0.1ms", "1ms" },
		{ "REGCACHE_MAX_IDLE", "0", "inf" },
		{ "REGCACHE_MAX_IDLE", "0s", "inf" },
		{ "REGCACHE_MAX_IDLE", "Never", "inf" },
		{ "REGCACHE_KEEP_SHARED", "On", "on" },
		{ "REGCACHE_KEEP_SHARED", " FALSE", "off" },
		{ "REGCACHE_MONITOR", "userfaultfd", "uffd" },
		{ "REGCACHE_MONITOR", "\tMemHooks ", "hooks" },
		{ "REGCACHE_LOG", "Warning", "warn" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		setenv(cases[i][0], cases[i][1], 1);
		assert_setting(NULL, cases[i][0], cases[i][2], cases[i][0]);
	}
	setenv("REGCACHE_MONITOR", "  ", 1);
	assert_setting(NULL, "REGCACHE_MONITOR", "auto", "default");
}

static void a_bad_value_fails_the_open_and_is_named(void **state)
{
	static const char *const cases[][2] = {
		{ "REGCACHE_MAX_BYTES", "4X" },
		{ "REGCACHE_MAX_BYTES", "-1" },
		{ "REGCACHE_MAX_BYTES", "4G 2" },
		{ "REGCACHE_MAX_BYTES", "G" },
		{ "REGCACHE_MAX_BYTES", "1,5G" },
		{ "REGCACHE_MAX_BYTES", "16384P" },
		{ "REGCACHE_MAX_BYTES", "0x10" },
		{ "REGCACHE_MAX_BYTES", "18446744073709551616" },
		{ "REGCACHE_MAX_REGIONS", "1.000" },
		{ "REGCACHE_MAX_IDLE", "30" },
		{ "REGCACHE_MAX_IDLE", "-5s" },
		{ "REGCACHE_MAX_IDLE", "1h30m" },
		{ "REGCACHE_MAX_IDLE", "999999999999999d" },
		{ "REGCACHE_MONITOR", "ufd" },
		{ "REGCACHE_DISABLE", "maybe" },
		{ "REGCACHE_STATS", "%s%n" },
		{ "REGCACHE_LOG", "loud" },
	};
	struct rig *rig = *state;
	char expected[96];

	for (size_t i = 0; i < COUNT(cases); i++) {
		setenv(cases[i][0], cases[i][1], 1);
		assert_int_equal(regcache_open(&rig->backend, &rig->config, &rig->cache), -EINVAL);
		snprintf(expected, sizeof(expected), "%s=\"%s\"", cases[i][0], cases[i][1]);
		rig_assert_logged(rig, expected);
		assert_setting(NULL, cases[i][0], "bad", cases[i][0]);
		unsetenv(cases[i][0]);
	}
}

static void an_unknown_variable_gets_a_warning(void **state)
{
	setenv("REGCACHE_MAX_BYTE", "4G", 1);
	rig_open(*state);
	rig_assert_logged(*state, "2: REGCACHE_MAX_BYTE is not a setting");
}

static void the_debug_level_shows_each_reg_and_dereg_and_no_hit(void **state)
{
	struct rig *rig = *state;
	char expected[128];
	uint64_t rkey;

	setenv("REGCACHE_LOG", "debug", 1);
	rig_open(rig);
	rkey = cycle(rig->cache, buffer(0), PAGE, REGCACHE_REMOTE_READ);
	snprintf(expected, sizeof(expected),
		 "4: reg: addr=%p len=%zu access=%#x space=0 memory=0 rkey=%#lx result=0\n",
		 (void *)buffer(0), PAGE, REGCACHE_REMOTE_READ, rkey);
	rig_assert_logged(rig, expected);
	assert_true(hits(rig, 0));
	assert_string_equal(rig->log, "");
	regcache_invalidate(rig->cache, 0, 0, SIZE_MAX); /* as a hook would */
	assert_string_equal(rig->log, "");
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_DEAD), 1);
	snprintf(expected, sizeof(expected), "4: dereg: addr=%p len=%zu rkey=%#lx\n",
		 (void *)buffer(0), PAGE, rkey);
	assert_string_equal(rig->log, expected);
}

static int refuse_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	(void)ctx, (void)req, (void)region;
	return -EFAULT;
}

static void the_debug_level_shows_a_reg_that_fails(void **state)
{
	const struct regcache_region *region;
	struct rig *rig = *state;

	setenv("REGCACHE_LOG", "debug", 1);
	rig->backend.reg = refuse_reg;
	assert_int_equal(regcache_get(rig_open(rig), buffer(0), PAGE, 0, &region), -EFAULT);
	rig_assert_logged(rig, "result=-14\n");
}

static void get_the_same_buffer(void *arg, int level, const char *message)
{
	static bool inside;

	(void)message;
	if (level != REGCACHE_LOG_DEBUG || inside)
		return;
	inside = true;
	hits(arg, 0);
}

static void a_log_callback_may_get_the_buffer_that_is_being_registered(void **state)
{
	struct rig *rig = *state;

	setenv("REGCACHE_LOG", "debug", 1);
	rig->config.log = get_the_same_buffer;
	rig_open(rig);
	assert_false(hits(rig, 0));
	assert_int_equal(rig->counter.regs, 2);
	assert_true(hits(rig, 0));
}

static void lower_levels_show_no_reg_or_dereg(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);
	rig->log[0] = '\0';
	hits(rig, 0);
	rig_close(rig);
	assert_string_equal(rig->log, "");
}

static void the_program_outranks_our_variables_which_outrank_libfabrics(void **state)
{
	struct regcache_config config = { .size = sizeof(config) };
	const char *name = "REGCACHE_MAX_REGIONS";

	(void)state;
	setenv("FI_MR_CACHE_MAX_COUNT", "3", 1);
	assert_setting(&config, name, "65536", "default");
	config.flags = REGCACHE_FI_ENV;
	assert_setting(&config, name, "3", "FI_MR_CACHE_MAX_COUNT");
	setenv(name, "4", 1);
	assert_setting(&config, name, "4", name);
	config.max_regions = 5;
	assert_setting(&config, name, "5", "program");
}

static void a_limit_from_the_environment_is_obeyed(void **state)
{
	struct rig *rig = *state;

	setenv("REGCACHE_MAX_BYTES", "1m", 1);
	rig_open(rig);
	for (size_t i = 0; i < 300; i++)
		hits(rig, i);
	assert_int_equal(stats_of(rig->cache).bytes, MIB);
}

static void disable_beats_the_program(void **state)
{
	struct rig *rig = *state;

	setenv("REGCACHE_DISABLE", "1", 1);
	rig->config.max_regions = 10;
	rig_open(rig);
	assert_true(!hits(rig, 0) && !hits(rig, 0));
	assert_int_equal(rig->counter.deregs, 2);
}

/* Returns what a process that closes one cache and leaves another open writes to stderr. */
static const char *output_of_two_caches(struct rig *rig)
{
	static char text[4096];
	FILE *file = tmpfile();
	int status;

	fflush(NULL);
	if (!fork()) {
		dup2(fileno(file), STDERR_FILENO);
		rig->config.log = NULL;
		for (int i = 0; i < 2; i++) {
			rig->config.name = i ? "left" : "closed";
			rig_open(rig);
			for (int j = 0; j < 3 + i; j++)
				hits(rig, 0);
		}
		exit(0);
	}
	assert_true(wait(&status) > 0 && status == 0);
	rewind(file);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

static void statistics_are_printed_once_for_each_cache_and_only_when_asked(void **state)
{
	const char *text;

	setenv("REGCACHE_UNKNOWN", "1", 1);
	assert_string_equal(output_of_two_caches(*state), "");
	setenv("REGCACHE_STATS", "1", 1);
	text = output_of_two_caches(*state);
	assert_ptr_equal(strstr(text, "regcache: name=closed "), text);
	assert_non_null(strstr(text, " hits=2 misses=1 "));
	text = strchr(text, '\n') + 1;
	assert_ptr_equal(strstr(text, "regcache: name=left "), text);
	assert_non_null(strstr(text, " hits=3 misses=1 "));
	assert_string_equal(strchr(text, '\n'), "\n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(values_are_read_as_people_type_them),
		TEST(a_bad_value_fails_the_open_and_is_named),
		TEST(an_unknown_variable_gets_a_warning),
		TEST(the_debug_level_shows_each_reg_and_dereg_and_no_hit),
		TEST(the_debug_level_shows_a_reg_that_fails),
		TEST(a_log_callback_may_get_the_buffer_that_is_being_registered),
		TEST(lower_levels_show_no_reg_or_dereg),
		TEST(the_program_outranks_our_variables_which_outrank_libfabrics),
		TEST(a_limit_from_the_environment_is_obeyed),
		TEST(disable_beats_the_program),
		TEST(statistics_are_printed_once_for_each_cache_and_only_when_asked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
