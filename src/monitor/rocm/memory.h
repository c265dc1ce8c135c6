/* SPDX-License-Identifier: BSD-2-Clause */
/* What the HSA runtime says of an address. */
#pragma once

#include "base/base.h"

int rgc_rocm_memory_of(const void *addr, uint32_t *memory);

/*
 * The allocation that holds `addr`, if a GPU's pool gave it to this process. -EFAULT: the runtime
 * does not know the address; -ENOTSUP: it is host, locked, imported or mapped memory.
 */
int rgc_rocm_allocation_at(uintptr_t addr, struct rgc_range *allocation);

int rgc_rocm_export_dmabuf(uintptr_t addr, size_t len, int *fd, uint64_t *offset);
