/* SPDX-License-Identifier: BSD-2-Clause */
/* It runs inside hooks and signal handlers, so it neither allocates nor goes through libc. */
#include "standin.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check/call.h"
#include "os/vma.h"

#define WRAP(type, name, ...)                                                                      \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)
#define REAL_(nr, a, b, c, d, e, f, ...)                                                           \
	__real_rgc_syscall(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define REAL(...) REAL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Spelt out, so that a slip in the library's declarations fails a test. */
#define SET_UP 0xc0106b01
#define WATCH 0xc0286b02
#define UNWATCH 0x40186b03
#define DROP_EVENTS 0x6b05
#define DEVICE "/dev/kdreg2"

/* An open is one of /dev/full, so that fstat() cannot tell two apart. F_SETSIG numbers them. */
#define OPENS 32
#define HIGHEST_FD 128
#define WAITING 256

enum {
	VERSION,
	CAPACITY,
	UNREAD,
	EVENTS,
	STANDING,
	TABLE
}; /* the words of the status */

struct standing_watch {
	uint64_t cookie;
	struct rgc_range range; /* empty: the place is free */
};

/* Both mappings are made twice: writable for us, and read-only for the process. */
static struct opened {
	long pid; /* 0: the number is free */
	uint64_t *status;
	uint32_t *table;
	long their_status, their_table;
	struct standing_watch *watches;
	uint32_t generation, used, first_free;
	uint64_t highest_cookie;
	bool deaf;
} opens[OPENS];

static struct rgc_range waiting[WAITING];
static size_t waiting_count;
static unsigned hooked_changes;
static atomic_long holder; /* the process that has the lock: a child may take it from its parent */
static atomic_int open_count;

struct kdreg2_standin kdreg2_standin = { .sees_allocator = true };

long __real_rgc_syscall(long nr, long a, long b, long c, long d, long e, long f);

static uint64_t block_signals(void)
{
	uint64_t all = UINT64_MAX, before = 0;

	REAL(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof(all));
	return before;
}

static void restore_signals(uint64_t before)
{
	REAL(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(before));
}

static uint64_t lock(void)
{
	uint64_t signals = block_signals();
	long self = REAL(SYS_getpid, 0);

	while (atomic_exchange(&holder, self) == self)
		REAL(SYS_sched_yield, 0);
	return signals;
}

static void unlock(uint64_t signals)
{
	holder = 0;
	restore_signals(signals);
}

bool kdreg2_is_real(void)
{
	return REAL(SYS_faccessat, AT_FDCWD, DEVICE, F_OK) == 0;
}

static void *map_twice(size_t size, long *theirs)
{
	long ours = REAL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);

	*theirs = REAL(SYS_mremap, ours, 0, size, MREMAP_MAYMOVE);
	REAL(SYS_mprotect, *theirs, size, PROT_READ);
	return (void *)ours;
}

static long open_device(void)
{
	long fd = kdreg2_standin.open_error ? -kdreg2_standin.open_error
					    : REAL(SYS_openat, AT_FDCWD, "/dev/full", O_CLOEXEC);
	struct opened *open = opens + 1;
	uint64_t signals;

	if (fd < 0)
		return fd;
	signals = lock();
	while (open->pid)
		if (++open == opens + OPENS)
			__builtin_trap();
	*open = (struct opened){ .deaf = kdreg2_standin.deaf_opens };
	kdreg2_standin.deaf_opens -= open->deaf;
	open->status = map_twice(1, &open->their_status);
	open->status[VERSION] = kdreg2_standin.version ? kdreg2_standin.version : 0x416;
	open->pid = REAL(SYS_getpid, 0);
	open_count++;
	REAL(SYS_fcntl, fd, F_SETSIG, open - opens);
	unlock(signals);
	return fd;
}

static struct opened *open_of(long fd)
{
	long number = open_count ? REAL(SYS_fcntl, fd, F_GETSIG) : 0;

	return number > 0 && number < OPENS && opens[number].pid ? &opens[number] : NULL;
}

/* The module does this in whichever process closes last. Here each one's last close counts. */
static void release_if_last(struct opened *open)
{
	size_t capacity = open->status[CAPACITY];
	uint64_t signals;

	for (int fd = 0; fd < HIGHEST_FD; fd++)
		if (open_of(fd) == open)
			return;
	signals = lock();
	if (open->pid == REAL(SYS_getpid, 0))
		kdreg2_standin.watches -= open->status[STANDING];
	if (open->table) {
		REAL(SYS_munmap, open->their_table, capacity * sizeof(*open->table));
		REAL(SYS_munmap, open->table, capacity * sizeof(*open->table));
		REAL(SYS_munmap, open->watches, capacity * sizeof(*open->watches));
	}
	REAL(SYS_munmap, open->their_status, 1);
	REAL(SYS_munmap, open->status, 1);
	open->pid = 0;
	open_count--;
	unlock(signals);
}

static long close_descriptor(long fd)
{
	struct opened *open = open_of(fd);
	long result = REAL(SYS_close, fd);

	if (open)
		release_if_last(open);
	return result;
}

/* A generation is odd. A free word is even, and leads to the next. */
static void end_watch(struct opened *open, uint32_t index)
{
	open->watches[index] = (struct standing_watch){ 0 };
	__atomic_store_n(&open->table[index], open->first_free << 1, __ATOMIC_SEQ_CST);
	open->first_free = index + 1;
	open->status[STANDING]--;
	kdreg2_standin.watches--;
}

typedef bool selector(struct rgc_range watched, uint64_t arg);

static void fire(struct rgc_range range, selector *selects, uint64_t arg)
{
	long self = REAL(SYS_getpid, 0);

	for (struct opened *open = opens; open < opens + OPENS; open++) {
		for (uint32_t i = 0; open->pid == self && i < open->used; i++) {
			struct rgc_range watched = open->watches[i].range;

			if (!watched.end || !rgc_range_overlaps(watched, range) || open->deaf ||
			    (selects && !selects(watched, arg)))
				continue;
			end_watch(open, i);
			if (open->status[UNREAD] == open->status[CAPACITY]) {
				kdreg2_standin.overflows++;
				continue;
			}
			open->status[UNREAD]++;
			open->status[EVENTS]++;
		}
	}
}

static void fire_waiting(void)
{
	while (waiting_count)
		fire(waiting[--waiting_count], NULL, 0);
}

void kdreg2_catch_up(void)
{
	uint64_t signals = lock();

	fire_waiting();
	unlock(signals);
}

static void fire_where(selector *selects, uint64_t arg)
{
	uint64_t signals = lock();

	fire(RGC_EVERYTHING, selects, arg);
	unlock(signals);
}

static void changed(long addr, long len, bool hooked)
{
	struct rgc_range range = rgc_range_of((uintptr_t)addr, (size_t)len);
	enum kdreg2_delay delay = kdreg2_standin.delay;
	uint64_t signals = lock();

	range = rgc_range_round(range, (size_t)getpagesize());
	if (waiting_count == WAITING)
		fire_waiting();
	if (delay == KDREG2_LATE ||
	    (delay == KDREG2_LATE_IF_HOOKED && hooked && hooked_changes++ % 4 == 0))
		waiting[waiting_count++] = range;
	else
		fire(range, NULL, 0);
	unlock(signals);
}

static long set_up(struct opened *open, uint64_t *arg)
{
	if (kdreg2_standin.setup_error || open->table)
		return open->table ? -EBUSY : -kdreg2_standin.setup_error;
	open->table = map_twice(arg[0] * sizeof(*open->table), &open->their_table);
	open->watches = (void *)REAL(SYS_mmap, 0, arg[0] * sizeof(*open->watches),
				     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	open->status[CAPACITY] = arg[0];
	open->status[TABLE] = (uint64_t)open->their_table;
	arg[1] = (uint64_t)open->their_status;
	return 0;
}

static long find(const struct opened *open, uint64_t cookie)
{
	for (uint32_t i = 0; i < open->used && cookie <= open->highest_cookie; i++)
		if (open->watches[i].range.end && open->watches[i].cookie == cookie)
			return i;
	return -1;
}

/* The arguments are an address, a length and a cookie; the results an index and a generation. */
static long watch(struct opened *open, uint64_t *arg)
{
	size_t room = kdreg2_standin.room ? kdreg2_standin.room : open->status[CAPACITY];
	uint32_t index, generation;

	if (!arg[1] || arg[2] == UINT64_MAX)
		return -EINVAL;
	if (!open->table || open->status[STANDING] >= room)
		return -ENOSPC;
	if (find(open, arg[2]) >= 0)
		return -EBUSY;
	index = open->first_free ? open->first_free - 1 : open->used++;
	open->first_free = open->table[index] >> 1;
	generation = open->generation++ << 1 | 1;
	__atomic_store_n(&open->table[index], generation, __ATOMIC_SEQ_CST);
	open->watches[index] = (struct standing_watch){ arg[2], rgc_range_of(arg[0], arg[1]) };
	open->highest_cookie = rgc_max(open->highest_cookie, arg[2]);
	open->status[STANDING]++;
	kdreg2_standin.watches++;
	arg[3] = index;
	memcpy(&arg[4], &generation, sizeof(generation));
	if (kdreg2_standin.delay == KDREG2_LATE_IF_HOOKED)
		fire_waiting();
	return 0;
}

/* The arguments are a cookie, an index and a generation. */
static long unwatch(struct opened *open, const uint64_t *arg)
{
	const struct standing_watch *there;

	if (arg[1] >= open->status[CAPACITY])
		return -EINVAL;
	there = &open->watches[arg[1]];
	if (!there->range.end || there->cookie != arg[0])
		return find(open, arg[0]) < 0 ? 0 : -EBADSLT;
	if (memcmp(&open->table[arg[1]], &arg[2], sizeof(*open->table)) != 0)
		return -EBADSLT;
	end_watch(open, (uint32_t)arg[1]);
	return 0;
}

static long serve(struct opened *open, uint32_t request, uint64_t *arg)
{
	uint64_t signals = lock();
	long result = -ENOTTY;

	if (open->pid != REAL(SYS_getpid, 0)) {
		kdreg2_standin.refusals++;
		result = -EBADF;
	} else if (request == SET_UP) {
		result = set_up(open, arg);
	} else if (request == WATCH) {
		result = watch(open, arg);
	} else if (request == UNWATCH) {
		result = unwatch(open, arg);
	} else if (request == DROP_EVENTS) {
		open->status[UNREAD] = 0;
		result = 0;
	}
	unlock(signals);
	return result;
}

static bool is_private(struct rgc_range watched, uint64_t unused)
{
	struct rgc_vma vma;

	(void)unused;
	return !rgc_vma_find(NULL, watched.start, &vma) && vma.range.start < watched.end &&
	       vma.backing != RGC_BACKING_SHARED;
}

static bool maps_file(struct rgc_range watched, uint64_t inode)
{
	struct rgc_vma vma;

	return !rgc_vma_find(NULL, watched.start, &vma) && vma.inode == inode;
}

static void after_fork(void)
{
	if (open_count)
		fire_where(is_private, 0);
}

__attribute__((constructor)) static void follow_forks(void)
{
	pthread_atfork(NULL, after_fork, NULL);
}

static bool discards(long advice)
{
	return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
	       advice == RGC_MADV_DONTNEED_LOCKED || advice == RGC_MADV_GUARD_INSTALL;
}

/* A call that fails may have done part of its work. A System V segment counts as one page. */
static long after_call(long nr, const long *arg, long result, bool hooked)
{
	if (!open_count)
		return result;
	if (nr == SYS_munmap || nr == SYS_mprotect || nr == SYS_pkey_mprotect || nr == SYS_mremap ||
	    nr == SYS_remap_file_pages || (nr == SYS_mmap && arg[3] & MAP_FIXED) ||
	    (nr == SYS_madvise && discards(arg[2])))
		changed(arg[0], arg[1], hooked);
	if (nr == SYS_mremap && arg[3] & MREMAP_FIXED)
		changed(arg[4], arg[2], hooked);
	if (nr == SYS_shmdt || (nr == SYS_shmat && arg[2] & SHM_REMAP))
		changed(nr == SYS_shmdt ? arg[0] : result, 1, hooked);
	if (nr == SYS_clone && result > 0)
		after_fork();
	return result;
}

static bool is_a_table(long addr)
{
	for (int i = 0; i < OPENS; i++)
		if (opens[i].pid && opens[i].their_table == addr)
			return true;
	return false;
}

WRAP(long, rgc_syscall, long nr, long a, long b, long c, long d, long e, long f)
{
	struct opened *open = nr == SYS_ioctl && (b >> 8 & 0xff) == 'k' ? open_of(a) : NULL;
	long result;

	if (open)
		return serve(open, (uint32_t)b, (uint64_t *)c);
	if (nr == SYS_openat && strcmp((const char *)b, DEVICE) == 0 && !kdreg2_is_real())
		return open_device();
	if (nr == SYS_close)
		return close_descriptor(a);
	result = after_call(nr, (const long[]){ a, b, c, d, e, f }, REAL(nr, a, b, c, d, e, f),
			    true);
	if (nr == SYS_mremap && kdreg2_standin.on_move && is_a_table(a))
		kdreg2_standin.on_move((void *)a, (size_t)b);
	return result;
}

/*
 * The other routes lead to the hooks, and so to rgc_syscall(). No signal handler comes between a
 * change and the module's report of it.
 */
WRAP(long, rgc_call6, enum rgc_route route, long nr, const long args[6])
{
	uint64_t signals;
	long result;

	if (route != RGC_VIA_ASM)
		return __real_rgc_call6(route, nr, args);
	signals = block_signals();
	result = after_call(nr, args, __real_rgc_call6(route, nr, args), false);
	restore_signals(signals);
	return result;
}

/* The linker cannot wrap the calls that these make, within their own file. */
WRAP(int, rgc_map_at, enum rgc_route route, void *addr, size_t len, int how)
{
	const long args[6] = { (long)addr, (long)len, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | how, -1 };
	long result = how & MAP_FIXED ? __wrap_rgc_call6(route, SYS_mmap, args)
				      : __real_rgc_map_at(route, addr, len, how);

	return result < 0 ? (int)result : 0;
}

WRAP(int, rgc_unmap_via, enum rgc_route route, void *addr, size_t len)
{
	return (int)__wrap_rgc_call6(route, SYS_munmap, (const long[6]){ (long)addr, (long)len });
}

WRAP(int, rgc_advise, enum rgc_route route, void *addr, size_t len, int advice)
{
	return (int)__wrap_rgc_call6(route, SYS_madvise,
				     (const long[6]){ (long)addr, (long)len, advice });
}

static int after_change_to(int fd, int result)
{
	struct stat status;

	if (open_count && !result && !fstat(fd, &status))
		fire_where(maps_file, status.st_ino);
	return result;
}

WRAP(int, ftruncate64, int fd, off_t len)
{
	return after_change_to(fd, __real_ftruncate64(fd, len));
}

WRAP(int, fallocate64, int fd, int mode, off_t offset, off_t len)
{
	int result = __real_fallocate64(fd, mode, offset, len);

	return mode & FALLOC_FL_PUNCH_HOLE ? after_change_to(fd, result) : result;
}

WRAP(int, close, int fd)
{
	return open_of(fd) ? (int)close_descriptor(fd) : __real_close(fd);
}

/* Else no sanitizer would ever run the monitor. Its allocator's memory is then not to be got. */
WRAP(bool, rgc_allocator_bypasses_libc, void)
{
	return !kdreg2_standin.sees_allocator && __real_rgc_allocator_bypasses_libc();
}

int kdreg2_open_another(void)
{
	uint64_t setup[2] = { 1024 };
	long fd = __wrap_rgc_syscall(SYS_openat, AT_FDCWD, (long)DEVICE, O_RDONLY, 0, 0, 0);
	long err = fd < 0 ? fd : __wrap_rgc_syscall(SYS_ioctl, fd, SET_UP, (long)setup, 0, 0, 0);

	return (int)(err ? err : fd);
}

void kdreg2_before_pin(const void *addr, size_t len)
{
	const uint64_t present = UINT64_C(1) << 63, shared = UINT64_C(1) << 61;
	const uint64_t exclusive = UINT64_C(1) << 56;
	long fd = open_count ? REAL(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_CLOEXEC) : -1;
	size_t page = (size_t)getpagesize();

	for (uintptr_t at = (uintptr_t)addr; fd >= 0 && at < (uintptr_t)addr + len; at += page) {
		uint64_t entry = 0;

		REAL(SYS_pread64, fd, &entry, sizeof(entry), at / page * sizeof(entry));
		if ((entry & (present | shared | exclusive)) == present)
			changed((long)at, 1, false);
	}
	if (fd >= 0)
		REAL(SYS_close, fd);
}
