/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * portable [--no-page-changes] MONITOR...: tests the monitors with nothing but libc.
 * Those that are named must work, "auto" must keep memory, and any other may refuse to open.
 *
 * Without io_uring the oracle is a pipe that refers to the pages.
 */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include <regcache/monitor.h>

#include "check/check.h"
#include "check/child.h"

#define PATCHING (REGCACHE_MECHANISM_HOOKS | REGCACHE_MECHANISM_RELOC)
#define SECONDS 120
#define THREADS 3
#define INSTALLS 10

#define REQUIRE(condition)                                                                         \
	((condition) ? (void)0                                                                     \
		     : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), _exit(1)))

static size_t page;
static atomic_ulong registrations, maps, unmaps;
static _Atomic uintptr_t awaited;
static atomic_bool stop;
static bool no_page_changes;

static int count_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	(void)ctx;
	(void)req;
	region->lkey = ++registrations;
	return 0;
}

static int forget(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	(void)region;
	return 0;
}

static struct regcache *open_cache(const char *monitor)
{
	struct regcache_backend backend = { sizeof(backend), .reg = count_reg, .dereg = forget };
	struct regcache_config config = { .size = sizeof(config) };
	struct regcache *cache;

	REQUIRE(regcache_monitor_open(monitor, &config.monitor) == 0);
	REQUIRE(regcache_open(&backend, &config, &cache) == 0);
	return cache;
}

static bool registers(struct regcache *cache, void *buf)
{
	unsigned long before = registrations;
	const struct regcache_region *region;

	REQUIRE(regcache_get(cache, buf, page, REGCACHE_LOCAL_WRITE, &region) == 0);
	regcache_put(cache, region);
	return registrations > before;
}

static char *map_page(void)
{
	char *buf = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(buf != MAP_FAILED);
	return buf;
}

static void require_watched(struct regcache *cache, char *buf)
{
	REQUIRE(registers(cache, buf) && !registers(cache, buf));
	REQUIRE(munmap(buf, page) == 0);
	REQUIRE(rgc_map_at(RGC_VIA_ASM, buf, page, MAP_FIXED) == 0);
	REQUIRE(registers(cache, buf));
}

static void count_event(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	(void)arg;
	if (addr == awaited && len == page)
		++*(event == REGCACHE_EVENT_MAP ? &maps : &unmaps);
}

static void listen_for(const char *monitor, const char *buf)
{
	struct regcache_listener *listener;

	REQUIRE(regcache_monitor_listen(regcache_monitor_of(open_cache(monitor)),
					REGCACHE_EVENT_MAP | REGCACHE_EVENT_UNMAP, count_event,
					NULL, &listener) == 0);
	awaited = (uintptr_t)buf;
}

static int listeners_hear_each_call(void *monitor)
{
	char *buf = map_page();

	listen_for(monitor, buf);
	for (enum rgc_route route = RGC_VIA_LIBC; route <= RGC_VIA_SYSCALL; route++) {
		maps = unmaps = 0;
		REQUIRE(rgc_advise(route, buf, page, MADV_WILLNEED) == 0 && !unmaps);
		REQUIRE(rgc_advise(route, buf, page, MADV_DONTNEED) == 0 && unmaps == 1);
		REQUIRE(rgc_unmap_via(route, buf, page) == 0 && unmaps == 2 && !maps);
		REQUIRE(rgc_map_at(route, buf, page, RGC_MAP_FIXED_NOREPLACE) == 0 && maps == 1);
	}
	return 0;
}

#ifdef __GLIBC__
/* musl's sbrk() moves nothing. */
static int listeners_hear_the_break_move(void *monitor)
{
	listen_for(monitor, NULL);
	REQUIRE((intptr_t)sbrk((intptr_t)(-(uintptr_t)sbrk(0) % page + page)) != -1);
	awaited = (uintptr_t)sbrk(0) - page;
	REQUIRE((intptr_t)sbrk(-(intptr_t)page) != -1 && unmaps == 1 && !maps);
	REQUIRE((intptr_t)sbrk((intptr_t)page) != -1 && unmaps == 1 && maps == 1);
	return 0;
}
#endif

static int both_sides_of_a_fork_are_watched(void *monitor)
{
	struct regcache *cache = open_cache(monitor);
	char *buf = map_page();
	int status;
	pid_t child;

	REQUIRE(registers(cache, buf));
	child = fork();
	if (!child) {
		require_watched(cache, buf);
		_exit(0);
	}
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
	REQUIRE(!registers(cache, buf));
	require_watched(cache, map_page());
	return 0;
}

/* A free page between the loader's segments. They lie apart if it was linked for larger pages. */
static char *gap_in_the_loader(void)
{
#ifdef __GLIBC__
	char *base = (char *)_r_debug.r_ldbase, *gap = NULL;
#else
	char *base = (char *)getauxval(AT_BASE), *gap = NULL;
#endif
	const ElfW(Ehdr) *loader = (const void *)base;
	size_t end = 0;

	for (size_t i = 0; loader && i < loader->e_phnum; i++) {
		const ElfW(Phdr) *header = (const ElfW(Phdr) *)(base + loader->e_phoff) + i;
		size_t start = header->p_vaddr / page * page;

		if (header->p_type != PT_LOAD)
			continue;
		for (size_t at = (end + page - 1) / page * page; at < start && !gap; at += page)
			if (msync(base + at, page, MS_ASYNC))
				gap = base + at;
		end = header->p_vaddr + header->p_memsz;
	}
	return gap;
}

static int a_mapping_between_the_loaders_segments_is_not_the_loaders(void *monitor)
{
	char *gap = gap_in_the_loader();
	int fd = memfd_create("file", 0);
	struct regcache *cache;

	REQUIRE(rgc_map_at(RGC_VIA_LIBC, gap, page, RGC_MAP_FIXED_NOREPLACE) == 0);
	cache = open_cache(monitor);
	require_watched(cache, gap);
	/* Nothing reports a truncation. */
	REQUIRE(ftruncate(fd, (off_t)page) == 0);
	REQUIRE(mmap(gap, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd, 0) == gap);
	REQUIRE(registers(cache, gap) && registers(cache, gap));
	return 0;
}

/* One ordinary page's worth of hugetlb pages of 1 << shift bytes. */
static int map_hugetlb(char *at, int shift)
{
	return rgc_map_at(RGC_VIA_LIBC, at, page, MAP_FIXED | MAP_HUGETLB | shift << 26);
}

/* The size of the smallest that is free, as a shift; or 0. On aarch64 they start at 64 KiB. */
static int smallest_hugetlb_page(void)
{
	char *at = rgc_quiet_address();

	for (int shift = 16; at && shift <= 21; shift++)
		if (map_hugetlb(at, shift) == 0 && munmap(at, (size_t)1 << shift) == 0)
			return shift;
	return 0;
}

static int a_short_hugetlb_mapping_replaces_a_whole_huge_page(void *monitor)
{
	struct regcache *cache = open_cache(monitor);
	int shift = smallest_hugetlb_page();
	size_t huge = (size_t)1 << shift;
	char *start = rgc_quiet_address() + huge, *last = start + huge - page;

	REQUIRE(rgc_map_at(RGC_VIA_LIBC, start, huge, MAP_FIXED) == 0);
	REQUIRE(registers(cache, last) && !registers(cache, last));
	REQUIRE(map_hugetlb(start, shift) == 0);
	REQUIRE(registers(cache, last));
	return 0;
}

/* Under QEMU 7.2 a CPU that has just run some code may miss its patch, and fail the self-test. */
static void move_to_cpu(size_t cpu)
{
	cpu_set_t set = { 0 };

	CPU_SET(cpu, &set);
	if (getenv("PATCH_FROM_OWN_CPU"))
		REQUIRE(sched_setaffinity(0, sizeof(set), &set) == 0);
}

static void *make_calls(void *rounds)
{
	while (!stop) {
		char *buf = map_page();

		*buf = 1;
		REQUIRE(syscall(SYS_madvise, buf, page, MADV_DONTNEED) == 0 && !*buf);
		REQUIRE(munmap(buf + 1, page) == -1 && errno == EINVAL);
		REQUIRE(munmap(buf, page) == 0);
		REQUIRE(syscall(SYS_getpid) == getpid());
		REQUIRE(syscall(SYS_close, -1) == -1 && errno == EBADF);
		++*(atomic_ulong *)rounds;
	}
	return NULL;
}

static int patch_among_threads(void *monitor)
{
	pthread_t threads[THREADS];
	atomic_ulong rounds = 0;

	move_to_cpu(1);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, make_calls, &rounds) == 0);
	while (atomic_load(&rounds) < 10)
		usleep(100);
	move_to_cpu(0);
	open_cache(monitor);
	rounds = 0;
	while (atomic_load(&rounds) < 100)
		usleep(100);
	stop = true;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

static int calls_keep_their_meaning_while_they_are_patched(void *monitor)
{
	for (int i = 0; i < INSTALLS; i++)
		REQUIRE(rgc_run_in_child(patch_among_threads, monitor, SECONDS) == 0);
	return 0;
}

#ifdef __GLIBC__
static _Unwind_Reason_Code look_for_frame(struct _Unwind_Context *context, void *unused)
{
	(void)unused;
	if (_Unwind_GetIP(context) == awaited)
		stop = true;
	return _URC_NO_REASON;
}

static void unwind(int signal)
{
	(void)signal;
	/* NOLINTNEXTLINE(bugprone-signal-handler): as profilers do */
	_Unwind_Backtrace(look_for_frame, NULL);
}

static int a_thread_in_syscall_can_be_unwound(void *monitor)
{
	open_cache(monitor);
	awaited = (uintptr_t)__builtin_return_address(0);
	signal(SIGUSR1, unwind);
	REQUIRE(syscall(SYS_kill, getpid(), SIGUSR1) == 0 && stop);
	return 0;
}
#endif

static bool run(const char *name, int (*test)(void *monitor), const char *monitor)
{
	int status = rgc_run_in_child(test, (void *)monitor, SECONDS);

	if (status)
		printf("FAILED: %s/%s, with status %d\n", name, monitor, status);
	return !status;
}

#define RUN(test, monitor) run(#test, test, monitor)

static bool is_out_of_sight(const struct rgc_case *what, uint32_t live)
{
	if (what->traits & RGC_CASE_UNSEEN)
		return true;
	/* Guard pages give userfaultfd no event. */
	if (live & REGCACHE_MECHANISM_UFFD)
		return !(live & PATCHING) && what->advice == RGC_MADV_GUARD_INSTALL;
	return what->route == RGC_VIA_ASM || strstr(what->name, "io_uring") ||
	       strstr(what->name, live & REGCACHE_MECHANISM_HOOKS ? "dlmopen" : "dlsym");
}

static bool no_page_change_is_missed(const char *monitor, uint32_t live)
{
	unsigned counts[RGC_DROPPED + 1] = { 0 };
	const struct rgc_case *what;
	bool right = true;

	for (size_t i = 0; (what = rgc_case_at(i)); i++) {
		struct rgc_result result;

		if (what->library || is_out_of_sight(what, live))
			continue;
		rgc_try_case(what, monitor, 0, &result);
		counts[result.verdict]++;
		if (result.verdict != RGC_STALE && result.verdict != RGC_FAILED)
			continue;
		printf("FAILED: %s/%s: %s %s\n", what->name, monitor,
		       rgc_check_result_name(result.verdict), result.why);
		right = false;
	}
	printf("%s: %u page changes seen, %u unkept, %u harmless, %u skipped\n", monitor,
	       counts[RGC_SEEN], counts[RGC_UNKEPT], counts[RGC_KEPT] + counts[RGC_DROPPED],
	       counts[RGC_SKIPPED]);
	return right && counts[RGC_SEEN];
}

/* In a child, so that this process stays unpatched. Exits with the mechanisms at work. */
static int try_monitor(void *monitor)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	regcache_monitor_try(monitor, &info);
	if (info.reason[0])
		printf("%s: %s\n", info.name, info.reason);
	return (int)info.live;
}

static bool test_monitor(const char *monitor, bool required)
{
	int status = rgc_run_in_child(try_monitor, (void *)monitor, SECONDS);
	uint32_t live = (uint32_t)WEXITSTATUS(status);
	static bool tested[256];
	bool right;

	if (status < 0 || !WIFEXITED(status) || (required && !live)) {
		printf("FAILED: %s does not work\n", monitor);
		return false;
	}
	/* "auto" may have come down to a monitor that has had its turn. */
	if (!live || tested[live])
		return true;
	tested[live] = true;
	right = no_page_changes || no_page_change_is_missed(monitor, live);
	right &= RUN(both_sides_of_a_fork_are_watched, monitor);
	if (gap_in_the_loader())
		right &= RUN(a_mapping_between_the_loaders_segments_is_not_the_loaders, monitor);
	else
		printf("skipped: a mapping in the loader, under %s: it has no gap\n", monitor);
	if (smallest_hugetlb_page())
		right &= RUN(a_short_hugetlb_mapping_replaces_a_whole_huge_page, monitor);
	else
		printf("skipped: a short hugetlb mapping, under %s: no page is free\n", monitor);
	if (!(live & PATCHING))
		return right;
	right &= RUN(listeners_hear_each_call, monitor);
	right &= RUN(calls_keep_their_meaning_while_they_are_patched, monitor);
#ifdef __GLIBC__
	right &= RUN(listeners_hear_the_break_move, monitor);
	right &= RUN(a_thread_in_syscall_can_be_unwound, monitor);
#endif
	return right;
}

int main(int argc, char **argv)
{
	static const char *const monitors[] = { "auto", "uffd", "hooks", "reloc" };
	bool right = true;

	no_page_changes = argc > 1 && strcmp(argv[1], "--no-page-changes") == 0;
	page = (size_t)sysconf(_SC_PAGESIZE);
	for (size_t i = 0; i < sizeof(monitors) / sizeof(*monitors); i++) {
		bool required = i == 0;

		for (int arg = 1; arg < argc; arg++)
			required |= strcmp(argv[arg], monitors[i]) == 0;
		right &= test_monitor(monitors[i], required);
	}
	return !right;
}
