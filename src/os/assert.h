/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks of the library's invariants. They do nothing unless it is built with -Dassertions=true. */
#pragma once

#include "os/raw.h"

#define RGC_QUOTE_(text) #text
#define RGC_QUOTE(text) RGC_QUOTE_(text)

/* Safe inside a hook: a raw write, and then a trap. */
static inline __attribute__((cold)) _Noreturn void rgc_assert_fail(const char *message)
{
	RGC_SYSCALL(SYS_write, 2, message, __builtin_strlen(message));
	__builtin_trap();
}

/* The condition is compiled in every build, and evaluated only in that one. */
#define RGC_ASSERT(condition)                                                                      \
	(RGC_WITH_ASSERTIONS && RGC_UNLIKELY(!(condition))                                         \
		 ? rgc_assert_fail("regcache: " __FILE__                                           \
				   ":" RGC_QUOTE(__LINE__) ": assertion failed: " #condition "\n") \
		 : (void)0)
