/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each discard in a registered VMA waits for the userfaultfd thread. So where the host keeps
 * discarding between regions, that gap is unregistered. The next miss there registers it again.
 */
#pragma once

#include "base/base.h"

/* For a hook that is about to discard the registered page at `addr`, with signals blocked. */
void rgc_gaps_note_discard(uintptr_t addr);

/*
 * No gap opens between these two. They are for a call that joins VMAs or needs one whole, with
 * signals blocked. The first includes rgc_gaps_await().
 */
void rgc_gaps_hold_off(void);
void rgc_gaps_allow(void);
/* Waits briefly while gaps open or close. None closes under a mark, but for a discard's. */
void rgc_gaps_await(void);

bool rgc_gaps_may_exist(void);
/* While none can open. */
void rgc_gaps_close_all(void);

void rgc_gaps_install_fork_handlers(void);
