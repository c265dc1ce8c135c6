/* SPDX-License-Identifier: BSD-2-Clause */
/* For the stand-in providers: libfabric 1.20's names, from fi_mr(3), where the headers are older.
 */
#ifndef FI_DMABUF_H
#define FI_DMABUF_H

#include <rdma/fi_domain.h>

#ifndef FI_MR_DMABUF
#define FI_MR_DMABUF (1ULL << 40)

struct fi_mr_dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};
#endif

#endif
