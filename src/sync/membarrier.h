/* SPDX-License-Identifier: BSD-2-Clause */
/* Barriers that the kernel runs on all of the process's threads. */
#pragma once

#include "base/base.h"

/* Returns the result, or a negative errno. */
long rgc_membarrier(int command);
/* Makes every thread fetch its instructions afresh. */
void rgc_sync_cores(void);
