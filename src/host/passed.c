// SPDX-License-Identifier: BSD-2-Clause
#include "passed.h"

#include <stdio.h>
#include <unistd.h>

#include "common.h"

void rgc_passed_init(struct rgc_passed *passed, const char *const *names)
{
	passed->names = names;
	if (rgc_host_wants_stats())
		passed->reporter = getpid();
}

void rgc_passed_count(struct rgc_passed *passed, unsigned reason)
{
	/* A cache above has counted this one as its miss. */
	if (rgc_record_passed && !regcache_in_callback())
		rgc_record_passed(passed->names[reason]);
	if (!passed->reporter)
		return;
	passed->counts[reason]++;
	rgc_host_note(RGC_USAGE_PASSED);
}

void rgc_passed_print(struct rgc_passed *passed, const char *name)
{
	char reasons[RGC_PASSED_REASONS * sizeof(" passed_caller_keys=18446744073709551615")];
	unsigned long total = 0;
	size_t used = 0;

	/* A forked child's copy of the counts is its parent's to report. */
	if (passed->reporter != getpid())
		return;
	for (size_t reason = 0; reason < RGC_PASSED_REASONS; reason++) {
		unsigned long count = atomic_exchange(&passed->counts[reason], 0);

		if (count)
			used += (size_t)snprintf(reasons + used, sizeof(reasons) - used,
						 " passed_%s=%lu", passed->names[reason], count);
		total += count;
	}
	if (total)
		dprintf(STDERR_FILENO, "regcache: name=%s pid=%d passed=%lu%s\n", name,
			passed->reporter, total, reasons);
}
