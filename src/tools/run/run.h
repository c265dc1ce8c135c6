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
bool rgc_run_use_verbs(void);
bool rgc_run_preload(const char *folder, const char *file);
/* For those that --stats and --report need, which must be there. */
void rgc_run_preload_tool(const char *folder, const char *file);

/* `trace_size` is NULL for no trace. */
void rgc_run_use_report(const char *folder, const char *trace_size);

/* Empty counts as unset. */
const char *rgc_run_get(const char *name);
void rgc_run_set(const char *name, const char *value);
/* The caller frees it. */
__attribute__((format(printf, 1, 2))) char *rgc_run_format(const char *pattern, ...);

#endif
