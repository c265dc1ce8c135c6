/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares each result with the plain process's, and reports a failure of any check. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "soak.h"

static const char *const check_names[] = {
	[CHECK_SETUP] = "the soak's own setup",
	[CHECK_PINS] = "check 1, no stale pin",
	[CHECK_RESULTS] = "check 2, the same results",
	[CHECK_KEYS] = "check 3, held keys",
	[CHECK_RECOVERY] = "check 4, recovery",
	[CHECK_CALLBACKS] = "check 5, the backend's calls",
};

struct name name_of(const void *addr)
{
	static const char *const zones[] = { "hooked", "raw", "shared", "pool" };
	struct name name;

	for (unsigned i = 0; i < WORKERS; i++) {
		unsigned index;
		const struct zone *zone = zone_at(&soak.workers[i], addr, &index);

		if (zone) {
			snprintf(name.text, sizeof(name.text), "%s+%u", zones[zone->kind], index);
			return name;
		}
	}
	snprintf(name.text, sizeof(name.text), "%p", addr);
	return name;
}

static struct name name_of_result(long result)
{
	struct name name;

	if (result < 0)
		snprintf(name.text, sizeof(name.text), "%s", strerror((int)-result));
	else
		snprintf(name.text, sizeof(name.text), "%ld", result);
	return name;
}

void record(struct worker *w, long result, const char *format, ...)
{
	struct journal_entry *entry;
	va_list args;

	if (w->at->entries == JOURNAL_ENTRIES)
		fail_check(w, CHECK_SETUP, "the journal is full");
	entry = &journal()->entries[w->id][w->at->entries++];
	if (soak.side == PLAIN) {
		entry->result = result;
		entry->step = w->at->step;
		va_start(args, format);
		vsnprintf(entry->text, sizeof(entry->text), format, args);
		va_end(args);
	} else if (entry->step != w->at->step) {
		fail_check(w, CHECK_SETUP, "the plain process was at step %u", entry->step);
	} else if (entry->result != result) {
		fail_check(w, CHECK_RESULTS, "%s gave \"%s\", but \"%s\" with no cache",
			   entry->text, name_of_result(result).text,
			   name_of_result(entry->result).text);
	}
	w->at->tallies[RESULTS]++;
}

void print_position(enum side side, unsigned thread)
{
	const struct position *at = &soak.board->sides[side].positions[thread];

	fprintf(stderr, "  seed %llu, round %lu, thread %u, step %u, operation %s\n",
		(unsigned long long)soak.options.seed, soak.board->sides[side].round, thread,
		at->step, at->operation ? at->operation : "none");
}

static void print_trace(const struct worker *w)
{
	unsigned long end = w->at->entries;
	unsigned long start = end > soak.options.trace ? end - soak.options.trace : 0;

	if (start < end)
		fprintf(stderr, "The thread's last calls with no cache, in pages, by step:\n");
	for (unsigned long i = start; i < end; i++) {
		const struct journal_entry *entry = &journal()->entries[w->id][i];

		fprintf(stderr, "%6u  %s = %s\n", entry->step, entry->text,
			name_of_result(entry->result).text);
	}
}

void fail_check(struct worker *w, enum check check, const char *format, ...)
{
	va_list args;

	/* The first failure may cause others, and the driver ends them all. */
	if (atomic_exchange(&soak.board->failed, true))
		for (;;)
			pause();
	fprintf(stderr, "FAILED: %s, in %sthe %s process\n", check_names[check],
		soak.forked ? "a child of " : "", soak.side == PLAIN ? "plain" : "cached");
	print_position(soak.side, w->id);
	fputs("  ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputs("\n", stderr);
	print_trace(w);
	soak.board->reported = true;
	_exit(1);
}
