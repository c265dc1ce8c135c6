/* SPDX-License-Identifier: BSD-2-Clause */
/* SYNC_MEMOPS. Without it, cuMemcpy() may return before its bytes are where a NIC will read them.
 */
#pragma once

#include "monitor/cuda/driver.h"

/* regcache_cuda_sync_memops(), on a range that is not empty. */
int rgc_cuda_sync_range(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr, size_t len);

/* After its -EAGAIN: sets the flag of this thread's context. -EAGAIN: it has none either. */
int rgc_cuda_sync_own_context(const struct rgc_cuda_driver *driver);
