// SPDX-License-Identifier: BSD-2-Clause
#include "output.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "file.h"
#include "trace.h"
#include "variables.h"

static struct {
	char folder[PATH_MAX], id[16];
	char path[PATH_MAX], temporary[PATH_MAX];
	pid_t has_placeholder, has_complained; /* the process of which that is true */
} output;

bool rgc_output_set_up(void)
{
	const char *folder = secure_getenv(RGC_RUN_REPORT), *id = secure_getenv(RGC_RUN_ID);

	if (!folder || !*folder || !id)
		return false;
	snprintf(output.folder, sizeof(output.folder), "%s", folder);
	snprintf(output.id, sizeof(output.id), "%s", id);
	return true;
}

/*
 * A report that says nothing is a placeholder, which the next program of an exec() takes over. One
 * that says something has its start in its name, so that it outlasts an exec().
 */
static const char *name(char path[PATH_MAX], const struct rgc_identity *identity, bool used,
			const char *prefix, const char *suffix)
{
	char host[sizeof(identity->host)], rank[32] = "", start[32] = "";

	memcpy(host, identity->host, sizeof(host));
	for (char *c = host; *c; c++)
		if (!isascii(*c) || !(isalnum(*c) || *c == '-'))
			*c = '_';
	if (identity->rank >= 0)
		snprintf(rank, sizeof(rank), "rank%ld.", identity->rank);
	if (used)
		snprintf(start, sizeof(start), "-%" PRIx64, identity->start_ms);
	if (snprintf(path, PATH_MAX, "%s/%s%s%s.%d.%s%s.%s", output.folder, prefix, rank, host,
		     identity->pid, output.id, start, suffix) >= PATH_MAX)
		path[0] = '\0';
	return path;
}

/* Whoever asked for the report must hear why it is missing, but only once. */
static bool succeeded(const struct rgc_identity *identity, int err)
{
	const bool named = *output.path;

	if (err && output.has_complained != identity->pid) {
		output.has_complained = identity->pid;
		dprintf(STDERR_FILENO, "regcache: cannot write %s: %s\n",
			named ? output.path : output.folder, strerror(named ? -err : ENAMETOOLONG));
	}
	return !err;
}

void rgc_output_write(const struct rgc_identity *identity, const char *report, bool used)
{
	succeeded(identity, rgc_trace_write(name(output.path, identity, true, "", "trace")));
	name(output.path, identity, used, "", "json");
	name(output.temporary, identity, used, ".", "json");
	if (!succeeded(identity, rgc_file_replace(output.path, output.temporary, report)))
		return;
	if (used && output.has_placeholder == identity->pid)
		unlink(name(output.path, identity, false, "", "json"));
	output.has_placeholder = used ? 0 : identity->pid;
}
