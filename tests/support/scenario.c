/* SPDX-License-Identifier: BSD-2-Clause */
#include "scenario.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check/child.h"

/* Far beyond what any scenario needs, even emulated on a busy machine. */
#define WATCHDOG_SECONDS 120

struct instance {
	const struct scenario *scenario;
	unsigned monitor;
	char name[128];
};

bool kdreg2_is_real(void) __attribute__((weak));

const bool sanitized = SANITIZED;

static const char *const monitor_names[] = { "auto", "strict", "uffd", "hooks", "reloc", "kdreg2" };
static const struct instance *running;
static double stress_seconds = 0.3;

bool under(unsigned monitors)
{
	return running->monitor & monitors;
}

void require_monitor(const char *name)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };
	bool hooks_alone = strcmp(name, "auto") == 0 && !linux_is_at_least(5, 15);
	uint32_t excused = hooks_alone ? REGCACHE_MECHANISM_UFFD : 0;

	if (regcache_monitor_try(name, &info) == 0 && !(info.missing & ~excused))
		return;
	if (sanitized || (!RGC_WITH_RELOC && strcmp(name, "reloc") == 0))
		skip_because(info.reason);
	skip_unless_ci(info.reason);
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool keep_going(unsigned long round, unsigned long least)
{
	static double deadline;

	if (deadline == 0)
		deadline = seconds_now() + stress_seconds;
	return round < least || seconds_now() < deadline;
}

pthread_t start_thread(void *(*run)(void *arg), void *arg)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, run, arg), 0);
	return thread;
}

void join_child(pid_t pid)
{
	int status;

	assert_true(pid > 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
}

static int run_child(void *unused)
{
	static const int caught_by_cmocka[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };

	(void)unused;
	/* Otherwise a failure would jump back into this process's copy of the runner. */
	in_scenario = true;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	for (size_t i = 0; i < COUNT(caught_by_cmocka); i++)
		signal(caught_by_cmocka[i], SIG_DFL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });

	unsetenv("REGCACHE_MONITOR");
	if (running->monitor) {
		const char *name = monitor_names[__builtin_ctz(running->monitor)];

		setenv("REGCACHE_MONITOR", name, 1);
		require_monitor(name);
	}
	running->scenario->run();
	return 0;
}

static void run_instance(void **state)
{
	int status;

	running = *state;
	status = rgc_run_in_child(run_child, NULL, WATCHDOG_SECONDS + (unsigned)stress_seconds);
	if (status < 0)
		fail_msg("%s", status == -ETIMEDOUT ? "it hung" : strerror(-status));
	if (WIFSIGNALED(status))
		fail_msg("it died: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	assert_int_equal(WEXITSTATUS(status), 0);
}

static bool is_wanted(const char *name, char **patterns)
{
	for (char **pattern = patterns; *pattern; pattern++)
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return !*patterns;
}

/* Appends the scenario's wanted instances. Returns how many. */
static size_t expand(const struct scenario *scenario, char **patterns, struct instance *out)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT(monitor_names); i++) {
		struct instance one = { scenario, scenario->monitors & 1u << i, "" };

		if (scenario->monitors ? !one.monitor : i > 0)
			continue;
		if (one.monitor == UNDER_RELOC && !RGC_WITH_RELOC)
			continue;
		if (one.monitor == UNDER_KDREG2 && !kdreg2_is_real)
			continue;
		snprintf(one.name, sizeof(one.name), "%s/%s", scenario->name,
			 one.monitor ? monitor_names[i] : "default");
		if (is_wanted(one.name, patterns))
			out[count++] = one;
	}
	return count;
}

int run_scenarios(const struct scenario *scenarios, size_t count, int argc, char **argv)
{
	struct instance instances[count * COUNT(monitor_names)];
	struct CMUnitTest tests[COUNT(instances)];
	char **patterns = argv + 1;
	size_t total = 0;

	if (argc > 2 && strcmp(argv[1], "--seconds") == 0) {
		char *end;

		stress_seconds = strtod(argv[2], &end);
		if (*end || !(stress_seconds > 0 && stress_seconds < 1e6)) {
			fprintf(stderr, "not a number of seconds: %s\n", argv[2]);
			return 2;
		}
		patterns += 2;
	}
	for (size_t i = 0; i < count; i++)
		total += expand(&scenarios[i], patterns, instances + total);
	if (!total) {
		fprintf(stderr, "no test matches; usage: %s [--seconds S] [PATTERN]...\n", argv[0]);
		return 2;
	}
	for (size_t i = 0; i < total; i++)
		tests[i] = (struct CMUnitTest){ .name = instances[i].name,
						.test_func = run_instance,
						.initial_state = &instances[i] };
	return _cmocka_run_group_tests(argv[0], tests, total, NULL, NULL) != 0;
}
