// SPDX-License-Identifier: BSD-2-Clause
#include "caches.h"

#include <stdio.h>
#include <string.h>

#include "trace_format.h"

static struct rgc_recorded slots[RGC_TRACE_CACHES];

/* The last takes in all the names for which there is no room. */
static struct rgc_account *account_for(struct rgc_figures *figures, const char *name)
{
	struct rgc_account *account = figures->accounts;

	for (; account < figures->accounts + figures->account_count; account++)
		if (!strncmp(account->name, name, sizeof(account->name) - 1))
			return account;
	if (figures->account_count < RGC_RECORD_NAMES)
		figures->account_count++;
	else
		name = "others";
	account = &figures->accounts[figures->account_count - 1];
	snprintf(account->name, sizeof(account->name), "%s", name);
	return account;
}

struct rgc_recorded *rgc_caches_reserve(struct rgc_figures *figures, const char *name)
{
	for (struct rgc_recorded *slot = slots; slot < slots + RGC_TRACE_CACHES; slot++) {
		if (slot->taken)
			continue;
		*slot = (struct rgc_recorded){ .taken = true, .figures = figures };
		slot->account = account_for(figures, name ? name : "unnamed");
		return slot;
	}
	figures->caches_left_out++;
	return NULL;
}

void rgc_caches_release(struct rgc_recorded *recorded)
{
	recorded->taken = false;
}

struct rgc_recorded *rgc_caches_find(const struct regcache *cache)
{
	for (struct rgc_recorded *slot = slots; slot < slots + RGC_TRACE_CACHES; slot++)
		if (cache && slot->cache == cache)
			return slot;
	return NULL;
}

unsigned rgc_caches_id(const struct rgc_recorded *recorded)
{
	return (unsigned)(recorded - slots);
}

void rgc_caches_count(struct rgc_recorded *recorded)
{
	struct regcache_stats stats = { .size = sizeof(stats) };
	struct rgc_account *account = recorded->account;

	if (!account || !recorded->cache || regcache_read_stats(recorded->cache, &stats))
		return;
#define ADD_WHAT_IS_NEW(name) account->stats.name += stats.name - recorded->counted.name;
	RGC_RECORD_COUNTERS(ADD_WHAT_IS_NEW)
#undef ADD_WHAT_IS_NEW
	account->stats.fallbacks |= stats.fallbacks;
	recorded->counted = stats;

	account->limits.size = sizeof(account->limits);
	regcache_read_limits(recorded->cache, &account->limits);
	account->monitor.size = sizeof(account->monitor);
	regcache_monitor_query(regcache_monitor_of(recorded->cache), &account->monitor);
}

void rgc_caches_count_all(void)
{
	for (struct rgc_recorded *slot = slots; slot < slots + RGC_TRACE_CACHES; slot++)
		rgc_caches_count(slot);
}

bool rgc_caches_any_open(void)
{
	for (struct rgc_recorded *slot = slots; slot < slots + RGC_TRACE_CACHES; slot++)
		if (slot->taken && slot->account)
			return true;
	return false;
}

void rgc_caches_disown(void)
{
	for (struct rgc_recorded *slot = slots; slot < slots + RGC_TRACE_CACHES; slot++)
		if (slot->taken)
			slot->account = NULL;
}
