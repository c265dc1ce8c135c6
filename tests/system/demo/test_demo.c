/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the demo, whose path is the argument, as its users will. */
#include "support.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	CANNOT_PREPARE = 99
};

static const char *demo;
static char output[8192];

/* Root keeps its uid, to reach the build directory, but gets no capability at exec. */
static bool become_ordinary(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit))
		return false;
	if (limit.rlim_cur > 8 * MIB)
		limit.rlim_cur = limit.rlim_max = 8 * MIB;
	if (geteuid() == 0 && (prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK, 0, 0, 0) ||
			       prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0)))
		return false;
	return setrlimit(RLIMIT_MEMLOCK, &limit) == 0;
}

/* As a container's default profile does. */
static bool deny_io_uring(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ COUNT(rules), rules });
}

/* A cache that waits to be told of page changes, in a program that never tells it. */
static bool blind_the_cache(void)
{
	return setenv("REGCACHE_MONITOR", "manual", 1) == 0;
}

static int run_demo(bool (*prepare)(void), const char *transfers)
{
	FILE *capture = tmpfile();
	int status;
	pid_t child;

	assert_non_null(capture);
	child = fork();
	assert_true(child >= 0);
	if (child == 0) {
		dup2(fileno(capture), STDOUT_FILENO);
		dup2(fileno(capture), STDERR_FILENO);
		if (prepare && !prepare())
			_exit(CANNOT_PREPARE);
		execl(demo, demo, transfers, NULL);
		_exit(127);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	rewind(capture);
	output[fread(output, 1, sizeof(output) - 1, capture)] = '\0';
	fclose(capture);
	fputs(output, stdout);
	assert_true(WIFEXITED(status));
	if (WEXITSTATUS(status) == CANNOT_PREPARE)
		skip_unless_ci("cannot restrict a child process here");
	return WEXITSTATUS(status);
}

static void need_pins(void)
{
	if (strstr(output, "io_uring is not available"))
		skip_unless_ci("io_uring is not available");
}

/* A row is: name, time, "ms", time, "ms", hit rate, invalidations, not kept, wrong. */
static void assert_row(const char *name, double least_hits, double most_hits, bool invalidated)
{
	const char *row = strstr(output, name);
	char *end;
	double hits;

	assert_non_null(row);
	hits = strtod(strstr(strstr(row, " ms") + 1, " ms") + 3, &end);
	assert_true(hits >= least_hits && hits <= most_hits);
	assert_int_equal(strtol(end + 1, &end, 10) > 0, invalidated);
	(void)strtol(end, &end, 10);
	assert_int_equal(strtol(end, NULL, 10), 0);
}

static void assert_good_run(void)
{
	assert_non_null(strstr(output, "Monitor: auto, with "));
	assert_row("\nno cache  ", 0, 0, false);
	assert_row("\nregcache  ", 80, 99.9, true);
	assert_non_null(strstr(output, "Every byte was right"));
}

static void pins_within_an_ordinary_memlock_limit(void **state)
{
	(void)state;
	assert_int_equal(run_demo(become_ordinary, "1000"), 0);
	need_pins();
	assert_good_run();
}

static void says_so_and_uses_shm_keys_where_io_uring_is_denied(void **state)
{
	(void)state;
	assert_int_equal(run_demo(deny_io_uring, "1000"), 0);
	assert_non_null(strstr(output, "io_uring is not available here"));
	assert_non_null(strstr(output, "with shm keys"));
	assert_good_run();
}

static void catches_a_cache_that_goes_stale(void **state)
{
	int status = run_demo(blind_the_cache, "1000");

	(void)state;
	need_pins();
	assert_int_equal(status, 1);
	assert_non_null(strstr(output, "delivered the wrong bytes"));
}

static void refuses_a_bad_count(void **state)
{
	(void)state;
	assert_int_equal(run_demo(NULL, "0"), 2);
	assert_int_equal(run_demo(NULL, "ten"), 2);
	assert_non_null(strstr(output, "usage:"));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pins_within_an_ordinary_memlock_limit),
		cmocka_unit_test(says_so_and_uses_shm_keys_where_io_uring_is_denied),
		cmocka_unit_test(catches_a_cache_that_goes_stale),
		cmocka_unit_test(refuses_a_bad_count),
	};

	if (argc != 2)
		return 2;
	demo = argv[1];
	return cmocka_run_group_tests(tests, NULL, NULL);
}
