/* SPDX-License-Identifier: BSD-2-Clause */
#include "device.h"

#include <string.h>
#include <time.h>

_Thread_local struct device_calls device_calls;
_Thread_local long device_delay_ns;
bool device_pins;

#ifdef HAVE_URING
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SLOTS = 1024
};

static struct io_uring ring;
static unsigned free_slots[SLOTS], free_count;
static int zeros;

static int set_slot(unsigned slot, void *addr, size_t len)
{
	struct iovec range = { addr, len };
	__u64 tag = 0;
	int done = io_uring_register_buffers_update_tag(&ring, slot, &range, &tag, 1);

	return done < 0 ? done : 0;
}

static void open_ring(struct io_uring *fresh)
{
	static const struct iovec empty[SLOTS];
	int err;

	if (counted_ops)
		skip("its work is in the kernel, which Callgrind does not see");
	err = io_uring_queue_init(2, fresh, 0);
	if (!err)
		err = io_uring_register_buffers(fresh, empty, SLOTS);
	if (err)
		skip("io_uring: %s", strerror(-err));
}

int device_open_ring(void)
{
	struct io_uring fresh;

	open_ring(&fresh);
	return fresh.ring_fd;
}

int device_pin_in_ring(int ring_fd, unsigned slot, uintptr_t addr, size_t len)
{
	struct iovec range = { (void *)addr, len };
	struct io_uring_rsrc_update2 update = { .offset = slot,
						.data = (uintptr_t)&range,
						.nr = 1 };
	long done = syscall(__NR_io_uring_register, ring_fd, IORING_REGISTER_BUFFERS_UPDATE,
			    &update, sizeof(update));

	return done < 0 ? -errno : 0;
}

void device_start_pinning(size_t bytes)
{
	int err;

	open_ring(&ring);
	err = set_slot(0, map_area(bytes), bytes);
	if (err)
		skip("cannot pin %zu KiB (see ulimit -l): %s", bytes / KIB, strerror(-err));
	device_unpin(0);
	for (unsigned slot = 1; slot < SLOTS; slot++)
		free_slots[free_count++] = slot;
	zeros = open("/dev/zero", O_RDONLY);
	if (zeros < 0)
		skip("/dev/zero: %s", strerror(errno));
	device_pins = true;
}

static uint64_t pin(void *addr, size_t len)
{
	int err = free_count ? set_slot(free_slots[free_count - 1], addr, len) : -ENOSPC;

	/* All of a user's processes share one allowance. */
	if (err == -ENOMEM)
		skip("ran out of memory that may be pinned (see ulimit -l)");
	if (err)
		fail("pinning: %s", strerror(-err));
	return free_slots[--free_count];
}

void device_unpin(uint64_t key)
{
	int err = set_slot((unsigned)key, NULL, 0);

	if (err)
		fail("unpinning: %s", strerror(-err));
	free_slots[free_count++] = (unsigned)key;
}

void device_transfer(uint64_t key, void *addr, size_t len)
{
	char *at = addr;

	/* The read stops short whenever the scheduler wants the CPU. */
	while (len) {
		struct io_uring_cqe *cqe;
		int done;

		io_uring_prep_read_fixed(io_uring_get_sqe(&ring), zeros, at, (unsigned)len, 0,
					 (int)key);
		io_uring_submit(&ring);
		done = io_uring_wait_cqe(&ring, &cqe);
		if (!done)
			done = cqe->res;
		if (done <= 0)
			fail("reading through a pin: %s", strerror(-done));
		io_uring_cqe_seen(&ring, cqe);
		at += done;
		len -= (size_t)done;
	}
}
#else
int device_open_ring(void)
{
	skip("built without liburing");
}

int device_pin_in_ring(int ring_fd, unsigned slot, uintptr_t addr, size_t len)
{
	fail("cannot pin %zu bytes at %#lx in slot %u of ring %d without liburing", len,
	     (unsigned long)addr, slot, ring_fd);
}

void device_start_pinning(size_t bytes)
{
	skip("built without liburing, so cannot pin %zu KiB", bytes / KIB);
}

static uint64_t pin(void *addr, size_t len)
{
	fail("cannot pin %zu bytes at %p without liburing", len, addr);
}

void device_unpin(uint64_t key)
{
	fail("cannot unpin slot %u without liburing", (unsigned)key);
}

void device_transfer(uint64_t key, void *addr, size_t len)
{
	fail("cannot read %zu bytes to %p in slot %u without liburing", len, addr, (unsigned)key);
}
#endif

uint64_t device_reg_for_real(void *addr, size_t len)
{
	if (device_delay_ns)
		nanosleep(&(struct timespec){ .tv_nsec = device_delay_ns }, NULL);
	return device_pins ? pin(addr, len) : 0;
}
