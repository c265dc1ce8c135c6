/* SPDX-License-Identifier: BSD-2-Clause */
/* The system-call instruction. It has an object to itself so that tests can wrap it. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>

#include "base/base.h"
#include "os/uapi.h"

/* Returns the result, or a negative errno. Every raw call of the library goes through here. */
long rgc_syscall(long nr, long a, long b, long c, long d, long e, long f);

#define RGC_SYSCALL_(nr, a, b, c, d, e, f, ...)                                                    \
	rgc_syscall(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define RGC_SYSCALL(...) RGC_SYSCALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool rgc_failed(long result)
{
	return result < 0 && result > -4096;
}
