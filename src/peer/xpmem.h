/* SPDX-License-Identifier: BSD-2-Clause */
/* libxpmem, loaded on demand. Errors are negative errnos; ids are positive. */
#pragma once

#include "base/base.h"

#define RGC_XPMEM_LIBRARY "libxpmem.so.0"

/* -ELIBACC if it is missing. The other calls need this one to have succeeded. */
int rgc_xpmem_load(void);
/* Returns a segment that this user may read and write. -ENODEV or -EACCES: about the device. */
int64_t rgc_xpmem_expose(void *addr, size_t len);
void rgc_xpmem_remove(int64_t segment);
/* Returns a permit. -ESRCH: no such segment; -EPERM: not for us; else as above. */
int64_t rgc_xpmem_get(int64_t segment);
void rgc_xpmem_release(int64_t permit);
int rgc_xpmem_attach(int64_t permit, uintptr_t offset, size_t len, void **local);
int rgc_xpmem_detach(void *local);
/* Whether an attached word holds `value`. False where reading it would raise SIGBUS. */
bool rgc_xpmem_holds(const void *local, uint64_t value);
