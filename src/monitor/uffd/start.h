/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens the userfaultfd, starts its thread and tests both; and undoes that. */
#pragma once

#include "monitor/uffd/uffd.h"

/* Serialised by the caller. `why` gets the reason for a failure. */
int rgc_uffd_start(char *why, size_t size);
void rgc_uffd_stop(void);
