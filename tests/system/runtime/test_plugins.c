/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs plugin_host, which lies beside this program with its plugins. */
#include <libgen.h>

#include "faults.h"

#define SHARED "./plugin_shared.so"
#define STATIC "./plugin_static.so"
#define ANOTHER_STATIC "./plugin_another_static.so"

static void host(char *const argv[])
{
	execvp(argv[0], argv);
	if (strcmp(argv[0], "valgrind") == 0)
		skip_unless_ci("valgrind is not installed");
	fail_msg("cannot run %s", argv[0]);
}

#define HOST(...) host((char *const[]){ __VA_ARGS__, NULL })

static void a_plugin_with_the_shared_library_may_be_unloaded_and_reloaded(void)
{
	HOST("./plugin_host", "kept", SHARED);
}

static void a_plugin_with_a_static_copy_may_be_unloaded_and_reloaded(void)
{
	HOST("./plugin_host", "kept", STATIC);
}

static void two_static_copies_are_both_right(void)
{
	HOST("./plugin_host", "kept", STATIC, ANOTHER_STATIC);
}

static void static_and_shared_copies_are_all_right(void)
{
	HOST("./plugin_host", "kept", STATIC, SHARED, ANOTHER_STATIC);
}

static void valgrind_finds_nothing_and_nothing_is_stale_under_it(void)
{
	if (sanitized)
		skip_because("valgrind cannot run a sanitized program");
	HOST("valgrind", "--quiet", "--error-exitcode=1", "./plugin_host", "any", SHARED);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_plugin_with_the_shared_library_may_be_unloaded_and_reloaded, UNDER_ALL),
		SCENARIO(a_plugin_with_a_static_copy_may_be_unloaded_and_reloaded, UNDER_ALL),
		SCENARIO(two_static_copies_are_both_right, UNDER_ALL),
		SCENARIO(static_and_shared_copies_are_all_right, UNDER_AUTO),
		SCENARIO(valgrind_finds_nothing_and_nothing_is_stale_under_it, UNDER_DEFAULT),
	};
	char self[4096] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0 || chdir(dirname(self))) {
		perror("cannot enter this program's directory");
		return 2;
	}
	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
