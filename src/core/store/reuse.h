/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether buffers are being mapped for one use. Watching such a mapping costs several system calls
 * and saves nothing, so the watch can then wait for a second get. None of this needs the lock.
 */
#pragma once

#include "base/base.h"

/* So many page changes in a row must have ended regions, none of which had been hit. */
#define RGC_SINGLE_USES 16

/* To register anything longer twice would cost far more than the watches that were saved. */
#define RGC_DEFER_UP_TO ((size_t)4 << 20)

struct rgc_reuse {
	uint32_t single_uses;
	bool vouches; /* the host asks about held regions, and only a watch can answer */
};

static inline void rgc_reuse_note(struct rgc_reuse *reuse, bool reused)
{
	uint32_t count = RGC_READ_ONCE(&reuse->single_uses);

	RGC_WRITE_ONCE(&reuse->single_uses, reused ? 0 : count + (count < RGC_SINGLE_USES));
}

static inline void rgc_reuse_never_defer(struct rgc_reuse *reuse)
{
	if (RGC_UNLIKELY(!RGC_READ_ONCE(&reuse->vouches)))
		RGC_WRITE_ONCE(&reuse->vouches, true);
}

static inline bool rgc_reuse_may_defer(const struct rgc_reuse *reuse, size_t len)
{
	return RGC_READ_ONCE(&reuse->single_uses) == RGC_SINGLE_USES && len <= RGC_DEFER_UP_TO &&
	       !RGC_READ_ONCE(&reuse->vouches);
}
