/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for devices that no test machine has, in place of the calls that the backend makes
 * into libibverbs and libefa. It refuses what the real ones are documented to, and pins nothing.
 */
#ifndef STANDIN_H
#define STANDIN_H

#include <stdatomic.h>
#include <stdbool.h>

#include <infiniband/verbs.h>

#define STANDIN_EFA_VENDOR 0x1d0f
#define STANDIN_EFA_READ (1u << 0)
#define STANDIN_EFA_WRITE (1u << 3)

struct standin {
	struct ibv_context context;
	struct ibv_pd pd;
	struct ibv_device_attr attr;
	bool efa;
	uint32_t efa_caps;
	int query_error, efa_query_error, dereg_error;
	int when_full;			 /* 0: ENOMEM */
	int dmabuf_error, pointer_error; /* the second is for memory that the host cannot read */
	size_t bar;	   /* how many bytes of dmabufs and such memory fit; 0: any number */
	int when_bar_full; /* 0: EFAULT */
	bool maps_dmabufs; /* which keeps them alive, as a registration does */
	unsigned dereg_us; /* how long each takes */

	atomic_int live, deregs_begun; /* the second counts only the slow ones, until they end */
	uint32_t regs;
	atomic_uint dmabuf_calls, pointer_calls;
	atomic_size_t bar_used;
	struct { /* the arguments of the last registration */
		unsigned flags;
		uint64_t iova, offset;
		size_t len;
		int fd;
	} last;
};

extern enum ibv_fork_status standin_fork_status;

/* The bytes that a peer finds at `iova`, with maps_dmabufs. NULL: out of bounds, or no dmabuf. */
const void *standin_reach(const struct ibv_mr *mr, uint64_t iova, size_t len);

static inline struct standin *standin_of(struct ibv_context *context)
{
	return (struct standin *)context;
}

#endif
