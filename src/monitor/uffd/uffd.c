/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/uffd/uffd.h"

#include <regcache/monitor.h>

#include "monitor/track/gate.h"
#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/uffd_private.h"
#include "os/memory.h"
#include "sync/lock.h"

/* Unregistering walks the page tables, which beyond this costs more than the trip that it saves. */
#define UNREGISTER_UP_TO ((size_t)4 << 20)

struct rgc_uffd_state rgc_uffd_state;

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

	return (int)RGC_SYSCALL(SYS_ioctl, fd, RGC_UFFDIO_CONTINUE, arg);
}

void rgc_uffd_disown(void)
{
	rgc_fd_close(&rgc_uffd_state.descriptor);
}

bool rgc_uffd_watches_files(void)
{
	return rgc_uffd_state.wiped->watches_files;
}

bool rgc_uffd_is_lost(void)
{
	return rgc_uffd_state.wiped->lost;
}

void rgc_uffd_lose(struct rgc_uffd *uffd)
{
	/* Before, for gets that then stop waiting for the handler; after, for misses under way. */
	rgc_report(RGC_EVERYTHING, RGC_CHANGE_MAYBE);
	uffd->lost = true;
	rgc_gate |= RGC_GATE_DEGRADED;
	rgc_report_maybe_changed(RGC_EVERYTHING);
}

/* False if the host has closed it. The reader's section keeps it from being replaced meanwhile. */
static bool check_descriptor(struct rgc_uffd *uffd)
{
	uint32_t phase = rgc_reader_enter();
	bool usable = uffd->running && !uffd->lost;

	if (usable && !rgc_fd_is_ours(&rgc_uffd_state.descriptor)) {
		rgc_uffd_lose(uffd);
		usable = false;
	}
	rgc_reader_leave(phase);
	return usable;
}

int rgc_uffd_register(struct rgc_range range, bool anonymous)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;

	if (!check_descriptor(uffd))
		return -EBADF;
	if (!anonymous)
		uffd->registered_files = true;
	return rgc_uffd_ioctl_register(uffd->fd, range);
}

int rgc_uffd_probe(void)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;
	int err = uffd->lost ? -EBADF : rgc_uffd_ioctl_probe(uffd->fd);

	if (err == -EINVAL)
		return 0;
	if (err != -EAGAIN)
		check_descriptor(uffd);
	return -EAGAIN;
}

/* The kernel answers for one VMA at a time, so a refusal is narrowed down by halves. */
int rgc_uffd_probe_range(struct rgc_range *range)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;
	size_t page = rgc_page_size(), step;

	*range = rgc_range_round(*range, page);
	for (step = rgc_range_len(*range); range->start < range->end;) {
		int err = uffd->lost ? -EBADF
				     : rgc_uffd_ioctl_continue(uffd->fd,
							       rgc_range_of(range->start, step));

		if (err == -ENOENT && step > page) {
			step = rgc_round_up(step / 2, page);
			continue;
		}
		if (err == -ENOENT || err == -EAGAIN)
			return err;
		/* Private memory gives EINVAL; shared memory 0, EEXIST or EFAULT. */
		if (err && err != -EINVAL && err != -EEXIST && err != -EFAULT) {
			check_descriptor(uffd);
			return -EAGAIN;
		}
		range->start += step;
		step = rgc_range_len(*range);
	}
	return 0;
}

bool rgc_uffd_is_one_vma(struct rgc_range range)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;

	return !uffd->lost && rgc_uffd_ioctl_continue(uffd->fd, range) == -EINVAL;
}

/* One round is enough: an event that is read later belongs to a change that has not returned. */
void rgc_uffd_wait(void)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;
	uint32_t round = uffd->round;

	if (!(round & 1) || rgc_spin_while(&uffd->round, round))
		return;
	uffd->waiters++;
	while (uffd->round == round)
		rgc_futex_wait(&uffd->round, round, 0);
	uffd->waiters--;
}

bool rgc_uffd_is_running(void)
{
	const struct rgc_uffd *uffd = rgc_uffd_state.wiped;

	return uffd && uffd->running && !uffd->lost;
}

bool rgc_uffd_worth_unregistering(struct rgc_range range)
{
	return range.start < range.end && rgc_range_len(range) <= UNREGISTER_UP_TO &&
	       rgc_watchset_has(range, RGC_SPAN_UFFD, RGC_SPAN_UFFD);
}

/*
 * A span that the set has as registered and the kernel has not was replaced. So the set is told
 * before, and again afterwards for a miss that registered the VMA in between.
 */
void rgc_uffd_unwatch(struct rgc_range range)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;
	uint32_t phase;

	rgc_report_marked(range, RGC_CHANGE_UNWATCH);
	phase = rgc_reader_enter();
	if (rgc_uffd_is_running())
		rgc_uffd_ioctl_unregister(uffd->fd, range);
	rgc_reader_leave(phase);
	rgc_watchset_post(range, RGC_CHANGE_UNWATCH);
}

bool rgc_uffd_rewatch(struct rgc_range range, uint32_t flags)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;
	uint32_t phase = rgc_reader_enter();
	bool done = uffd && check_descriptor(uffd) && rgc_uffd_ioctl_register(uffd->fd, range) == 0;

	if (done)
		rgc_watchset_post_registered(range, flags);
	rgc_reader_leave(phase);
	return done;
}

void rgc_uffd_release_heap_top(uintptr_t top)
{
	struct rgc_range page = { top - rgc_page_size(), top };
	struct rgc_span run;
	uint32_t mark;

	if (top < rgc_page_size() || !rgc_watchset_next_registered(page, &run))
		return;
	mark = rgc_mark_set(page, RGC_CHANGE_UNWATCH);
	rgc_report_to_listeners(REGCACHE_EVENT_UNMAP, page);
	rgc_uffd_unwatch(page);
	rgc_mark_clear(mark);
}
