/* SPDX-License-Identifier: BSD-2-Clause */
/* The last few private anonymous mappings that a hook has seen made. Safe inside a hook. */
#pragma once

#include "base/base.h"

/* For each new mapping, before its call returns; and with false, for what is to be unmapped. */
void rgc_fresh_note(struct rgc_range range, bool anonymous);
bool rgc_fresh_has(uintptr_t addr);

enum rgc_use {
	RGC_USE_UNKNOWN, /* the range is not within one of them */
	RGC_USE_FIRST,
	RGC_USE_LATER,
};

/* Notes a use of the mapping that covers the range. */
enum rgc_use rgc_fresh_use(struct rgc_range range);
