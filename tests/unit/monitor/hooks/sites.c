/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds and patches the sites of made-up x86-64 functions, and of this libc's. */
#include "monitor/hooks/sites.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "monitor/hooks/decode_x86_64.h"
#include "monitor/hooks/hooks.h"
#include "monitor/hooks/stubs.h"
#include "monitor/patch/selftest.h"
#include "scenario.h"

#define THREADS 2
#define GUESSED_SIZE 256

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define LOAD_EAX "\xb8\x1c\0\0\0" /* SYS_madvise */
#define LOAD_ECX "\xb9\x1c\0\0\0"
#define LOAD_R8D "\x41\xb8\x1c\0\0\0"
#define ECX_TO_EAX "\x89\xc8"
#define R8D_TO_EAX "\x44\x89\xc0"
#define SYSCALL "\x0f\x05"
#define RET "\xc3"
/* sub $BIAS, %edx: the advice is valid only if this runs exactly once. */
#define BIAS 0x40
#define UNBIAS "\x83\xea\x40"
#define SHIFT_ARGUMENTS "\x48\x89\xf8\x48\x89\xf7\x48\x89\xd6\x48\x89\xca\x4d\x89\xc2\x4d\x89\xc8"
#define LOAD_SIXTH "\x4c\x8b\x4c\x24\x08"
#define UNKNOWN "\x0f\xa2" /* cpuid */

struct code {
	const char *bytes;
	size_t size, site;
	long nr;
};

#define CODE(before, rest, nr)                                                                     \
	(struct code)                                                                              \
	{                                                                                          \
		before rest, sizeof(before rest) - 1, sizeof(before) - 1, nr                       \
	}
#define WRAPPER(before, rest) CODE(before, rest, SYS_madvise)

#define PLAIN WRAPPER(UNBIAS, LOAD_EAX SYSCALL RET)
#define AFTER_ENDBR64 WRAPPER(ENDBR64 UNBIAS, LOAD_EAX SYSCALL RET)
#define LOADED_EARLY WRAPPER("", LOAD_EAX UNBIAS SYSCALL RET)
#define THROUGH_ECX WRAPPER("", LOAD_ECX UNBIAS ECX_TO_EAX SYSCALL RET)
#define THROUGH_R8D WRAPPER("", LOAD_R8D UNBIAS R8D_TO_EAX SYSCALL RET)
#define ANY_CALL CODE(SHIFT_ARGUMENTS, LOAD_SIXTH SYSCALL RET, RGC_ANY_CALL)

typedef long (*function_t)(long, ...);

static struct code form;
static _Atomic function_t running;
static atomic_ulong rounds[THREADS];
static _Thread_local unsigned long hooked;
static void *scratch;
static void (*at_each_step)(void);

/* The linker sends the patcher here between its steps, so that threads meet each of them. */
void sync_cores(void) __asm__("__real_rgc_sync_cores");
void sync_cores_slowly(void) __asm__("__wrap_rgc_sync_cores");

void sync_cores_slowly(void)
{
	sync_cores();
	usleep(200);
	if (at_each_step)
		at_each_step();
}

/* And here, where another thread may have been quicker to take the top of a gap. */
long map_anonymous(uintptr_t addr, size_t size, int prot,
		   int flags) __asm__("__real_rgc_map_anonymous");
long map_among_threads(uintptr_t addr, size_t size, int prot,
		       int flags) __asm__("__wrap_rgc_map_anonymous");

static bool tops_are_taken;

long map_among_threads(uintptr_t addr, size_t size, int prot, int flags)
{
	if (tops_are_taken && addr && msync((void *)(addr + size), 1, MS_ASYNC) == 0)
		return -EEXIST;
	return map_anonymous(addr, size, prot, flags);
}

static void stubs_find_room_beside_threads_that_keep_mapping(void)
{
	struct regcache_monitor *monitor;

	tops_are_taken = true;
	assert_int_equal(regcache_monitor_open("hooks", &monitor), 0);
}

static long count_call(const struct rgc_call *call, const struct rgc_call_handler *self)
{
	hooked++;
	return rgc_perform(call, self);
}

/* Returns the entry of a copy whose site is at that byte of a cache line, or of a page's last. */
static uint8_t *place(struct code code, size_t in_line)
{
	uint8_t *pages = map_fenced(2 * page_size());
	uint8_t *entry = pages + page_size() - RGC_LINE + in_line - code.site;

	memset(pages, 0xcc, 2 * page_size());
	memcpy(entry, code.bytes, code.size);
	assert_int_equal(mprotect(pages, 2 * page_size(), PROT_READ | PROT_EXEC), 0);
	return entry;
}

static function_t as_function(const uint8_t *entry)
{
	return (function_t)(uintptr_t)entry;
}

/* As one more copy of the library would. Returns how many sites there are. */
static size_t hook(uint8_t *entry, size_t size, long nr)
{
	struct rgc_sites sites = rgc_sites_of(entry, size, nr);

	for (size_t i = 0; i < sites.count; i++) {
		const struct rgc_stub *theirs = rgc_stub_of(entry + sites.offsets[i]);
		struct rgc_call_handler handler = { count_call, theirs ? &theirs->handler : NULL };

		assert_int_equal(rgc_stub_install(entry + sites.offsets[i], nr, handler), 0);
	}
	return sites.count;
}

static void assert_site(const uint8_t *entry, struct code code)
{
	struct rgc_sites sites = rgc_sites_of(entry, code.size, code.nr);

	assert_int_equal(sites.count, 1);
	assert_int_equal(sites.offsets[0], code.site);
}

/* Makes one memory call, which fails if any of the function has been skipped or repeated. */
static unsigned long hooks_met_by(function_t function)
{
	unsigned long before = hooked;

	if (form.nr == RGC_ANY_CALL) {
		assert_int_equal(function(SYS_getpid), getpid());
		assert_int_equal(function(SYS_mmap, scratch, page_size(), (long)PROT_NONE,
					  (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED), -1L, 0L),
				 scratch);
	} else {
		assert_int_equal(function((long)scratch, page_size(), MADV_NORMAL + BIAS), 0);
	}
	return hooked - before;
}

static void *keep_calling(void *count)
{
	for (;; ++*(atomic_ulong *)count)
		hooks_met_by(running);
	return NULL;
}

static void await_a_whole_call_on_each_thread(void)
{
	for (size_t i = 0; i < THREADS; i++)
		for (unsigned long from = rounds[i]; rounds[i] < from + 2;)
			usleep(50);
}

static void start_threads(const uint8_t *entry)
{
	scratch = map_fenced(page_size());
	running = as_function(entry);
	for (size_t i = 0; i < THREADS; i++)
		start_thread(keep_calling, &rounds[i]);
}

static void patch_while_running(size_t in_line, unsigned long copies)
{
	uint8_t *entry = place(form, in_line);

	running = as_function(entry);
	await_a_whole_call_on_each_thread();
	for (unsigned long done = 0; done < copies; done++) {
		assert_int_equal(hooks_met_by(running), done);
		assert_site(entry, form);
		hook(entry, form.size, form.nr);
	}
	assert_int_equal(hooks_met_by(running), copies);
	assert_site(entry, form);
	await_a_whole_call_on_each_thread();
}

/* Each of these two uses nearly all the stubs that a process has. */
static void patch_at_every_byte(struct code code)
{
	form = code;
	start_threads(place(form, 0));
	for (size_t in_line = 0; in_line < RGC_LINE; in_line++)
		patch_while_running(in_line, 1);
}

static void patch_again_near_a_lines_end(struct code code)
{
	form = code;
	start_threads(place(form, 0));
	for (size_t i = 0; i < 21; i++)
		patch_while_running(i < 8 ? RGC_LINE - 8 + i : RGC_LINE - 1, 3);
}

#define FOR_FORM(name, code)                                                                       \
	static void name##_is_patched_at_every_byte(void)                                          \
	{                                                                                          \
		patch_at_every_byte(code);                                                         \
	}                                                                                          \
	static void name##_is_shared_by_three_copies(void)                                         \
	{                                                                                          \
		patch_again_near_a_lines_end(code);                                                \
	}
#define SCENARIOS_OF(name)                                                                         \
	SCENARIO(name##_is_patched_at_every_byte, UNDER_DEFAULT),                                  \
		SCENARIO(name##_is_shared_by_three_copies, UNDER_DEFAULT)

FOR_FORM(a_plain_site, PLAIN)
FOR_FORM(a_site_after_endbr64, AFTER_ENDBR64)
FOR_FORM(a_number_loaded_early, LOADED_EARLY)
FOR_FORM(a_number_in_ecx, THROUGH_ECX)
FOR_FORM(a_number_in_r8d, THROUGH_R8D)
FOR_FORM(the_site_of_any_call, ANY_CALL)

static int wake_fds[2];
static _Atomic pid_t reader;

static void *read_a_byte(void *entry)
{
	char byte;

	reader = (pid_t)syscall(SYS_gettid);
	assert_int_equal(as_function(entry)(SYS_read, (long)wake_fds[0], &byte, 1L, 0L, 0L, 0L), 1);
	return NULL;
}

static void wake_reader(int signal)
{
	(void)signal;
	assert_int_equal(write(wake_fds[1], "", 1), 1);
}

static bool is_reading(void)
{
	char path[64], call[16] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", reader);
	file = fopen(path, "re");
	assert_non_null(file);
	assert_non_null(fgets(call, sizeof(call), file));
	fclose(file);
	return !strncmp(call, "0 ", 2);
}

/* The kernel restarts it two bytes back, where `syscall` no longer is. */
static void a_call_that_blocked_before_a_split_patch_is_restarted(void)
{
	struct sigaction action = { .sa_handler = wake_reader, .sa_flags = SA_RESTART };
	uint8_t *entry = place(ANY_CALL, RGC_LINE - 1);
	pthread_t thread;

	assert_int_equal(pipe(wake_fds), 0);
	assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
	thread = start_thread(read_a_byte, entry);
	while (!reader || !is_reading())
		usleep(50);
	assert_int_equal(hook(entry, ANY_CALL.size, RGC_ANY_CALL), 1);
	assert_int_equal(pthread_kill(thread, SIGUSR1), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

static void any_call_is_hooked_for_each_memory_call(void)
{
	static const long calls[] = { RGC_MEMORY_CALLS };

	for (size_t in_line = RGC_LINE - 2; in_line < RGC_LINE; in_line++) {
		uint8_t *entry = place(ANY_CALL, in_line);

		hook(entry, ANY_CALL.size, RGC_ANY_CALL);
		hooked = 0;
		/* No call accepts these. */
		for (size_t i = 0; i < COUNT(calls); i++)
			as_function(entry)(calls[i], -1L, -1L, -1L, -1L, -1L, -1L);
		assert_int_equal(hooked, COUNT(calls));
	}
}

static void both_paths_of_a_function_are_hooked(void)
{
	/* test %ecx, %ecx; jne to the second */
	struct code code = WRAPPER(UNBIAS "\x85\xc9\x75\x08",
				   LOAD_EAX SYSCALL RET LOAD_ECX ECX_TO_EAX SYSCALL RET);
	uint8_t *entry = place(code, 0);

	assert_int_equal(hook(entry, code.size, code.nr), 2);
	for (int path = 0; path < 2; path++) {
		assert_int_equal(as_function(entry)(0, 0L, MADV_NORMAL + BIAS, path), 0);
		assert_int_equal(hooked, path + 1);
	}
}

/* Release 1.0 looks for `jmp rel32; syscall`, and starts its own stubs as ours start. */
static void a_plain_site_keeps_the_form_that_release_1_0_knows(void)
{
	for (size_t in_line = RGC_LINE - 8; in_line < RGC_LINE - 1; in_line++) {
		uint8_t *entry = place(PLAIN, in_line), *site = entry + PLAIN.site;
		const uint8_t *stub;
		int32_t offset;

		hook(entry, PLAIN.size, SYS_madvise);
		assert_int_equal(site[0], 0xe9);
		assert_memory_equal(site + 5, SYSCALL, 2);
		memcpy(&offset, site + 1, sizeof(offset));
		stub = site + 5 + offset - 40;
		assert_int_equal((uintptr_t)stub % 256, 0);
		assert_memory_equal(stub, "rgcstub1", 8);
		assert_memory_equal(stub + 24, &site, 8);
		assert_memory_equal(stub + 32, &(long){ SYS_madvise }, 8);
		assert_memory_equal(stub + 40, LOAD_EAX, 5);
	}
}

static void what_only_looks_like_a_site_is_passed_over(void)
{
	const struct code codes[] = {
		/* movl $..., disp32(%rsp), whose last eight bytes hold a whole site */
		WRAPPER("\xc7\x84\x24" LOAD_EAX SYSCALL "\0", LOAD_EAX SYSCALL RET),
		/* Nothing leads to the others. */
		WRAPPER("\xeb\x07" LOAD_EAX SYSCALL, LOAD_EAX SYSCALL RET),
		WRAPPER("", LOAD_EAX SYSCALL RET LOAD_EAX SYSCALL UNKNOWN),
		/* The first number is never used; getpid() is no memory call. */
		WRAPPER(LOAD_EAX, LOAD_ECX ECX_TO_EAX SYSCALL RET),
		WRAPPER("\xb8\x27\0\0\0" SYSCALL, LOAD_EAX SYSCALL RET),
	};

	for (size_t i = 0; i < COUNT(codes); i++)
		assert_site(place(codes[i], 0), codes[i]);
}

static void a_guessed_size_does_not_lead_into_the_next_function(void)
{
	/* sub %fs:0x28, %rdx; jne over ret; call __stack_chk_fail */
	struct code code = WRAPPER("", LOAD_EAX SYSCALL "\x64\x48\x2b\x14\x25\x28\0\0\0\x75\x01" RET
							"\xe8\0\x10\0\0" LOAD_EAX SYSCALL UNKNOWN);
	uint8_t *entry = place(code, 0);

	code.size = GUESSED_SIZE;
	assert_site(entry, code);
}

/* Each stands after a good site too, which must not be patched alone. */
#define REFUSED(why, text)                                                                         \
	{                                                                                          \
		why, WRAPPER("", text), WRAPPER("", LOAD_EAX SYSCALL text)                         \
	}
#define FOUR_TIMES(text) text text text text

static void a_function_with_anything_doubtful_has_no_site(void)
{
	const struct {
		const char *why;
		struct code alone, second;
	} cases[] = {
		REFUSED("an unknown instruction first", UNKNOWN LOAD_EAX SYSCALL RET),
		REFUSED("an unknown one last", LOAD_EAX SYSCALL UNKNOWN RET),
		REFUSED("one on another path", "\x75\x08" LOAD_EAX SYSCALL RET UNKNOWN),
		REFUSED("one after a call", LOAD_EAX SYSCALL "\x75\x01" RET "\xe8\0\1\0\0" UNKNOWN),
		REFUSED("a breakpoint", "\xcc" LOAD_EAX SYSCALL RET),
		REFUSED("a vector register", "\x0f\x28\xc1" LOAD_EAX SYSCALL RET),
		REFUSED("a 16-bit constant", "\x66" LOAD_EAX SYSCALL RET),
		REFUSED("a 64-bit constant", "\x48" LOAD_EAX SYSCALL "\x90\x90" RET),
		REFUSED("an indirect jump", "\x75\x02\xff\xe1" LOAD_EAX SYSCALL RET),
		REFUSED("a branch out", "\x75\x70" LOAD_EAX SYSCALL RET),
		REFUSED("a jump to the call", "\x75\x05" LOAD_EAX SYSCALL RET),
		REFUSED("a jump past the number", "\x75\x05" LOAD_ECX ECX_TO_EAX SYSCALL RET),
		REFUSED("a loop to the call", LOAD_EAX SYSCALL "\x75\xfc" RET),
		REFUSED("a jump into a site", "\x75\x01\xb8\x90\x90\x90\x90" LOAD_EAX SYSCALL RET),
		REFUSED("a branch after the number", LOAD_EAX "\x75\x02" SYSCALL RET),
		REFUSED("a number from the caller", ECX_TO_EAX SYSCALL RET),
		REFUSED("a number from memory", LOAD_EAX "\x8b\x07" SYSCALL RET),
		REFUSED("a number that is changed", LOAD_EAX "\x83\xc0\x01" SYSCALL RET),
		REFUSED("a byte of it that is changed", LOAD_EAX "\x80\xc4\x01" SYSCALL RET),
		REFUSED("a register that is reused", LOAD_ECX "\x31\xc9" ECX_TO_EAX SYSCALL RET),
		REFUSED("r8 taken for rax", LOAD_R8D SYSCALL RET),
		REFUSED("code relative to rip", LOAD_EAX "\x48\x8d\x3d\0\0\0\0" SYSCALL RET),
		REFUSED("code that reads the flags", LOAD_EAX "\x83\xd2\x00" SYSCALL RET),
		REFUSED("the call's bytes in between", LOAD_EAX "\xba" SYSCALL "\0\0" SYSCALL RET),
		REFUSED("too much to move", LOAD_EAX FOUR_TIMES(UNBIAS UNBIAS UNBIAS) SYSCALL RET),
		REFUSED("too many sites", FOUR_TIMES(LOAD_EAX SYSCALL) LOAD_EAX SYSCALL RET),
		REFUSED("no end", LOAD_EAX SYSCALL),
		REFUSED("half an instruction", LOAD_EAX SYSCALL "\xe9"),
	};
	const struct code others[] = {
		/* Entries that other libraries have overwritten */
		WRAPPER("\x49\xbb\1\2\3\4\5\6\0\0\x41\xff\xe3", LOAD_EAX SYSCALL RET),
		WRAPPER("\x48\xb8\1\2\3\4\5\6\0\0\xff\xe0", LOAD_EAX SYSCALL RET),
		WRAPPER("\xe9\0\0\0\x40", LOAD_EAX SYSCALL RET),
		/* A jump like ours that leads to no stub */
		WRAPPER("", "\xe9\x23\x01\0\0" SYSCALL RET),
		CODE("", SHIFT_ARGUMENTS SYSCALL RET, RGC_ANY_CALL),
		CODE("\x75\x05", LOAD_SIXTH SYSCALL RET, RGC_ANY_CALL),
	};

	for (size_t i = 0; i < 2 * COUNT(cases); i++) {
		struct code code = i % 2 ? cases[i / 2].second : cases[i / 2].alone;

		if (rgc_sites_of(place(code, 0), code.size, code.nr).count)
			fail_msg("a site was found despite %s", cases[i / 2].why);
	}
	for (size_t i = 0; i < COUNT(others); i++)
		assert_int_equal(
			rgc_sites_of(place(others[i], 0), others[i].size, others[i].nr).count, 0);
}

static uint8_t *entry_of(const struct rgc_libc_function *function)
{
	return (uint8_t *)(uintptr_t)function->own;
}

static void each_function_of_this_libc_has_a_site(void)
{
	struct rgc_libc libc;

	rgc_libc_find(&libc);
	assert_non_null(entry_of(&libc.functions[RGC_FN_MMAP]));
	for (size_t i = 0; i < RGC_FUNCTIONS; i++) {
		const struct rgc_libc_function *function = &libc.functions[i];

		if (function->own &&
		    !rgc_sites_of(entry_of(function), function->size, function->nr).count)
			fail_msg("%s() has none", function->name);
	}
}

/* With LD_PREFER_MAP_32BIT_EXEC, most versions of glibc make this call from a second site. */
static void an_executable_mapping_is_hooked(void)
{
	struct rgc_libc libc;

	rgc_libc_find(&libc);
	hook(entry_of(&libc.functions[RGC_FN_MMAP]), libc.functions[RGC_FN_MMAP].size, SYS_mmap);
	hooked = 0;
	assert_true(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	assert_int_equal(RGC_READ_ONCE(&hooked), 1);
}

/* The monitor stays open. Opening another checks the patches, and repairs them. */
static void start_hooks(void)
{
	struct regcache_monitor *monitor;

	assert_int_equal(regcache_monitor_open("hooks", &monitor), 0);
	assert_true(rgc_hooks_are_intact());
}

static unsigned forks;

static void fork_and_call(void)
{
	pid_t pid;

	at_each_step = NULL;
	pid = fork();
	if (pid == 0) {
		setrlimit(RLIMIT_CPU, &(struct rlimit){ 5, 5 });
		_exit(hooks_met_by(running) != 1);
	}
	join_child(pid);
	forks++;
	at_each_step = fork_and_call;
}

static void a_child_finishes_the_patch_that_was_under_way(void)
{
	start_hooks();
	form = THROUGH_R8D;
	scratch = map_fenced(page_size());
	at_each_step = fork_and_call;
	for (size_t in_line = RGC_LINE - 2; in_line < RGC_LINE; in_line++) {
		uint8_t *entry = place(form, in_line);

		forks = 0;
		running = as_function(entry);
		hook(entry, form.size, form.nr);
		assert_true(forks > 2);
	}
}

/* As another library would, but with no call that a hook sees. Returns the byte that was there. */
static uint8_t swap_byte(const uint8_t *at, uint8_t byte)
{
	uintptr_t page = (uintptr_t)at & -page_size();
	uint8_t old = *at;

	assert_int_equal(
		RGC_SYSCALL(SYS_mprotect, page, page_size(), PROT_READ | PROT_WRITE | PROT_EXEC),
		0);
	*(volatile uint8_t *)(uintptr_t)at = byte;
	return old;
}

/* Nothing here may call the function while it is broken. */
static void assert_guarded(const uint8_t *at)
{
	uint8_t old = swap_byte(at, (uint8_t) ~*at);
	bool noticed = !rgc_hooks_are_intact();

	swap_byte(at, old);
	assert_true(noticed);
}

static void every_byte_that_the_hooks_change_is_guarded(void)
{
	static uint8_t before[RGC_FUNCTIONS][2 * GUESSED_SIZE];
	struct rgc_libc libc;

	rgc_libc_find(&libc);
	for (size_t i = 0; i < RGC_FUNCTIONS; i++)
		if (libc.functions[i].own)
			memcpy(before[i], entry_of(&libc.functions[i]), sizeof(before[i]));
	start_hooks();
	for (size_t i = 0; i < RGC_FUNCTIONS; i++) {
		const uint8_t *entry = entry_of(&libc.functions[i]);

		if (!entry)
			continue;
		assert_memory_not_equal(entry, before[i], libc.functions[i].size);
		for (size_t at = 0; at < sizeof(before[i]); at++)
			if (entry[at] != before[i][at])
				assert_guarded(entry + at);
	}
}

/* Where the first branch from here on leads. */
static const uint8_t *branch_target(const uint8_t *at)
{
	for (;;) {
		struct rgc_x86_instruction found = rgc_x86_decode(at);

		assert_int_not_equal(found.kind, RGC_X86_UNKNOWN);
		at += found.len;
		if (found.kind == RGC_X86_BRANCH)
			return at + found.value;
	}
}

static void a_site_stays_guarded_when_its_function_is_no_longer_recognised(void)
{
	const struct rgc_libc_function *map, *other;
	const uint8_t *site, *on_error;
	struct rgc_libc libc;

	rgc_libc_find(&libc);
	map = &libc.functions[RGC_FN_MMAP];
	other = &libc.functions[RGC_FN_SHMDT];
	site = entry_of(map) + rgc_sites_of(entry_of(map), map->size, map->nr).offsets[0];
	on_error = branch_target(site);
	start_hooks();

	swap_byte(on_error, 0xcc); /* a breakpoint */
	assert_int_equal(rgc_sites_of(entry_of(map), map->size, map->nr).count, 0);
	hook(entry_of(other), other->size, other->nr);
	assert_false(rgc_hooks_are_intact());
	start_hooks();
	assert_guarded(site + 4);
}

static int mprotect_by_number(void *addr, size_t len, int prot)
{
	return (int)syscall(SYS_mprotect, addr, len, (long)prot);
}

static bool mprotect_by_number_is_hooked(void)
{
	return rgc_selftest_call(RGC_FN_MPROTECT, (rgc_code_t)mprotect_by_number);
}

/* Such as that of release 1.0. */
static void a_later_stub_that_chooses_fewer_calls_is_overruled(void)
{
	const struct rgc_libc_function *any;
	const struct rgc_stub *stub;
	const uint8_t *compare;
	struct rgc_libc libc;

	start_hooks();
	rgc_libc_find(&libc);
	any = &libc.functions[RGC_FN_SYSCALL];
	hook(entry_of(any), any->size, any->nr);
	stub = rgc_stub_of(entry_of(any) +
			   rgc_sites_of(entry_of(any), any->size, any->nr).offsets[0]);
	compare = memmem(stub->code, sizeof(stub->code), "\x3d\x0a\0\0\0", 5); /* SYS_mprotect */
	assert_non_null(compare);
	swap_byte(compare + 1, SYS_mmap);
	assert_false(mprotect_by_number_is_hooked());

	start_hooks();
	hooked = 0;
	assert_true(mprotect_by_number_is_hooked());
	assert_int_equal(RGC_READ_ONCE(&hooked), 1);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIOS_OF(a_plain_site),
		SCENARIOS_OF(a_site_after_endbr64),
		SCENARIOS_OF(a_number_loaded_early),
		SCENARIOS_OF(a_number_in_ecx),
		SCENARIOS_OF(a_number_in_r8d),
		SCENARIOS_OF(the_site_of_any_call),
		SCENARIO(a_call_that_blocked_before_a_split_patch_is_restarted, UNDER_DEFAULT),
		SCENARIO(any_call_is_hooked_for_each_memory_call, UNDER_DEFAULT),
		SCENARIO(both_paths_of_a_function_are_hooked, UNDER_DEFAULT),
		SCENARIO(a_plain_site_keeps_the_form_that_release_1_0_knows, UNDER_DEFAULT),
		SCENARIO(what_only_looks_like_a_site_is_passed_over, UNDER_DEFAULT),
		SCENARIO(a_guessed_size_does_not_lead_into_the_next_function, UNDER_DEFAULT),
		SCENARIO(a_function_with_anything_doubtful_has_no_site, UNDER_DEFAULT),
		SCENARIO(each_function_of_this_libc_has_a_site, UNDER_DEFAULT),
		SCENARIO(stubs_find_room_beside_threads_that_keep_mapping, UNDER_DEFAULT),
		SCENARIO(an_executable_mapping_is_hooked, UNDER_DEFAULT),
		SCENARIO(a_child_finishes_the_patch_that_was_under_way, UNDER_DEFAULT),
		SCENARIO(every_byte_that_the_hooks_change_is_guarded, UNDER_DEFAULT),
		SCENARIO(a_site_stays_guarded_when_its_function_is_no_longer_recognised,
			 UNDER_DEFAULT),
		SCENARIO(a_later_stub_that_chooses_fewer_calls_is_overruled, UNDER_DEFAULT),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
