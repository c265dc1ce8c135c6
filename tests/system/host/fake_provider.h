/* SPDX-License-Identifier: BSD-2-Clause */
/* A stand-in for the providers of hardware that we lack, with the hook installed over it. */
#ifndef FAKE_PROVIDER_H
#define FAKE_PROVIDER_H

#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#include "../backend/fi_dmabuf.h"
#include "support.h"

#define CACHEABLE (FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_LOCAL)
#define FAKE_BAD_FLAG (1ULL << 50) /* gives -FI_EINVAL */

/* struct fi_mr_attr as libfabric 2 lays it out. */
union attr2 {
	struct fi_mr_attr attr;
	struct {
		char known[offsetof(struct fi_mr_attr, device) + sizeof(uint64_t)];
		void *hmem_data;
		size_t page_size;
		struct fid_mr *base_mr;
		size_t sub_mr_cnt;
	};
};

/* Like psm2, it hands every opener the same fabric and the same domain. */
extern struct fake {
	struct fid_fabric fabric;
	struct fid_domain domain;
	int opens, regs, live;
	int limit;	      /* on `live`; 0: none */
	int when_full;	      /* 0: -FI_ENOMEM */
	int error;	      /* for every registration */
	size_t bar, bar_used; /* the bytes of device memory that fit; 0: any number */
	uint64_t refused;     /* rights */
	bool grants_binding;  /* else fi_mr_bind() fails */
	bool closes_anyway;   /* a domain with regions */
	struct fid_mr *own;   /* closed along with the domain */

	/* The last registration: as it was asked for, and its result. */
	union attr2 asked;
	struct iovec iov;
	struct fi_mr_dmabuf dmabuf;
	uint64_t flags;
	struct fid_mr *mr;
} fake;

extern const char *fake_name; /* of the provider, for the next open */

/* The bytes that a peer finds at `addr` through a region of a dmabuf, or the hook's handle of one.
 */
const void *fake_reach(struct fid_mr *mr, uint64_t addr, size_t len);

void fake_load_hook(const char *path);
/* Forgets everything, and opens the fabric and then the domain. */
struct fid_domain *fake_open(uint32_t api_version, int mr_mode, uint64_t caps);
struct fid_domain *fake_open_again(int mr_mode);
/* Closes both, and returns what was printed meanwhile. */
const char *fake_close(void);

#endif
