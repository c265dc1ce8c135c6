// SPDX-License-Identifier: BSD-2-Clause
/* With REGCACHE_STATS: what each domain passed through. The cache reports the rest itself. */
#include <stdio.h>
#include <unistd.h>

#include "hook.h"

static const char *const reason_names[HOOK_REASONS] = {
	[HOOK_CALLER_KEYS] = "caller_keys",
	[HOOK_OFFSETS] = "offsets",
	[HOOK_BINDING] = "binding",
	[HOOK_MR_MODE] = "mr_mode",
	[HOOK_ASYNC] = "async",
	[HOOK_AUTH_KEY] = "auth_key",
	[HOOK_IOVS] = "iovs",
	[HOOK_EMPTY] = "empty",
	[HOOK_DEVICE] = "device",
	[HOOK_FLAGS] = "flags",
	[HOOK_ATTRIBUTES] = "attributes",
	[HOOK_FAILED] = "failed",
};

pthread_mutex_t rgc_hook_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hook_domain) open_domains; /* under rgc_hook_lock */

static void report(struct hook_domain *domain)
{
	char reasons[HOOK_REASONS * sizeof(" passed_caller_keys=18446744073709551615")];
	unsigned long total = 0;
	size_t used = 0;

	/* A forked child's copy of the counts is its parent's to report. */
	if (domain->reporter != getpid())
		return;
	for (int reason = HOOK_CACHEABLE + 1; reason < HOOK_REASONS; reason++) {
		unsigned long count = atomic_exchange(&domain->passed[reason], 0);

		if (count)
			used += (size_t)snprintf(reasons + used, sizeof(reasons) - used,
						 " passed_%s=%lu", reason_names[reason], count);
		total += count;
	}
	if (total)
		dprintf(STDERR_FILENO, "regcache: name=%s pid=%d passed=%lu%s\n", domain->name,
			domain->reporter, total, reasons);
}

void rgc_hook_report_open(struct hook_domain *domain)
{
	if (rgc_host_wants_stats())
		domain->reporter = getpid();
	LIST_INSERT_HEAD(&open_domains, domain, link);
}

void rgc_hook_report_close(struct hook_domain *domain)
{
	LIST_REMOVE(domain, link);
	report(domain);
}

void rgc_hook_report_exit(void)
{
	/* In a forked child the lock may be held for ever, and exit() must not hang on it. */
	if (pthread_mutex_trylock(&rgc_hook_lock))
		return;
	for (struct hook_domain *d = LIST_FIRST(&open_domains); d; d = LIST_NEXT(d, link))
		report(d);
	pthread_mutex_unlock(&rgc_hook_lock);
}
