// SPDX-License-Identifier: BSD-2-Clause
/* --report and --trace. What can go wrong is found here, before the job has run. */
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/parse.h"
#include "run.h"
#include "variables.h"

#define LEAST_TRACE ((size_t)4 << 10)
#define MOST_TRACE ((size_t)4 << 30)

/* With its parents, while other ranks do the same. */
static void make_folder(const char *folder)
{
	char *path;

	if (!access(folder, F_OK))
		return;
	path = rgc_run_format("%s/", folder);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST)
			err(RUN_FAILED, "cannot create '%s' for the report", path);
	}
	free(path);
}

static void set_folder(const char *folder)
{
	char *inside, *absolute;

	if (!*folder)
		errx(RUN_FAILED, "--report needs the name of a folder");
	make_folder(folder);
	inside = rgc_run_format("%s/.", folder);
	absolute = access(inside, W_OK | X_OK) ? NULL : realpath(folder, NULL);
	if (!absolute)
		err(RUN_FAILED, "cannot write the report in '%s'", folder);
	rgc_run_set(RGC_RUN_REPORT, absolute);
	free(absolute);
	free(inside);
}

static void set_number(const char *name, size_t number)
{
	char *text = rgc_run_format("%zu", number);

	rgc_run_set(name, text);
	free(text);
}

void rgc_run_use_report(const char *folder, const char *trace_size)
{
	size_t bytes = 0;
	uint32_t id;

	if (trace_size &&
	    (rgc_parse_size(trace_size, &bytes) || bytes < LEAST_TRACE || bytes > MOST_TRACE))
		errx(RUN_FAILED, "--trace-size takes a size from 4K to 4G, such as 64M, not '%s'",
		     trace_size);
	if (getrandom(&id, sizeof(id), 0) < 0)
		err(RUN_FAILED, "cannot choose a name for the report");
	set_folder(folder);
	set_number(RGC_RUN_ID, id);
	rgc_run_preload_tool("record", "libregcache-record.so");
	if (!trace_size)
		return;
	set_number(RGC_RUN_TRACE, bytes);
	rgc_run_preload_tool("record", "libregcache-trace.so");
}
