// SPDX-License-Identifier: BSD-2-Clause
/* With REGCACHE_STATS: what each domain passed through. The cache reports the rest itself. */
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

_Static_assert(HOOK_REASONS <= RGC_PASSED_REASONS, "each reason has a count");

pthread_mutex_t rgc_hook_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hook_domain) open_domains; /* under rgc_hook_lock */

void rgc_hook_report_open(struct hook_domain *domain)
{
	rgc_passed_init(&domain->passed, reason_names);
	LIST_INSERT_HEAD(&open_domains, domain, link);
}

void rgc_hook_report_close(struct hook_domain *domain)
{
	LIST_REMOVE(domain, link);
	rgc_passed_print(&domain->passed, domain->name);
}

void rgc_hook_report_exit(void)
{
	/* In a forked child the lock may be held for ever, and exit() must not hang on it. */
	if (pthread_mutex_trylock(&rgc_hook_lock))
		return;
	for (struct hook_domain *d = LIST_FIRST(&open_domains); d; d = LIST_NEXT(d, link))
		rgc_passed_print(&d->passed, d->name);
	pthread_mutex_unlock(&rgc_hook_lock);
}
