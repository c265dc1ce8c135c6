/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_FABRIC_ERROR_H
#define RGC_FABRIC_ERROR_H

#include <rdma/fi_errno.h>

/* FI_ENOMR, "no more registrations": the libfabric that runs may be newer than our headers. */
#define RGC_FI_ENOMR 270

/* libfabric's codes are errno's, and some more that strerror() does not know. */
static inline int rgc_fabric_errno(int ret)
{
	switch (-ret) {
	case FI_EBADFLAGS:
	case FI_EDOMAIN:
		return -EINVAL;
	case RGC_FI_ENOMR:
		return -ENOSPC;
	case FI_ENOKEY:
		return -ENOKEY;
	default:
		return -ret < FI_ERRNO_OFFSET ? ret : -EIO;
	}
}

#endif
