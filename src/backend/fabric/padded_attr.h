/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include <rdma/fi_domain.h>

/*
 * A provider reads as much of fi_mr_attr as the application's API version has, which may be more
 * than the headers of our build had.
 */
union padded_attr {
	unsigned char bytes[256];
	struct fi_mr_attr attr;
};
