/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a process's files go, and what they are called. One thread at a time. */
#ifndef RGC_RECORD_OUTPUT_H
#define RGC_RECORD_OUTPUT_H

#include "figures.h"

/* Reads what regcache-run has set. False if it has asked for no report. */
bool rgc_output_set_up(void);
/* Writes the trace and the report. `used` is whether that has anything to say yet. */
void rgc_output_write(const struct rgc_identity *identity, const char *report, bool used);

#endif
