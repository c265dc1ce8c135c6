/* SPDX-License-Identifier: BSD-2-Clause */
/* The host notices nothing, and a sandbox leaves the cache right. */
#include <fcntl.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "faults.h"
#include "sandbox.h"

#define HOOKS REGCACHE_MECHANISM_HOOKS
#define UFFD REGCACHE_MECHANISM_UFFD

static struct device device;
static atomic_bool over;
static atomic_uint allocating;

static void *allocate(void *unused)
{
	uint64_t seed = ++allocating;

	while (!over) {
		void *volatile block = malloc(1 + next_random(&seed) % MIB);
		char *pages = map_fenced(PAGE);

		block = realloc(block, 1 + next_random(&seed) % MIB);
		free(block);
		assert_int_equal(madvise(pages, PAGE, MADV_DONTNEED), 0);
		unmap_fenced(pages, PAGE);
		syscall(SYS_getppid);
	}
	return unused;
}

static void *open_and_close(void *unused)
{
	struct regcache *cache = open_cache(device_backend(&device), NULL);
	char *block = malloc(256 * KIB);

	cycle(cache, block, 256 * KIB, 0);
	assert_int_equal(regcache_close(cache), 0);
	free(block);
	return unused;
}

static void open_and_close_on_two_threads(void)
{
	pthread_t other = start_thread(open_and_close, NULL);

	open_and_close(NULL);
	pthread_join(other, NULL);
}

static void caches_open_and_close_while_threads_allocate(void)
{
	pthread_t threads[] = { start_thread(allocate, NULL), start_thread(allocate, NULL) };

	for (unsigned long round = 0; keep_going(round, 5); round++)
		open_and_close_on_two_threads();
	over = true;
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(device.live, 0);
}

/* libc is patched once in a process, so each attempt needs a new one. */
static void the_first_open_is_safe_while_threads_allocate(void)
{
	for (unsigned long round = 0; keep_going(round, 20); round++) {
		pid_t pid = fork();

		if (pid == 0) {
			start_thread(allocate, NULL);
			start_thread(allocate, NULL);
			while (allocating < 2)
				sched_yield();
			open_and_close_on_two_threads();
			_exit(0);
		}
		join_child(pid);
	}
}

/* Asks a child, so that this process's libc stays unpatched. */
static void require_monitor_untouched(const char *name)
{
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		require_monitor(name);
		_exit(0);
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		skip_because("see above");
	assert_int_equal(status, 0);
}

static void assert_falls_back(uint32_t live, const char *refused)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };
	struct pinned pins = open_pinned(CONFIG(.log = record_log));
	struct regcache_monitor *monitor;
	char *buf = map_quiet(PAGE);

	assert_int_equal(regcache_monitor_query(regcache_monitor_of(pins.cache), &info), 0);
	assert_int_equal(info.live & (HOOKS | UFFD), live);
	assert_int_equal(info.missing & (HOOKS | UFFD), (HOOKS | UFFD) & ~live);
	assert_true(strlen(info.reason) > 0);
	if (live) {
		assert_still_watched(pins, buf, PAGE);
	} else {
		assert_false(is_kept(pins, buf, PAGE));
		assert_int_equal(stats_of(pins.cache).unwatched, 2);
		assert_in_range(times_logged(""), 1, 2);
	}

	assert_int_equal(regcache_monitor_open(refused, &monitor), -ENOTSUP);
	assert_int_equal(regcache_monitor_open("strict", &monitor), 0);
	assert_false(is_kept(open_pinned(CONFIG(.monitor = monitor)), buf, PAGE));
}

static void hooks_serve_where_userfaultfd_is_denied(void)
{
	require_monitor_untouched("hooks");
	deny_userfaultfd();
	assert_falls_back(HOOKS, "uffd");
}

static void userfaultfd_serves_where_code_cannot_be_patched(void)
{
	require_monitor_untouched("uffd");
	deny_code_patching();
	assert_falls_back(UFFD, "hooks");
}

static void nothing_is_kept_where_both_are_denied(void)
{
	deny_userfaultfd();
	deny_code_patching();
	assert_falls_back(0, "uffd");
}

/* Returns the wait status of a process that hits where any system call is fatal. */
static int hit_without_system_calls(void)
{
	enum {
		BUFFERS = 100
	};
	pid_t pid;
	int status;

	if (sanitized)
		skip_because("the sanitizer makes system calls of its own");
	pid = fork();
	if (pid == 0) {
		struct regcache *cache = open_cache(device_backend(&device), NULL);
		const struct regcache_region *held[BUFFERS];
		size_t page = PAGE;
		char *bufs = map_quiet(2 * page * BUFFERS);

		for (size_t i = 0; i < 2 * BUFFERS; i++)
			cycle(cache, bufs + i % BUFFERS * 2 * page, 2 * page, REGCACHE_LOCAL_WRITE);
		forbid_syscalls();
		for (size_t round = 0; round < 100; round++) {
			for (size_t i = 0; i < BUFFERS; i++)
				held[i] = must_get(cache, bufs + i * 2 * page + round, page,
						   round % 2);
			for (size_t i = 0; i < BUFFERS; i++)
				regcache_put(cache, held[i]);
		}
		_exit(device.regs != BUFFERS);
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		skip_because("see above");
	return status;
}

static void a_hit_makes_no_system_call(void)
{
	assert_int_equal(hit_without_system_calls(), 0);
}

static void a_hit_that_probes_the_kernel_is_caught_doing_so(void)
{
	int status = hit_without_system_calls();

	assert_true(WIFSIGNALED(status));
	assert_int_equal(WTERMSIG(status), SIGSYS);
}

#define assert_fails_with(call, expected)                                                          \
	do {                                                                                       \
		errno = 0;                                                                         \
		assert_int_equal((intptr_t)(call), -1);                                            \
		assert_int_equal(errno, expected);                                                 \
	} while (0)

static void hooked_calls_keep_their_results_and_errno(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(4 * PAGE);

	assert_true(is_kept(pins, buf, 4 * PAGE));
	assert_fails_with(madvise(buf + 1, PAGE, MADV_DONTNEED), EINVAL);
	assert_fails_with(madvise(buf + 8 * PAGE, PAGE, MADV_DONTNEED), ENOMEM);
	assert_fails_with(mmap(buf, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, -1, 0), EBADF);
	assert_fails_with(mremap(buf, PAGE, 2 * PAGE, 0), ENOMEM);
	assert_fails_with(shmdt(buf), EINVAL);
	assert_fails_with(syscall(SYS_munmap, buf + 1, PAGE), EINVAL);
	assert_fails_with(syscall(SYS_munmap, buf, SIZE_MAX), EINVAL);
	assert_fails_with(syscall(SYS_close, -1), EBADF);
	/* A hook that decodes the vector must not follow a bad pointer. */
	assert_int_equal(syscall(RGC_SYS_PROCESS_MADVISE, -1, 8, 1, MADV_DONTNEED, 0), -1);
	assert_int_equal(syscall(SYS_getpid), getpid());

	/* A munmap() that failed must not have ended the watch. */
	assert_still_watched(pins, buf, PAGE);
	errno = EDOM;
	assert_int_equal(munmap(buf, 4 * PAGE), 0);
	assert_int_equal(errno, EDOM);
}

static void signals_stay_the_hosts(void)
{
	struct sigaction before[NSIG] = { 0 }, after;
	struct pinned pins;
	sigset_t set;

	for (int signal = 1; signal < NSIG; signal++)
		sigaction(signal, NULL, &before[signal]);
	pins = open_pinned(NULL);
	assert_true(transfer(pins, map_quiet(PAGE), PAGE));
	for (int signal = 1; signal < NSIG; signal++)
		if (sigaction(signal, NULL, &after) == 0)
			assert_ptr_equal(after.sa_handler, before[signal].sa_handler);

	/* A thread of the library's that took this signal would kill the process. */
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	kill(getpid(), SIGUSR1);
	assert_int_equal(sigwaitinfo(&set, NULL), SIGUSR1);
}

static void nothing_is_printed_unasked(void)
{
	int output = memfd_create("output", 0), saved = dup(STDERR_FILENO);
	char *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const struct regcache_region *region;
	struct regcache *cache;

	deny_userfaultfd();
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	device = (struct device){ .capacity = 1, .when_full = -ENOMEM };
	cache = open_cache(device_backend(&device), NULL);
	must_get(cache, shared, PAGE, 0);
	regcache_get(cache, &region, sizeof(void *), 0, &region);
	regcache_close(cache);
	fflush(NULL);
	dup2(saved, STDERR_FILENO);
	assert_int_equal(lseek(output, 0, SEEK_END), 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(caches_open_and_close_while_threads_allocate, UNDER_ALL),
		SCENARIO(the_first_open_is_safe_while_threads_allocate, UNDER_DEFAULT),
		SCENARIO(hooks_serve_where_userfaultfd_is_denied, UNDER_DEFAULT),
		SCENARIO(userfaultfd_serves_where_code_cannot_be_patched, UNDER_DEFAULT),
		SCENARIO(nothing_is_kept_where_both_are_denied, UNDER_DEFAULT),
		SCENARIO(a_hit_makes_no_system_call, UNDER_AUTO | UNDER_HOOKS | UNDER_RELOC),
		SCENARIO(a_hit_that_probes_the_kernel_is_caught_doing_so,
			 UNDER_STRICT | UNDER_UFFD),
		SCENARIO(hooked_calls_keep_their_results_and_errno, UNDER_ALL),
		SCENARIO(signals_stay_the_hosts, UNDER_DEFAULT),
		SCENARIO(nothing_is_printed_unasked, UNDER_DEFAULT),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
