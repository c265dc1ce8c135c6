/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wire is a pipe. io_uring's fixed reads and writes use the pages that were pinned at
 * registration, not those at the address now, so a stale registration moves the wrong bytes.
 */
#include "transport.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <regcache/shm.h>

#ifdef HAVE_URING
#include <liburing.h>
#include <regcache/uring.h>
#ifndef IORING_FEAT_REG_REG_RING
#define IORING_FEAT_REG_REG_RING (1U << 13)
#endif
#endif

struct transport {
	int wire[2];
	bool pinned;
	bool unpins_late;
#ifdef HAVE_URING
	struct io_uring ring;
#endif
};

#ifdef HAVE_URING
static int ring_open(struct transport *transport, struct regcache_backend *backend)
{
	int err = io_uring_queue_init(2, &transport->ring, 0);

	if (err)
		return err;
	/* Kernels from before this feature charge for a buffer until a second after it has gone. */
	transport->unpins_late = !(transport->ring.features & IORING_FEAT_REG_REG_RING);
	err = regcache_uring_backend(&transport->ring, 256, backend);
	if (err)
		io_uring_queue_exit(&transport->ring);
	return err;
}

static int ring_move(struct transport *transport, bool sending,
		     const struct regcache_region *region, void *buffer, size_t len)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&transport->ring);
	int index = (int)region->lkey, result;
	struct io_uring_cqe *cqe;

	if (sending)
		io_uring_prep_write_fixed(sqe, transport->wire[1], buffer, (unsigned)len, 0, index);
	else
		io_uring_prep_read_fixed(sqe, transport->wire[0], buffer, (unsigned)len, 0, index);
	result = io_uring_submit(&transport->ring);
	if (result < 0)
		return result;
	do
		result = io_uring_wait_cqe(&transport->ring, &cqe);
	while (result == -EINTR);
	if (result < 0)
		return result;
	result = cqe->res;
	io_uring_cqe_seen(&transport->ring, cqe);
	if (result < 0)
		return result;
	return (size_t)result == len ? 0 : -EIO;
}
#else
#define ring_open(transport, backend) (-ENOSYS)
#endif

int transport_open(bool pinned, struct regcache_backend *backend, struct transport **out)
{
	struct transport *transport = calloc(1, sizeof(*transport));
	int err;

	if (!transport)
		return -ENOMEM;
	transport->pinned = pinned;
	if (pipe2(transport->wire, O_CLOEXEC)) {
		err = -errno;
		goto free_transport;
	}
	if (fcntl(transport->wire[1], F_SETPIPE_SZ, TRANSPORT_MAX_LEN) < 0) {
		err = -errno;
		goto close_wire;
	}
	err = pinned ? ring_open(transport, backend) : regcache_shm_backend(0, 0, backend);
	if (err)
		goto close_wire;
	*out = transport;
	return 0;

close_wire:
	close(transport->wire[0]);
	close(transport->wire[1]);
free_transport:
	free(transport);
	return err;
}

void transport_close(struct transport *transport)
{
#ifdef HAVE_URING
	if (transport->pinned)
		io_uring_queue_exit(&transport->ring);
#endif
	close(transport->wire[0]);
	close(transport->wire[1]);
	free(transport);
}

bool transport_is_throttled(const struct transport *transport)
{
	const rlim_t ample = (rlim_t)512 << 20;
	struct rlimit limit;

	return transport->unpins_late && geteuid() != 0 && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	       limit.rlim_cur < ample;
}

static int move(struct transport *transport, bool sending, const struct regcache_region *region,
		void *buffer, size_t len)
{
	uintptr_t addr = (uintptr_t)buffer;
	ssize_t done;

	if (addr < region->addr || addr + len > region->addr + region->len)
		return -EFAULT;
#ifdef HAVE_URING
	if (transport->pinned)
		return ring_move(transport, sending, region, buffer, len);
#endif
	done = sending ? write(transport->wire[1], buffer, len)
		       : read(transport->wire[0], buffer, len);
	if (done < 0)
		return -errno;
	return (size_t)done == len ? 0 : -EIO;
}

int transport_send(struct transport *transport, const struct regcache_region *region, void *buffer,
		   size_t len)
{
	return move(transport, true, region, buffer, len);
}

int transport_receive(struct transport *transport, const struct regcache_region *region,
		      void *buffer, size_t len)
{
	return move(transport, false, region, buffer, len);
}
