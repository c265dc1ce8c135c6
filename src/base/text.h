/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include "base/base.h"

#define RGC_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Appends to a string, as far as it fits. */
RGC_PRINTF(3, 4) void rgc_append(char *text, size_t size, const char *format, ...);

/* Like strerror(-err), without its locks and allocations. */
const char *rgc_error_text(int err);
