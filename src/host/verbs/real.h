/* SPDX-License-Identifier: BSD-2-Clause */
/* libibverbs' own functions. The adapter does not link it, since the program may bring its own. */
#ifndef RGC_HOST_VERBS_REAL_H
#define RGC_HOST_VERBS_REAL_H

#include <infiniband/verbs.h>

/* struct ibv_mr_init_attr, which older headers lack, as far as the adapter reads it. */
struct rgc_mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
};

enum {
	RGC_REG_MR_MASK_IOVA = 1 << 0,
	RGC_REG_MR_MASK_ADDR = 1 << 1,
	RGC_REG_MR_MASK_FD = 1 << 2,
	RGC_REG_MR_MASK_FD_OFFSET = 1 << 3,
};

/* Each fails with EOPNOTSUPP, in its own manner, if this process has no such function. */
int rgc_real_fork_init(void);
int rgc_real_close_device(struct ibv_context *context);
struct ibv_pd *rgc_real_alloc_pd(struct ibv_context *context);
int rgc_real_dealloc_pd(struct ibv_pd *pd);
struct ibv_mr *rgc_real_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       unsigned access);
struct ibv_mr *rgc_real_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				      uint64_t iova, int fd, unsigned access);
struct ibv_mr *rgc_real_reg_mr_ex(struct ibv_pd *pd, struct rgc_mr_init_attr *attr);
int rgc_real_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		      int access);
int rgc_real_dereg_mr(struct ibv_mr *mr);
int rgc_real_cmd_dereg_mr(struct ibv_mr *mr);

#endif
