/* SPDX-License-Identifier: BSD-2-Clause */
#include "owner.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* An owner is a fork, so a function has the same address in both. */
struct message {
	void (*work)(struct job *);
	struct job job;
};

uint32_t method;
static int owner_socket;
static char *owner_stack;

void choose_method(const char *name)
{
	method = !strcmp(name, "xpmem") ? REGCACHE_PEER_XPMEM
		 : !strcmp(name, "cma") ? REGCACHE_PEER_CMA
					: REGCACHE_PEER_FD;
}

int need_method(void **state)
{
	struct regcache_peer_method_info info = { .size = sizeof(info) };
	const char *ci = getenv("CI");

	(void)state;
	/* Yama is no obstacle here: the owners allow tracing. */
	if (regcache_peer_try(NULL, method, &info) && !strstr(info.reason, "scope is 1")) {
		print_message("skipped: %s\n", info.reason);
		exit(ci && !strcmp(ci, "true") ? 1 : EXIT_SKIP);
	}
	return 0;
}

static uint8_t pattern(uint64_t seed, size_t offset)
{
	return (uint8_t)((offset + (seed << 40)) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

void fill(void *to, size_t len, uint64_t seed)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)to)[i] = pattern(seed, i);
}

bool matches(const void *at, size_t len, uint64_t seed, size_t offset)
{
	for (size_t i = 0; i < len; i++)
		if (((const uint8_t *)at)[i] != pattern(seed, offset + i))
			return false;
	return true;
}

/* cmocka's handlers would carry on with the next test, in the wrong process. */
static pid_t fork_plainly(void)
{
	static const int caught[] = { SIGBUS, SIGSEGV, SIGILL, SIGFPE, SIGSYS };
	pid_t pid;

	fflush(NULL);
	pid = fork();
	assert_true(pid >= 0);
	if (pid)
		return pid;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (size_t i = 0; i < COUNT(caught); i++)
		signal(caught[i], SIG_DFL);
	return 0;
}

int in_child(void (*body)(void *), void *arg)
{
	pid_t pid = fork_plainly();
	int status;

	if (!pid) {
		body(arg);
		_exit(0);
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return status;
}

void become(uid_t uid)
{
	assert_int_equal(setgroups(0, NULL), 0);
	assert_int_equal(setresgid(uid, uid, uid), 0);
	assert_int_equal(setresuid(uid, uid, uid), 0);
	assert_int_equal(prctl(PR_SET_DUMPABLE, 1), 0);
}

static _Noreturn void serve(void)
{
	struct message message;
	char stack[256 * KIB];

	owner_stack = stack;
	while (read(owner_socket, &message, sizeof(message)) == sizeof(message)) {
		message.work(&message.job);
		assert_int_equal(write(owner_socket, &message, sizeof(message)), sizeof(message));
	}
	_exit(0);
}

static struct owner spawn(void (*prepare)(void))
{
	int ends[2];
	pid_t pid;

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	pid = fork_plainly();
	close(ends[pid ? 1 : 0]);
	if (pid)
		return (struct owner){ .pid = pid, .socket = ends[0] };
	owner_socket = ends[1];
	if (prepare)
		prepare();
	serve();
}

void owner_begin(struct owner *owner, void (*work)(struct job *), struct job job)
{
	struct message message = { work, job };

	assert_int_equal(write(owner->socket, &message, sizeof(message)), sizeof(message));
}

bool owner_is_busy(struct owner *owner)
{
	return !poll(&(struct pollfd){ .fd = owner->socket, .events = POLLIN }, 1, 0);
}

struct job owner_finish(struct owner *owner)
{
	struct message message;

	assert_int_equal(read(owner->socket, &message, sizeof(message)), sizeof(message));
	return message.job;
}

struct job owner_run(struct owner *owner, void (*work)(struct job *), struct job job)
{
	owner_begin(owner, work, job);
	return owner_finish(owner);
}

void job_make_card(struct job *job)
{
	assert_int_equal(regcache_peer_make_card(job->flags, &job->card), 0);
}

struct owner owner_start_as(void (*prepare)(void), uint32_t card_flags)
{
	struct owner owner = spawn(prepare);

	owner.card = owner_run(&owner, job_make_card, (struct job){ .flags = card_flags }).card;
	return owner;
}

struct owner owner_start(void)
{
	return owner_start_as(NULL, REGCACHE_PEER_ALLOW_PTRACE);
}

static void *serve_in_thread(void *arg)
{
	(void)arg;
	serve();
}

static void hand_over_to_a_thread(void)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, serve_in_thread, NULL), 0);
	pthread_join(thread, NULL);
}

struct owner owner_start_threaded(void)
{
	return owner_start_as(hand_over_to_a_thread, REGCACHE_PEER_ALLOW_PTRACE);
}

void owner_stop(struct owner *owner)
{
	int status;

	kill(owner->pid, SIGKILL);
	assert_int_equal(waitpid(owner->pid, &status, 0), owner->pid);
	close(owner->socket);
}

static void *become_cat(void *arg)
{
	dup2(owner_socket, 0);
	dup2(owner_socket, 1);
	execlp("cat", "cat", NULL);
	return arg;
}

static void job_exec(struct job *job)
{
	pthread_t thread;

	assert_int_equal(write(owner_socket, "", 1), 1);
	if (!job->flags)
		become_cat(NULL);
	else if (!pthread_create(&thread, NULL, become_cat, NULL))
		pthread_join(thread, NULL);
	abort();
}

void owner_exec(struct owner *owner, bool from_thread)
{
	char byte;

	owner_begin(owner, job_exec, (struct job){ .flags = from_thread });
	assert_int_equal(read(owner->socket, &byte, 1), 1);
	assert_int_equal(write(owner->socket, &byte, 1), 1);
	assert_int_equal(read(owner->socket, &byte, 1), 1);
}

/* The real XPMEM follows the address space by itself, and has no such function. */
static void tell_standin(uintptr_t addr, size_t len, bool mapped)
{
	void *library = dlopen("libxpmem.so.0", RTLD_NOW | RTLD_NOLOAD);
	void (*follow)(void *, size_t, bool) =
		library ? dlsym(library, "xpmem_standin_follow") : NULL;

	if (follow && method == REGCACHE_PEER_XPMEM)
		follow((void *)addr, len, mapped);
}

static void map_and_fill(struct job *job, int flags, int fd)
{
	void *at = mmap((void *)job->addr, job->len, PROT_READ | PROT_WRITE,
			flags | (job->addr ? MAP_FIXED : 0), fd, 0);

	assert_ptr_not_equal(at, MAP_FAILED);
	job->addr = (uintptr_t)at;
	if (job->seed)
		fill(at, job->len, job->seed);
}

void job_map_private(struct job *job)
{
	map_and_fill(job, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	tell_standin(job->addr, job->len, true);
}

void job_map_exported(struct job *job)
{
	int fd = memfd_create("exported", MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(fd, (off_t)job->len), 0);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	map_and_fill(job, MAP_SHARED, fd);
	assert_int_equal(regcache_peer_export((void *)job->addr, job->len, fd, 0, job->flags), 0);
	close(fd);
}

void job_use_stack(struct job *job)
{
	job->addr = ((uintptr_t)owner_stack + page_size() - 1) & ~(page_size() - 1);
	fill((void *)job->addr, job->len, job->seed);
	tell_standin(job->addr, job->len, true);
}

uintptr_t owner_map(struct owner *owner, uintptr_t at, size_t len, uint64_t seed)
{
	return owner_run(owner, method == REGCACHE_PEER_FD ? job_map_exported : job_map_private,
			 (struct job){ .addr = at, .len = len, .seed = seed })
		.addr;
}

static void job_unmap(struct job *job)
{
	assert_int_equal(munmap((void *)job->addr, job->len), 0);
	tell_standin(job->addr, job->len, false);
}

void owner_unmap(struct owner *owner, uintptr_t addr, size_t len)
{
	owner_run(owner, job_unmap, (struct job){ .addr = addr, .len = len });
}

static void job_compare(struct job *job)
{
	job->flags = matches((void *)job->addr, job->len, job->seed, 0);
}

void owner_expect(struct owner *owner, uintptr_t addr, size_t len, uint64_t seed)
{
	struct job job = { .addr = addr, .len = len, .seed = seed };

	assert_true(owner_run(owner, job_compare, job).flags);
}

struct regcache_peer *open_peer(const struct owner *owner, struct regcache_peer_config config)
{
	struct regcache_peer *peer;

	config.size = sizeof(config);
	config.methods = config.methods ? config.methods : method;
	assert_int_equal(regcache_peer_open_ex(&owner->card, &config, &peer), 0);
	assert_int_equal(regcache_peer_methods(peer), config.methods);
	return peer;
}

void part(struct owner *owner, struct regcache_peer *peer)
{
	assert_int_equal(stats_of(regcache_peer_cache(peer)).dereg_errors, 0);
	assert_int_equal(regcache_peer_close(peer), 0);
	owner_stop(owner);
}

void expect_read(struct regcache_peer *peer, uintptr_t addr, size_t len, uint64_t seed)
{
	void *got = calloc(1, len);
	size_t done;

	assert_int_equal(regcache_peer_read(peer, got, addr, len, &done), 0);
	assert_int_equal(done, len);
	assert_true(matches(got, len, seed, 0));
	free(got);
}

void expect_refusal(const struct regcache_peer_card *card, uint32_t tried, int err,
		    const char *reason, const char *remedy)
{
	struct regcache_peer_method_info info = { .size = sizeof(info) };
	struct regcache_peer *peer = NULL;

	if (card)
		assert_int_equal(regcache_peer_open(card, tried, &peer), err);
	assert_null(peer);
	assert_int_equal(regcache_peer_try(card, tried, &info), err);
	if (!strstr(info.reason, reason) || !strstr(info.remedy, remedy))
		fail_msg("%s: %s; %s", info.name, info.reason, info.remedy);
}

uintptr_t reserve(size_t len)
{
	void *at = mmap(NULL, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	assert_ptr_not_equal(at, MAP_FAILED);
	return (uintptr_t)at;
}

size_t shared_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[4400], *at;
	size_t total = 0;

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps)) {
		uintptr_t from = strtoul(line, &at, 16), to = strtoul(at + 1, &at, 16);

		total += at[4] == 's' ? to - from : 0;
	}
	fclose(maps);
	return total;
}

int open_descriptors(void)
{
	DIR *fds = opendir("/proc/self/fd");
	int count = 0;

	assert_non_null(fds);
	while (readdir(fds))
		count++;
	closedir(fds);
	return count;
}
