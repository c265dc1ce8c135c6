/* SPDX-License-Identifier: BSD-2-Clause */
/* Shows that a call really reaches rgc_intercept(), on this thread and with memory of our own. */
#pragma once

#include "monitor/patch/libc.h"

/*
 * `code` is called as that function. brk() may be tested only if it is known to lead to us, since
 * on returning it would overwrite libc's record of the break with a value that may be out of date.
 */
bool rgc_selftest_call(enum rgc_function function, rgc_code_t code);
