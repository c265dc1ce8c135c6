/* SPDX-License-Identifier: BSD-2-Clause */
/* A build with -Dreloc=false. */
#include "faults.h"

static void opening_reloc_fails_and_names_the_option(void)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };
	struct regcache_monitor *monitor;

	assert_int_equal(regcache_monitor_open("reloc", &monitor), -ENOTSUP);
	assert_int_equal(regcache_monitor_try("reloc", &info), -ENOTSUP);
	assert_int_equal(info.missing, REGCACHE_MECHANISM_RELOC);
	assert_non_null(strstr(info.reason, "-Dreloc=false"));
}

static void the_attempt_leaves_other_monitors_at_work(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(PAGE);

	assert_true(transfer(pins, buf, PAGE));
	opening_reloc_fails_and_names_the_option();
	assert_still_watched(pins, buf, PAGE);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(opening_reloc_fails_and_names_the_option, UNDER_DEFAULT),
		SCENARIO(the_attempt_leaves_other_monitors_at_work, UNDER_EVENTS | UNDER_HOOKS),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
