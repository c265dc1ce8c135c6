/* SPDX-License-Identifier: BSD-2-Clause */
/* io_uring's registered buffers as a backend. Link with libregcache-uring. */
#ifndef REGCACHE_URING_H
#define REGCACHE_URING_H

#include <regcache.h>

#ifdef __cplusplus
extern "C" {
#endif

struct io_uring;

/*
 * Gives `ring` a table of `slots` empty buffers, and fills in `backend`, whose `size` the caller
 * has set. A region's lkey is its buffer index. The ring must outlive the backend. -EBUSY: the
 * ring has a table already.
 */
REGCACHE_API int regcache_uring_backend(struct io_uring *ring, unsigned slots,
					struct regcache_backend *backend);

#ifdef __cplusplus
}
#endif

#endif
