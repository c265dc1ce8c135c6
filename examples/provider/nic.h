/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device: put yours here. This one is io_uring, whose fixed reads and writes use the pages that
 * were pinned at registration, so a stale registration moves the wrong bytes as on a real NIC.
 * It takes one call at a time.
 */
#ifndef NIC_H
#define NIC_H

#include <liburing.h>
#include <regcache.h>

#define NIC_MAX_REGIONS 64
#define NIC_MAX_REGION_LEN ((size_t)1 << 30)

struct nic {
	struct io_uring ring;
	struct regcache_backend pins; /* the ring's table of buffers */
	uint64_t last_key;
};

/* These return 0 or a negative errno, as do the calls in the other files. */
int nic_open(struct nic *nic);
void nic_close(struct nic *nic);

int nic_register(struct nic *nic, const struct regcache_request *req,
		 struct regcache_region *region);
int nic_deregister(struct nic *nic, struct regcache_region *region);

/* One packet, from or to `len` bytes at `addr` in the region. */
int nic_send(struct nic *nic, int wire, const struct regcache_region *region, uintptr_t addr,
	     size_t len);
int nic_receive(struct nic *nic, int wire, const struct regcache_region *region, uintptr_t addr,
		size_t len);

#endif
