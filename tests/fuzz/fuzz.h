/* SPDX-License-Identifier: BSD-2-Clause */
/* What the libFuzzer targets share. */
#ifndef FUZZ_H
#define FUZZ_H

#include <sanitizer/common_interface_defs.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Through the sanitizer, which keeps its output when a target's own is closed. */
static inline _Noreturn void fail(const char *what)
{
	__sanitizer_report_error_summary(what);
	abort();
}

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

#endif
