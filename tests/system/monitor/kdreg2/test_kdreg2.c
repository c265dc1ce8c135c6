/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kdreg2 monitor, on real pins. It runs on the module where that is loaded, and otherwise on a
 * stand-in. The tests that make the module misbehave need the stand-in.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "check/check.h"
#include "faults.h"
#include "monitor/kdreg2/interface.h"
#include "os/raw.h"
#include "sandbox.h"
#include "standin.h"

#define BOTH (REGCACHE_MECHANISM_HOOKS | REGCACHE_MECHANISM_KDREG2)
#define WATCHES 65536
#define HIGHEST_FD 128
#define LEN (4 * PAGE)

static void require_standin(void)
{
	if (kdreg2_is_real())
		skip_because("the real module cannot be made to do this");
}

static void replace_unhooked(void *buf, size_t len)
{
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, len, MAP_FIXED), 0);
}

/* Only the module can see this change. */
static void assert_module_watches(struct pinned pins, void *buf)
{
	await_kept(pins, buf, LEN);
	replace_unhooked(buf, LEN);
	assert_true(transfer(pins, buf, LEN));
	assert_true(is_kept(pins, buf, LEN));
}

/* A cache, and a buffer that it keeps. */
static char *begin(struct pinned *pins)
{
	char *buf = map_quiet(LEN);

	*pins = open_pinned(CONFIG(.log = record_log));
	assert_int_equal(live_mechanisms(pins->cache), BOTH);
	assert_true(is_kept(*pins, buf, LEN));
	return buf;
}

/* The module's descriptor, or -1. */
static int find_descriptor(void)
{
	struct stat device, status;

	assert_int_equal(stat(kdreg2_is_real() ? "/dev/kdreg2" : "/dev/full", &device), 0);
	for (int fd = 0; fd < HIGHEST_FD; fd++)
		if (!fstat(fd, &status) && S_ISCHR(status.st_mode) &&
		    status.st_rdev == device.st_rdev)
			return fd;
	return -1;
}

static char *map_memfd(char *addr, enum rgc_route route, int *fd)
{
	*fd = memfd_create("pool", MFD_CLOEXEC);
	assert_int_equal(ftruncate(*fd, (off_t)LEN), 0);
	assert_int_equal(rgc_call(route, SYS_mmap, (long)addr, (long)LEN, PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_FIXED, *fd),
			 (long)addr);
	return addr;
}

static void protect_and_restore(void *buf)
{
	assert_int_equal(mprotect(buf, LEN, PROT_READ), 0);
	assert_int_equal(mprotect(buf, LEN, PROT_READ | PROT_WRITE), 0);
}

/* Opening */

static void assert_refused(const char *reason, const char *remedy)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };
	struct regcache_monitor *monitor = NULL;

	assert_int_equal(regcache_monitor_open("kdreg2", &monitor), -ENOTSUP);
	assert_null(monitor);
	assert_int_equal(regcache_monitor_try("kdreg2", &info), -ENOTSUP);
	print_message("%s\n", info.reason);
	assert_int_equal(info.live, 0);
	assert_true(info.missing & REGCACHE_MECHANISM_KDREG2);
	assert_non_null(strstr(info.reason, reason));
	assert_non_null(strstr(info.reason, remedy));
	assert_int_equal(find_descriptor(), -1);
}

static void a_module_that_cannot_be_used_is_refused_with_a_remedy(void)
{
	struct pinned pins;
	char *buf;

	require_standin();
	kdreg2_standin.open_error = ENOENT;
	assert_refused("/dev/kdreg2", "modprobe kdreg2");
	kdreg2_standin.open_error = EACCES;
	assert_refused("/dev/kdreg2", "udev");
	kdreg2_standin.open_error = 0;
	kdreg2_standin.setup_error = ENOMEM;
	assert_refused("table", "auto");
	kdreg2_standin.setup_error = 0;
	kdreg2_standin.version = 0x500;
	assert_refused("0x500", "0.4");
	kdreg2_standin.version = 0x4ff;
	buf = begin(&pins);
	assert_module_watches(pins, buf);
}

static void a_module_that_reports_nothing_fails_its_self_test(void)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	require_standin();
	kdreg2_standin.deaf_opens = 1000;
	assert_int_equal(regcache_monitor_try("kdreg2", &info), -ENOTSUP);
	assert_non_null(strstr(info.reason, "self-test"));
	assert_int_equal(find_descriptor(), -1);
}

static void an_open_that_reports_nothing_is_replaced(void)
{
	struct pinned pins;
	char *buf;

	require_standin();
	kdreg2_standin.deaf_opens = 2;
	buf = begin(&pins);
	assert_module_watches(pins, buf);
}

static void it_is_refused_without_the_hooks(void)
{
	deny_code_patching();
	assert_refused("hooks: ", "");
}

static void it_is_refused_if_the_allocator_bypasses_the_hooks(void)
{
	if (!sanitized)
		skip_because("it needs a sanitizer's allocator");
	kdreg2_standin.sees_allocator = false;
	assert_refused("sanitizer", "userfaultfd");
}

static void only_its_name_chooses_it(void)
{
	struct pinned pins;

	setenv("FI_MR_CACHE_MONITOR", "kdreg2", 1);
	pins = open_pinned(CONFIG(.flags = REGCACHE_FI_ENV));
	assert_false(live_mechanisms(pins.cache) & REGCACHE_MECHANISM_KDREG2);
	assert_int_equal(find_descriptor(), -1);
	setenv("REGCACHE_MONITOR", "kdreg2", 1);
	assert_int_equal(live_mechanisms(open_pinned(NULL).cache), BOTH);
	assert_false(live_mechanisms(pins.cache) & REGCACHE_MECHANISM_KDREG2);
}

static void it_is_no_monitor_for_a_device(void)
{
	struct pinned pins;

	begin(&pins);
	assert_int_equal(regcache_monitor_attach(pins.cache, REGCACHE_MEMORY_CUDA,
						 regcache_monitor_of(pins.cache)),
			 -EINVAL);
}

static void the_last_close_leaves_nothing_behind(void)
{
	struct pinned pins;
	char *buf = begin(&pins);
	size_t vmas = 0;

	for (int i = 0; i < 10; i++) {
		close_pinned(pins);
		assert_int_equal(find_descriptor(), -1);
		assert_int_equal(kdreg2_standin.watches, 0);
		vmas = i == 1 ? count_vmas() : vmas;
		pins = open_pinned(NULL);
		assert_true(is_kept(pins, buf, LEN));
	}
	close_pinned(pins);
	assert_true(sanitized || count_vmas() <= vmas + 2);
}

/* Page changes */

static bool is_beyond_the_standin(const struct rgc_case *what)
{
	return strstr(what->name, "io_uring") || strstr(what->name, "dlmopen");
}

static void no_change_in_this_process_is_missed(void)
{
	const struct rgc_case *what;
	unsigned seen = 0, wrong = 0;

	for (size_t i = 0; (what = rgc_case_at(i)); i++) {
		struct rgc_result result;
		bool right;

		if (what->library || (!kdreg2_is_real() && is_beyond_the_standin(what)) ||
		    (sanitized && !(what->traits & RGC_CASE_SHARED)))
			continue;
		rgc_try_case(what, "kdreg2", REGCACHE_KEEP_SHARED, &result);
		if (strstr(what->name, "another process"))
			right = result.verdict == RGC_STALE;
		else if (strstr(what->name, "dlclose"))
			right = result.verdict == RGC_UNKEPT;
		else if (what->traits & RGC_CASE_HARMLESS)
			right = result.verdict >= RGC_SEEN && result.verdict != RGC_UNKEPT;
		else
			right = result.verdict == RGC_SEEN;
		seen += result.verdict == RGC_SEEN;
		if (right || result.verdict == RGC_SKIPPED)
			continue;
		wrong++;
		print_message("%s: %s %s\n", what->name, rgc_check_result_name(result.verdict),
			      result.why);
	}
	assert_int_equal(wrong, 0);
	assert_true(seen >= (sanitized ? 8 : 40));
}

static void a_hit_makes_no_system_call(void)
{
	struct pinned pins;
	char *buf;

	if (sanitized)
		skip_because("a sanitizer makes system calls of its own");
	buf = begin(&pins);
	/* By then the thread has made its slots exclusive. */
	for (int i = 0; i < 2000; i++)
		cycle(pins.cache, buf, LEN, 0);
	forbid_syscalls();
	for (int i = 0; i < 1000; i++)
		cycle(pins.cache, buf, LEN, 0);
	_exit(0);
}

static void the_hooks_cover_a_late_report(void)
{
	struct pinned pins;
	const struct regcache_region *held;
	char *buf;

	require_standin();
	buf = begin(&pins);
	kdreg2_standin.delay = KDREG2_LATE;
	replace_pages(buf, LEN);
	assert_true(transfer(pins, buf, LEN));

	/* The report now meets the next mapping's region. */
	held = must_get(pins.cache, buf, LEN, REGCACHE_LOCAL_WRITE);
	assert_int_equal(regcache_check(pins.cache, held), 0);
	kdreg2_catch_up();
	assert_true(key_is_valid(pins.cache, held));
	assert_int_equal(regcache_check(pins.cache, held), -ESTALE);
	assert_true(key_is_valid(pins.cache, held));
	assert_true(is_kept(pins, buf, LEN));
}

/* The manual's limit. */
static void an_unhooked_change_is_stale_until_its_late_report(void)
{
	struct pinned pins;
	char *buf;

	require_standin();
	buf = begin(&pins);
	kdreg2_standin.delay = KDREG2_LATE;
	replace_unhooked(buf, LEN);
	assert_false(transfer(pins, buf, LEN));
	kdreg2_catch_up();
	assert_true(transfer(pins, buf, LEN));
}

static struct {
	struct pinned pins;
	atomic_bool over;
} churn;

/* Keeps the module's lock busy, which is what makes it late. */
static void *miss_all_the_time(void *buf)
{
	while (!churn.over) {
		cycle(churn.pins.cache, buf, LEN, 0);
		regcache_invalidate(churn.pins.cache, 0, (uintptr_t)buf, LEN);
	}
	return NULL;
}

static void no_hooked_change_is_stale_while_another_thread_misses(void)
{
	char *buf = begin(&churn.pins), *other = map_fenced(LEN);
	pthread_t thread;

	kdreg2_standin.delay = KDREG2_LATE_IF_HOOKED;
	thread = start_thread(miss_all_the_time, other);
	for (unsigned long round = 0; keep_going(round, 50); round++) {
		replace_pages(buf, LEN);
		assert_true(transfer(churn.pins, buf, LEN));
		assert_true(transfer(churn.pins, buf, LEN));
	}
	churn.over = true;
	pthread_join(thread, NULL);
	assert_true(stats_of(churn.pins.cache).hits > 0);
}

static void a_shared_mapping_in_place_of_a_private_one_is_not_kept(void)
{
	struct pinned pins;
	char *buf = begin(&pins);
	int fd;

	map_memfd(buf, RGC_VIA_ASM, &fd);
	assert_false(is_kept(pins, buf, LEN));
	assert_true(stats_of(pins.cache).unwatched_shared > 0);
}

static void trust_outlasts_a_false_alarm_but_not_its_mapping(void)
{
	struct pinned pins;
	int fd;
	char *pool = map_memfd(begin(&pins), RGC_VIA_LIBC, &fd);
	struct regcache_request req = { .size = sizeof(req),
					.addr = (uintptr_t)pool,
					.len = LEN,
					.access = REGCACHE_LOCAL_WRITE,
					.flags = REGCACHE_GET_KEEP };
	const struct regcache_region *region;

	assert_int_equal(regcache_get_ex(pins.cache, &req, &region), 0);
	regcache_put(pins.cache, region);
	assert_true(is_cached(pins.cache, pool, LEN));
	assert_int_equal(rgc_call(RGC_VIA_ASM, SYS_mprotect, (long)pool, (long)LEN, PROT_READ), 0);
	assert_int_equal(
		rgc_call(RGC_VIA_ASM, SYS_mprotect, (long)pool, (long)LEN, PROT_READ | PROT_WRITE),
		0);
	assert_false(is_cached(pins.cache, pool, LEN));
	assert_true(is_kept(pins, pool, LEN));

	map_memfd(pool, RGC_VIA_ASM, &fd);
	assert_false(is_kept(pins, pool, LEN));
}

/* False alarms */

static void assert_key_outlasts(void (*false_alarm)(void *buf))
{
	struct pinned pins;
	char *buf = begin(&pins);
	const struct regcache_region *held = must_get(pins.cache, buf, LEN, REGCACHE_LOCAL_WRITE);

	false_alarm(buf);
	assert_true(key_is_valid(pins.cache, held));
	assert_false(is_cached(pins.cache, buf, LEN));
	assert_true(key_is_valid(pins.cache, held));
	assert_true(kernel_has_quirk(REGCACHE_QUIRK_MPROTECT) ||
		    holds_current_pages(pins, held, buf, LEN));
	await_kept(pins, buf, LEN);

	replace_pages(buf, LEN);
	assert_false(key_is_valid(pins.cache, held));
}

static void a_held_key_outlasts_mprotect(void)
{
	assert_key_outlasts(protect_and_restore);
}

static void fork_and_wait(void *unused)
{
	pid_t pid = fork();

	(void)unused;
	if (!pid)
		_exit(0);
	join_child(pid);
}

static void a_held_key_outlasts_a_fork(void)
{
	assert_key_outlasts(fork_and_wait);
}

static struct rgc_oracle *pinner;

static int pin_and_fire(void *ctx, const struct regcache_request *req,
			struct regcache_region *region)
{
	kdreg2_before_pin((void *)region->addr, region->len);
	return pinner->backend.reg(ctx, req, region);
}

static void a_watch_that_its_own_pin_fires_costs_one_more_miss(void)
{
	struct pinned pins = { .oracle = pinner = open_oracle(8) };
	struct regcache_backend backend = pinner->backend;
	const struct regcache_region *held;
	char *buf = map_quiet(LEN);

	backend.reg = pin_and_fire;
	pins.cache = open_cache(backend, NULL);
	assert_int_equal(*(volatile char *)buf, 0);
	held = must_get(pins.cache, buf, LEN, REGCACHE_LOCAL_WRITE);
	assert_true(is_kept(pins, buf, LEN));
	assert_int_equal(stats_of(pins.cache).misses, 2);
	assert_true(key_is_valid(pins.cache, held));
	assert_true(holds_current_pages(pins, held, buf, LEN));
}

/* The table and the events */

static void what_the_module_has_no_room_for_is_not_kept_until_it_has(void)
{
	struct pinned pins;
	char *first, *second = map_fenced(LEN);

	require_standin();
	first = begin(&pins);
	kdreg2_standin.room = 1;
	assert_false(is_kept(pins, second, LEN));
	assert_int_equal(stats_of(pins.cache).unwatched_refused, 2);
	replace_unhooked(second, LEN);
	assert_true(transfer(pins, second, LEN));
	assert_true(is_cached(pins.cache, first, LEN));

	assert_int_equal(regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE), 1);
	assert_module_watches(pins, second);
}

static void a_new_buffer_takes_an_old_watch_when_all_are_in_use(void)
{
	struct counter counter = { 0 };
	struct regcache *filler =
		open_cache(counting_backend(&counter), CONFIG(.align = 1, .max_regions = SIZE_MAX));
	char *bytes = map_fenced(WATCHES), *fresh = map_fenced(LEN);
	const struct regcache_region *held;
	struct pinned pins;
	char *old;

	if (sanitized)
		skip_because("it takes too long under a sanitizer");
	old = begin(&pins);
	held = must_get(pins.cache, old, LEN, REGCACHE_LOCAL_WRITE);
	for (size_t i = 1; i < WATCHES; i++)
		cycle(filler, bytes + i, 1, 0);
	assert_true(is_cached(pins.cache, old, LEN));
	assert_true(is_kept(pins, fresh, LEN));
	assert_true(key_is_valid(pins.cache, held));

	replace_unhooked(old, LEN);
	assert_true(transfer(pins, old, LEN));
	assert_module_watches(pins, fresh);
	assert_int_equal(stats_of(filler).unwatched, 0);

	/* More events in all than the module has room for. */
	replace_unhooked(bytes, WATCHES);
	for (int i = 0; i < 2000; i++) {
		cycle(filler, fresh, 1, 0);
		assert_int_equal(rgc_advise(RGC_VIA_ASM, fresh, LEN, MADV_DONTNEED), 0);
	}
	assert_int_equal(kdreg2_standin.overflows, 0);
}

static void a_watch_ends_with_its_region(void)
{
	struct pinned pins;
	char *buf;

	require_standin();
	buf = begin(&pins);
	assert_int_equal(kdreg2_standin.watches, 1);
	assert_int_equal(regcache_flush(pins.cache, REGCACHE_FLUSH_IDLE), 1);
	assert_int_equal(kdreg2_standin.watches, 0);
	assert_int_equal(mprotect(buf, LEN, PROT_READ), 0);
	assert_int_not_equal(regcache_get(pins.cache, buf, LEN, REGCACHE_LOCAL_WRITE,
					  &(const struct regcache_region *){ NULL }),
			     0);
	assert_int_equal(kdreg2_standin.watches, 0);
}

/* The descriptor */

static void assert_child_has_its_own(bool raw)
{
	struct pinned pins;
	char *buf = begin(&pins);
	pid_t pid = raw ? (pid_t)rgc_call(RGC_VIA_ASM, SYS_clone, SIGCHLD) : fork();

	if (!pid) {
		assert_true(raw || find_descriptor() == -1);
		assert_module_watches(pins, buf);
		assert_int_equal(live_mechanisms(pins.cache), BOTH);
		assert_int_equal(kdreg2_standin.refusals, 0);
		assert_int_equal(regcache_close(pins.cache), 0);
		assert_int_equal(find_descriptor(), -1);
		_exit(0);
	}
	join_child(pid);
	assert_module_watches(pins, buf);
}

static void a_child_opens_its_own(void)
{
	assert_child_has_its_own(false);
}

static void the_child_of_a_raw_fork_opens_its_own(void)
{
	if (sanitized)
		skip_because("a sanitizer must see each fork");
	assert_child_has_its_own(true);
}

/* The module unmaps its table at that close. */
static void hits_go_on_after_the_host_closes_the_descriptor(void)
{
	struct pinned pins;
	char *buf = begin(&pins), *other = map_fenced(LEN);

	assert_int_equal(close(find_descriptor()), 0);
	assert_true(is_kept(pins, buf, LEN));
	assert_true(transfer(pins, other, LEN));
	replace_unhooked(buf, LEN);
	assert_true(transfer(pins, buf, LEN));
	assert_module_watches(pins, buf);
	assert_false(in_force(pins.cache, REGCACHE_FALLBACK_DESCRIPTOR));
}

static void assert_leaves_alone(int (*open_theirs)(void), bool until_the_close)
{
	struct pinned pins;
	char *buf = begin(&pins), *other = map_fenced(LEN);
	int number = find_descriptor(), theirs;

	assert_int_equal(close(number), 0);
	theirs = open_theirs();
	assert_int_equal(dup2(theirs, number), number);
	assert_int_equal(close(theirs), 0);
	if (!until_the_close) {
		assert_true(transfer(pins, other, LEN));
		assert_module_watches(pins, other);
		assert_module_watches(pins, buf);
	}
	close_pinned(pins);
	assert_true(fcntl(number, F_GETFD) >= 0);
	assert_int_equal(close(number), 0);
}

static int open_null(void)
{
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void a_file_that_takes_its_number_is_left_alone(void)
{
	assert_leaves_alone(open_null, false);
	assert_leaves_alone(open_null, true);
}

static void another_open_of_the_module_is_not_taken_for_ours(void)
{
	assert_leaves_alone(kdreg2_open_another, false);
	assert_leaves_alone(kdreg2_open_another, true);
}

/* Its next watch has the index and the generation that stand in our table. */
static void nor_is_one_whose_tickets_match_ours(void)
{
	struct pinned pins;
	char *other = map_fenced(LEN);
	struct rgc_kdreg2_watch watch = { .len = 1 };
	int number, theirs;

	begin(&pins);
	number = find_descriptor();
	assert_int_equal(close(number), 0);
	theirs = kdreg2_open_another();
	assert_int_equal(dup2(theirs, number), number);
	/* As our self-test did. */
	assert_int_equal(RGC_SYSCALL(SYS_ioctl, number, RGC_KDREG2_WATCH, &watch), 0);
	assert_int_equal(RGC_SYSCALL(SYS_ioctl, number, RGC_KDREG2_UNWATCH, &watch.ticket), 0);

	assert_true(transfer(pins, other, LEN));
	replace_unhooked(other, LEN);
	assert_true(transfer(pins, other, LEN));
	assert_module_watches(pins, other);
}

static void nothing_is_kept_until_it_can_be_opened_again(void)
{
	struct pinned pins;
	char *buf = begin(&pins), *other = map_fenced(LEN);
	struct rlimit files;

	/* Learning a mapping may need a descriptor too. */
	assert_true(transfer(pins, other, LEN));
	regcache_invalidate(pins.cache, 0, (uintptr_t)other, LEN);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
	assert_int_equal(close(find_descriptor()), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, files.rlim_max }), 0);
	assert_true(transfer(pins, other, LEN));
	assert_false(is_kept(pins, buf, LEN));
	assert_true(in_force(pins.cache, REGCACHE_FALLBACK_DESCRIPTOR));
	assert_int_equal(live_mechanisms(pins.cache), 0);

	assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
	assert_module_watches(pins, buf);
	assert_false(in_force(pins.cache, REGCACHE_FALLBACK_DESCRIPTOR));
}

static char *intruder;
static size_t intruder_len;

static void take_the_address(void *from, size_t len)
{
	intruder_len = len;
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, from, len, RGC_MAP_FIXED_NOREPLACE), 0);
	intruder = from;
	*intruder = 1;
	kdreg2_standin.on_move = NULL;
}

static void a_mapping_that_takes_the_tables_old_address_is_unharmed(void)
{
	struct pinned pins;
	char *buf;

	require_standin();
	kdreg2_standin.on_move = take_the_address;
	buf = begin(&pins);
	assert_module_watches(pins, buf);
	close_pinned(pins);
	assert_int_equal(*intruder, 1);

	pins = open_pinned(NULL);
	assert_module_watches(pins, buf);
	assert_int_equal(munmap(intruder, intruder_len), 0);
	close_pinned(pins);
	assert_true(sanitized || find_descriptor() == -1);
}

static void suspending_leaves_no_descriptor_and_ends_no_key(void)
{
	struct pinned pins;
	char *buf = begin(&pins);
	const struct regcache_region *held = must_get(pins.cache, buf, LEN, REGCACHE_LOCAL_WRITE);
	size_t shared = count_vmas_with(" ms ");
	struct regcache_monitor *second;

	assert_int_equal(regcache_suspend(), 0);
	assert_int_equal(regcache_monitor_open("kdreg2", &second), 0);
	assert_false(is_kept(pins, buf, LEN));
	assert_int_equal(find_descriptor(), -1);
	/* The status and the table, which the stand-in maps twice. */
	assert_int_equal(shared - count_vmas_with(" ms "), kdreg2_is_real() ? 2 : 4);
	assert_true(key_is_valid(pins.cache, held));

	assert_int_equal(regcache_resume(), 0);
	assert_true(is_kept(pins, buf, LEN));
	assert_true(key_is_valid(pins.cache, held));
	/* Its watch was of the last descriptor. */
	regcache_put(pins.cache, held);
	assert_true(is_cached(pins.cache, buf, LEN));
	assert_module_watches(pins, buf);
}

static void a_resume_without_the_module_waits_for_it(void)
{
	struct pinned pins;
	char *buf;

	require_standin();
	buf = begin(&pins);
	assert_int_equal(regcache_suspend(), 0);
	kdreg2_standin.open_error = ENOENT;
	assert_int_equal(regcache_resume(), 0);
	assert_false(is_kept(pins, buf, LEN));
	kdreg2_standin.open_error = 0;
	assert_module_watches(pins, buf);
}

/* Listeners */

static void count_event(void *count, uint32_t event, uintptr_t addr, size_t len)
{
	(void)event;
	(void)addr;
	(void)len;
	++*(atomic_uint *)count;
}

static void listeners_hear_the_hooks_and_no_false_alarm(void)
{
	struct pinned pins;
	char *buf = begin(&pins), *other = map_fenced(LEN);
	struct regcache_monitor *monitor = regcache_monitor_of(pins.cache);
	unsigned long watches = kdreg2_standin.watches;
	struct regcache_listener *listener;
	atomic_uint events = 0;

	assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)other, LEN, 0), 0);
	assert_int_equal(kdreg2_standin.watches, watches);
	assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)other, 0, 0), -EINVAL);
	assert_int_equal(regcache_monitor_listen(monitor, REGCACHE_EVENT_UNMAP, count_event,
						 &events, &listener),
			 0);
	assert_int_equal(rgc_call(RGC_VIA_ASM, SYS_mprotect, (long)buf, (long)LEN, PROT_READ), 0);
	assert_false(is_cached(pins.cache, buf, LEN));
	assert_int_equal(events, 0);
	assert_int_equal(munmap(other, LEN), 0);
	assert_true(events > 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(a_module_that_reports_nothing_fails_its_self_test, UNDER_DEFAULT),
		SCENARIO(a_module_that_cannot_be_used_is_refused_with_a_remedy, UNDER_KDREG2),
		SCENARIO(an_open_that_reports_nothing_is_replaced, UNDER_KDREG2),
		SCENARIO(it_is_refused_without_the_hooks, UNDER_DEFAULT),
		SCENARIO(it_is_refused_if_the_allocator_bypasses_the_hooks, UNDER_DEFAULT),
		SCENARIO(only_its_name_chooses_it, UNDER_DEFAULT),
		SCENARIO(it_is_no_monitor_for_a_device, UNDER_KDREG2),
		SCENARIO(the_last_close_leaves_nothing_behind, UNDER_KDREG2),
		SCENARIO(no_change_in_this_process_is_missed, UNDER_DEFAULT),
		SCENARIO(a_hit_makes_no_system_call, UNDER_KDREG2),
		SCENARIO(the_hooks_cover_a_late_report, UNDER_KDREG2),
		SCENARIO(an_unhooked_change_is_stale_until_its_late_report, UNDER_KDREG2),
		SCENARIO(no_hooked_change_is_stale_while_another_thread_misses, UNDER_KDREG2),
		SCENARIO(a_shared_mapping_in_place_of_a_private_one_is_not_kept, UNDER_KDREG2),
		SCENARIO(trust_outlasts_a_false_alarm_but_not_its_mapping, UNDER_KDREG2),
		SCENARIO(a_held_key_outlasts_mprotect, UNDER_KDREG2),
		SCENARIO(a_held_key_outlasts_a_fork, UNDER_KDREG2),
		SCENARIO(a_watch_that_its_own_pin_fires_costs_one_more_miss, UNDER_KDREG2),
		SCENARIO(what_the_module_has_no_room_for_is_not_kept_until_it_has, UNDER_KDREG2),
		SCENARIO(a_new_buffer_takes_an_old_watch_when_all_are_in_use, UNDER_KDREG2),
		SCENARIO(a_watch_ends_with_its_region, UNDER_KDREG2),
		SCENARIO(a_child_opens_its_own, UNDER_KDREG2),
		SCENARIO(the_child_of_a_raw_fork_opens_its_own, UNDER_KDREG2),
		SCENARIO(hits_go_on_after_the_host_closes_the_descriptor, UNDER_KDREG2),
		SCENARIO(a_file_that_takes_its_number_is_left_alone, UNDER_KDREG2),
		SCENARIO(another_open_of_the_module_is_not_taken_for_ours, UNDER_KDREG2),
		SCENARIO(nor_is_one_whose_tickets_match_ours, UNDER_KDREG2),
		SCENARIO(nothing_is_kept_until_it_can_be_opened_again, UNDER_KDREG2),
		SCENARIO(a_mapping_that_takes_the_tables_old_address_is_unharmed, UNDER_KDREG2),
		SCENARIO(suspending_leaves_no_descriptor_and_ends_no_key, UNDER_KDREG2),
		SCENARIO(a_resume_without_the_module_waits_for_it, UNDER_KDREG2),
		SCENARIO(listeners_hear_the_hooks_and_no_false_alarm, UNDER_KDREG2),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
