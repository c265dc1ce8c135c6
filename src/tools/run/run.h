/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_TOOLS_RUN_H
#define RGC_TOOLS_RUN_H

#include <stdbool.h>

/* As env(1) has them. */
enum {
	RUN_FAILED = 125,
	RUN_CANNOT_EXECUTE = 126,
	RUN_NOT_FOUND = 127,
};

/* Each edits the environment, or ends the process with a message. False: it is not installed. */
bool rgc_run_use_fabric(void);
bool rgc_run_use_openmpi(void);
bool rgc_run_use_notice(void);

void rgc_run_set(const char *name, const char *value);

#endif
