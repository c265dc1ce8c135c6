/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Calls a backend's library, the core, and the device's own library, all by the flags of one
 * module: -DURING, -DVERBS or -DFABRIC. It needs no device.
 */
#include <errno.h>

#include <regcache/inspect.h>

#include "expect.h"

#if defined(URING)
#include <liburing.h>
#include <regcache/uring.h>
#define MAKE(backend) regcache_uring_backend(NULL, 1, backend)
#define THEIRS() (io_uring_free_probe(NULL), 1)
#elif defined(VERBS)
#include <infiniband/verbs.h>
#include <regcache/verbs.h>
#define MAKE(backend) regcache_verbs_backend(NULL, 0, backend)
#define THEIRS() ibv_wc_status_str(IBV_WC_SUCCESS)
#else
#include <rdma/fabric.h>
#include <regcache/fabric.h>
#define MAKE(backend) regcache_fabric_backend(NULL, NULL, NULL, backend)
#define THEIRS() fi_version()
#endif

int main(void)
{
	struct regcache_backend backend = { .size = sizeof(backend) };

	EXPECT(MAKE(&backend) == -EINVAL);
	EXPECT(THEIRS());
	EXPECT(regcache_version());
	return 0;
}
