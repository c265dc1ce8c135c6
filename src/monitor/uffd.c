/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/uffd.h"

#include <fcntl.h>
#include <regcache/monitor.h>
#include <sys/mman.h>

#include "monitor/report.h"
#include "monitor/uffd_private.h"
#include "monitor/watchset.h"
#include "os/fork.h"
#include "os/lock.h"
#include "os/log.h"
#include "os/memory.h"
#include "os/thread.h"

/* Older headers lack these. */
#define USER_MODE_ONLY 1
#define FEATURE_WP_HUGETLBFS_SHMEM (UINT64_C(1) << 12)
#define FEATURE_WP_ASYNC (UINT64_C(1) << 15)
#define IOCTL_CONTINUE 0xc020aa07u

#define NEEDED_FEATURES                                                                            \
	(UFFD_FEATURE_PAGEFAULT_FLAG_WP | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE |   \
	 UFFD_FEATURE_EVENT_UNMAP)

/* Unregistering walks the page tables, which beyond this costs more than the trip that it saves. */
#define UNREGISTER_UP_TO ((size_t)4 << 20)

/* Unmapping the first wakes the handler. The self-test moves the second onto the third. */
#define OWN_PAGES 3

#define REGISTERED ((uint32_t)(RGC_SPAN_KNOWN | RGC_SPAN_UFFD))

/* Seldom reused by a host that has closed everything, yet within the first descriptor table. */
#define HIGH_NUMBER 56

static void *_Atomic memory;
static struct rgc_fd descriptor;
static pthread_t handler;

int rgc_uffd_ioctl_register(int fd, struct rgc_range range)
{
	struct uffdio_register arg = {
		.range = { range.start, rgc_range_len(range) },
		.mode = UFFDIO_REGISTER_MODE_WP,
	};

	return (int)RGC_SYSCALL(SYS_ioctl, fd, UFFDIO_REGISTER, &arg);
}

int rgc_uffd_ioctl_unregister(int fd, struct rgc_range range)
{
	struct uffdio_range arg = { range.start, rgc_range_len(range) };

	return (int)RGC_SYSCALL(SYS_ioctl, fd, UFFDIO_UNREGISTER, &arg);
}

int rgc_uffd_ioctl_probe(int fd)
{
	struct uffdio_writeprotect arg = { 0 };

	return (int)RGC_SYSCALL(SYS_ioctl, fd, UFFDIO_WRITEPROTECT, &arg);
}

int rgc_uffd_ioctl_continue(int fd, struct rgc_range range)
{
	uint64_t arg[4] = { range.start, rgc_range_len(range) };

	return (int)RGC_SYSCALL(SYS_ioctl, fd, IOCTL_CONTINUE, arg);
}

/* Returns a descriptor that has `features`, and sets those to all that the kernel offers. */
static long open_with(uint64_t *features)
{
	struct uffdio_api api = { .api = UFFD_API, .features = *features };
	long fd = RGC_SYSCALL(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);
	long err = fd < 0 ? fd : RGC_SYSCALL(SYS_ioctl, fd, UFFDIO_API, &api);

	if (err && fd >= 0)
		RGC_SYSCALL(SYS_close, fd);
	*features = api.features;
	return err ? err : fd;
}

static int open_descriptor(struct rgc_uffd *uffd)
{
	uint64_t features = 0;
	long fd = open_with(&features);

	if (fd < 0)
		return (int)fd;
	RGC_SYSCALL(SYS_close, fd);
	features = NEEDED_FEATURES | (features & (FEATURE_WP_HUGETLBFS_SHMEM | FEATURE_WP_ASYNC));
	uffd->watches_files = features & FEATURE_WP_ASYNC;
	return rgc_fd_adopt(&descriptor, rgc_fd_raise(open_with(&features), HIGH_NUMBER));
}

static struct rgc_range own_page(const struct rgc_uffd *uffd, size_t number)
{
	return rgc_range_of(uffd->own.start + number * rgc_page_size(), rgc_page_size());
}

static int start_handler(struct rgc_uffd *uffd)
{
	int err = rgc_thread_start(&handler, rgc_uffd_handler, uffd);

	while (!err && !uffd->started)
		rgc_futex_wait(&uffd->started, 0, 0);
	return err;
}

/* Leaves all of our pages mapped, so that the host can never get an address among them. */
static bool self_test(struct rgc_uffd *uffd)
{
	struct rgc_range from = own_page(uffd, 1), to = own_page(uffd, 2);
	size_t page = rgc_page_size();
	int idle;

	/* After mlockall(), the kernel would refuse to discard them. */
	RGC_SYSCALL(SYS_munlock, from.start, 2 * page);
	if (rgc_uffd_ioctl_register(uffd->fd, from))
		return false;
	uffd->testing = true;
	RGC_SYSCALL(SYS_madvise, from.start, page, MADV_DONTNEED);
	RGC_SYSCALL(SYS_mremap, from.start, page, page,
		    MREMAP_MAYMOVE | MREMAP_FIXED | 4 /* MREMAP_DONTUNMAP */, to.start);
	RGC_SYSCALL(SYS_mmap, from.start, 2 * page, PROT_NONE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
	rgc_uffd_wait();
	uffd->testing = false;
	idle = rgc_uffd_ioctl_probe(uffd->fd);
	return uffd->saw == RGC_UFFD_SAW_ALL && idle == -EINVAL;
}

static void release(struct rgc_uffd *uffd)
{
	rgc_fd_close(&descriptor);
	rgc_unmap((void *)uffd->own.start, rgc_range_len(uffd->own));
	uffd->own = (struct rgc_range){ 0, 0 };
	uffd->lost = uffd->stopping = uffd->registered_files = false;
	uffd->saw = uffd->started = 0;
}

int rgc_uffd_start(char *why, size_t size)
{
	struct rgc_uffd *uffd = rgc_wiped_once(&memory, sizeof(*uffd));
	const char *step = "cannot be opened";
	void *own;
	int err;

	if (!rgc_thread_may_start()) {
		rgc_append(why, size,
			   "needs a thread, which is unsafe after a raw fork, or after "
			   "any fork under ThreadSanitizer");
		return -ECHILD;
	}
	own = uffd ? rgc_map(OWN_PAGES * rgc_page_size()) : NULL;
	if (!own) {
		rgc_append(why, size, "out of memory");
		return -ENOMEM;
	}
	uffd->own = rgc_range_of((uintptr_t)own, OWN_PAGES * rgc_page_size());
	err = open_descriptor(uffd);
	if (!err) {
		step = "has no write-protect mode";
		uffd->fd = descriptor.number;
		err = rgc_uffd_ioctl_register(uffd->fd, own_page(uffd, 0));
	}
	if (!err) {
		step = "cannot have its thread";
		err = start_handler(uffd);
		if (err) /* or unmapping it would wait for a handler */
			rgc_uffd_ioctl_unregister(uffd->fd, own_page(uffd, 0));
	}
	if (err) {
		rgc_append(why, size,
			   "%s (%s); it needs Linux 5.15 and a seccomp profile that allows "
			   "userfaultfd",
			   step, rgc_error_text(err));
		release(uffd);
		return err;
	}
	if (!self_test(uffd)) {
		rgc_append(why, size, "failed its self-test; it needs Linux 5.15");
		rgc_uffd_stop();
		return -ENOTSUP;
	}
	uffd->running = true;
	return 0;
}

void rgc_uffd_stop(void)
{
	struct rgc_uffd *uffd = memory;

	uffd->running = false;
	rgc_readers_wait();
	if (uffd->isolated) /* so that the handler's copy is the last */
		rgc_fd_close(&descriptor);
	uffd->stopping = true;
	rgc_unmap((void *)uffd->own.start, rgc_page_size());
	rgc_thread_join(handler);
	uffd->own.start += rgc_page_size();
	release(uffd);
}

void rgc_uffd_disown(void)
{
	rgc_fd_close(&descriptor);
}

bool rgc_uffd_watches_files(void)
{
	const struct rgc_uffd *uffd = memory;

	return uffd->watches_files;
}

bool rgc_uffd_is_lost(void)
{
	const struct rgc_uffd *uffd = memory;

	return uffd->lost;
}

bool rgc_uffd_check_descriptor(struct rgc_uffd *uffd)
{
	if (uffd->lost || rgc_fd_is_ours(&descriptor))
		return !uffd->lost;
	/* Before, for gets that then stop waiting for the handler; after, for misses under way. */
	rgc_report(RGC_EVERYTHING, RGC_CHANGE_DOUBT);
	uffd->lost = true;
	rgc_report_doubt(RGC_EVERYTHING);
	return false;
}

int rgc_uffd_register(struct rgc_range range, bool anonymous)
{
	struct rgc_uffd *uffd = memory;

	if (!rgc_uffd_check_descriptor(uffd))
		return -EBADF;
	if (!anonymous)
		uffd->registered_files = true;
	return rgc_uffd_ioctl_register(uffd->fd, range);
}

int rgc_uffd_probe(void)
{
	struct rgc_uffd *uffd = memory;
	int err = uffd->lost ? -EBADF : rgc_uffd_ioctl_probe(uffd->fd);

	if (err == -EINVAL)
		return 0;
	if (err != -EAGAIN)
		rgc_uffd_check_descriptor(uffd);
	return -EAGAIN;
}

/* The kernel answers for one VMA at a time, so a refusal is narrowed down by halves. */
int rgc_uffd_probe_range(struct rgc_range range)
{
	struct rgc_uffd *uffd = memory;
	size_t page = rgc_page_size(), step;

	range = rgc_range_round(range, page);
	for (step = rgc_range_len(range); range.start < range.end;) {
		int err = uffd->lost ? -EBADF
				     : rgc_uffd_ioctl_continue(uffd->fd,
							       rgc_range_of(range.start, step));

		if (err == -ENOENT && step > page) {
			step = rgc_round_up(step / 2, page);
			continue;
		}
		if (err == -ENOENT || err == -EAGAIN)
			return err;
		/* Private memory gives EINVAL; shared memory 0, EEXIST or EFAULT. */
		if (err && err != -EINVAL && err != -EEXIST && err != -EFAULT) {
			rgc_uffd_check_descriptor(uffd);
			return -EAGAIN;
		}
		range.start += step;
		step = rgc_range_len(range);
	}
	return 0;
}

bool rgc_uffd_is_one_vma(struct rgc_range range)
{
	const struct rgc_uffd *uffd = memory;

	return rgc_uffd_ioctl_continue(uffd->fd, range) == -EINVAL;
}

/* One round is enough: an event that is read later belongs to a change that has not returned. */
void rgc_uffd_wait(void)
{
	struct rgc_uffd *uffd = memory;
	uint32_t round = uffd->round;

	if (!(round & 1) || rgc_spin_while(&uffd->round, round))
		return;
	uffd->waiters++;
	while (uffd->round == round)
		rgc_futex_wait(&uffd->round, round, 0);
	uffd->waiters--;
}

bool rgc_uffd_worth_unregistering(struct rgc_range range)
{
	return range.start < range.end && rgc_range_len(range) <= UNREGISTER_UP_TO &&
	       rgc_watchset_has(range, REGISTERED, REGISTERED);
}

void rgc_uffd_unregister(struct rgc_range range)
{
	struct rgc_uffd *uffd = memory;
	uint32_t phase = rgc_reader_enter();

	if (uffd && uffd->running && !uffd->lost)
		rgc_uffd_ioctl_unregister(uffd->fd, range);
	rgc_reader_leave(phase);
}

void rgc_uffd_release_heap_top(uintptr_t top)
{
	struct rgc_range page = { top - rgc_page_size(), top };
	uint32_t mark;

	if (top < rgc_page_size() ||
	    !rgc_watchset_has(page, REGISTERED | RGC_SPAN_KIND | RGC_SPAN_TAINTED,
			      REGISTERED | RGC_SPAN_HEAP))
		return;
	mark = rgc_report_begin(page, RGC_CHANGE_UNMAP); /* as far as the watch goes */
	rgc_report_to_listeners(REGCACHE_EVENT_UNMAP, page);
	rgc_uffd_unregister(page);
	rgc_mark_clear(mark);
}

static bool is_registered_anonymous(uintptr_t addr)
{
	return rgc_watchset_has(rgc_range_of(addr, 1), REGISTERED | RGC_SPAN_KIND,
				REGISTERED | RGC_SPAN_ANONYMOUS);
}

void rgc_uffd_extend_over(struct rgc_range range)
{
	struct rgc_uffd *uffd = memory;
	uint32_t phase;

	if (!is_registered_anonymous(range.start - 1) && !is_registered_anonymous(range.end))
		return;
	phase = rgc_reader_enter();
	if (uffd->running && rgc_fd_is_ours(&descriptor))
		rgc_uffd_ioctl_register(uffd->fd, range);
	rgc_reader_leave(phase);
}
