/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each discard in a registered VMA waits for the userfaultfd thread. So where the host keeps
 * discarding between regions, that gap is unregistered. The next miss there registers it again.
 */
#pragma once

#include "base/base.h"

/* For a hook that is about to discard the registered page at `addr`, with signals blocked. */
void rgc_gaps_note_discard(uintptr_t addr);

void rgc_gaps_install_fork_handlers(void);
