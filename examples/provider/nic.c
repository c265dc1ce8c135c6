/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic.h"

#include <errno.h>

#include <regcache/uring.h>

int nic_open(struct nic *nic)
{
	int err = io_uring_queue_init(2, &nic->ring, 0);

	if (err)
		return err;
	nic->last_key = 0;
	nic->pins = (struct regcache_backend){ .size = sizeof(nic->pins) };
	err = regcache_uring_backend(&nic->ring, NIC_MAX_REGIONS, &nic->pins);
	if (err)
		io_uring_queue_exit(&nic->ring);
	return err;
}

void nic_close(struct nic *nic)
{
	nic->pins.close(nic->pins.ctx);
	io_uring_queue_exit(&nic->ring);
}

int nic_register(struct nic *nic, const struct regcache_request *req,
		 struct regcache_region *region)
{
	int err = nic->pins.reg(nic->pins.ctx, req, region);

	/* The lkey is a slot, which is reused. A peer's old key must never name a new region. */
	if (!err)
		region->rkey = ++nic->last_key;
	return err;
}

int nic_deregister(struct nic *nic, struct regcache_region *region)
{
	return nic->pins.dereg(nic->pins.ctx, region);
}

static int submit_and_wait(struct nic *nic, size_t len)
{
	struct io_uring_cqe *cqe;
	int result = io_uring_submit(&nic->ring);

	if (result < 0)
		return result;
	do
		result = io_uring_wait_cqe(&nic->ring, &cqe);
	while (result == -EINTR);
	if (result < 0)
		return result;
	result = cqe->res;
	io_uring_cqe_seen(&nic->ring, cqe);
	if (result < 0)
		return result;
	return (size_t)result == len ? 0 : -EIO;
}

int nic_send(struct nic *nic, int wire, const struct regcache_region *region, uintptr_t addr,
	     size_t len)
{
	io_uring_prep_write_fixed(io_uring_get_sqe(&nic->ring), wire, (void *)addr, (unsigned)len,
				  0, (int)region->lkey);
	return submit_and_wait(nic, len);
}

int nic_receive(struct nic *nic, int wire, const struct regcache_region *region, uintptr_t addr,
		size_t len)
{
	io_uring_prep_read_fixed(io_uring_get_sqe(&nic->ring), wire, (void *)addr, (unsigned)len, 0,
				 (int)region->lkey);
	return submit_and_wait(nic, len);
}
