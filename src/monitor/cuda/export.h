/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * regcache_export_dmabuf() for CUDA. The dmabuf covers the host pages under the range. It works on
 * a thread with no current context, and never loads the driver.
 */
int rgc_cuda_export_dmabuf(uintptr_t addr, size_t len, int *fd, uint64_t *offset);
