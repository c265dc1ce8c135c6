/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which steps a round takes. Each round leaves out a different part of the operations, since one
 * can hide the effect of another: after any raw unmap, for one, `auto` asks the kernel for a while.
 */
#include <string.h>
#include <unistd.h>

#include "operations.h"

#define FEWEST_STEPS 100
#define CHILD_STEPS 24

enum {
	NO_CHILD = 1 << 0,     /* it needs what a child lacks or shares, or is a fork */
	NO_SANITIZER = 1 << 1, /* which has its own allocator, defers signals and cannot fork */
	NEEDS_PATCHES = 1 << 2,
	HEAP = NO_SANITIZER,
	SIGNAL = NO_SANITIZER | NO_CHILD,
};

struct operation {
	const char *name;
	void (*run)(struct worker *w);
	unsigned weight;  /* 0: all threads take it together, halfway through */
	unsigned percent; /* of the rounds have it */
	unsigned flags;
};

static void op_close(struct worker *w)
{
	/* There the library shares the host's table, and is blind for a second. */
	if (access("/dev/xpmem", F_OK) == 0)
		return;
	for (unsigned i = 0; i < HOLDS; i++)
		w->holds[i].before_close = true;
	/* Until they are replaced, the hooks cannot keep mremap() as it is with no cache. */
	if (!w->id && soak.side == CACHED) {
		close_library_descriptors();
		replace_library_descriptors();
	}
	record(w, 0, "close the library's descriptors");
	pthread_barrier_wait(&soak.barrier);
}

static const struct operation operations[] = {
	{ "use", op_use, 200, 100, 0 },
	{ "put", op_put, 20, 80, 0 },
	{ "keys", op_keys, 60, 100, 0 },
	{ "intrude", op_intrude, 40, 50, NO_CHILD },
	{ "find", op_find, 30, 40, 0 },
	{ "files", op_files, 40, 50, NO_CHILD },
	{ "pieces", op_pieces, 60, 40, 0 },
	{ "limits", op_limits, 10, 25, 0 },
	{ "paging", op_paging, 20, 20, NO_CHILD },
	{ "map", op_map, 100, 100, 0 },
	{ "replace", op_replace, 40, 70, 0 },
	{ "unmap", op_unmap, 50, 80, 0 },
	{ "protect", op_protect, 40, 60, 0 },
	{ "remap", op_remap, 80, 70, 0 },
	{ "commit", op_commit, 15, 50, 0 },
	{ "rejoin", op_rejoin, 15, 50, 0 },
	{ "anywhere", op_anywhere, 40, 50, 0 },
	{ "refused", op_refused, 20, 50, 0 },
	{ "discard", op_discard, 80, 80, 0 },
	{ "advise", op_advise, 20, 40, 0 },
	{ "locked", op_locked, 10, 40, 0 },
	{ "guard", op_guard, 10, 30, NEEDS_PATCHES },
	{ "collapse", op_collapse, 3, 30, NEEDS_PATCHES | NO_CHILD },
	{ "malloc", op_malloc, 50, 70, HEAP },
	{ "realloc", op_realloc, 20, 70, HEAP },
	{ "free", op_free, 40, 70, HEAP },
	{ "reuse", op_reuse, 30, 70, HEAP },
	{ "grow", op_grow, 3, 40, HEAP | NO_CHILD },
	{ "trim", op_trim, 4, 60, HEAP },
	{ "signal", op_signal, 60, 50, SIGNAL },
	{ "interrupted", op_interrupted, 30, 40, SIGNAL },
	{ "jump", op_jump, 5, 25, SIGNAL },
	{ "fork", op_fork, 2, 30, NO_SANITIZER | NO_CHILD },
	{ "flood", op_flood, 0, 12, 0 },
	{ "close", op_close, 0, 12, 0 },
};

/* What else can be left out. */
static const char *const variants[] = {
	"asm",	      /* calls by inline assembly */
	"moves",      /* mremap() with MREMAP_FIXED */
	"dontunmap",  /* mremap() with MREMAP_DONTUNMAP */
	"holes",      /* mremap() of a range that has holes */
	"neighbours", /* mremap() of several pages, but for a new mapping that has no neighbour */
};

/* The same for every thread. */
static struct {
	unsigned steps;
	bool has[COUNT(operations)];
} plan;

static const char *next_name(const char *list)
{
	list += strcspn(list, ",");
	return list + (*list == ',');
}

static bool is_first(const char *list, const char *name)
{
	return strcspn(list, ",") == strlen(name) && strncmp(list, name, strlen(name)) == 0;
}

bool are_operations(const char *list)
{
	for (; *list; list = next_name(list)) {
		bool known = false;

		for (size_t i = 0; i < COUNT(variants); i++)
			known |= is_first(list, variants[i]);
		for (size_t i = 0; i < COUNT(operations); i++)
			known |= is_first(list, operations[i].name);
		if (!known)
			return false;
	}
	return true;
}

bool is_left_out(const char *name)
{
	for (const char *list = soak.options.without; *list; list = next_name(list))
		if (is_first(list, name))
			return true;
	return false;
}

static bool is_possible(const struct operation *operation)
{
	return !(operation->flags & NO_SANITIZER && sanitized) &&
	       !(operation->flags & NEEDS_PATCHES && !monitor_has(PATCHES)) &&
	       !is_left_out(operation->name);
}

/* splitmix64's finaliser, so that neighbouring seeds, rounds and threads have unrelated streams. */
static uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x ^ x >> 31;
}

static uint64_t stream(unsigned number)
{
	return mix(mix(mix(soak.options.seed) + soak.round) + number + 1) | 1;
}

static bool is_planned(void (*run)(struct worker *w))
{
	for (size_t i = 0; i < COUNT(operations); i++)
		if (operations[i].run == run)
			return plan.has[i];
	return false;
}

void plan_round(void)
{
	uint64_t random = stream(2 * WORKERS);

	plan.steps = FEWEST_STEPS + below(&random, MOST_STEPS - FEWEST_STEPS);
	soak.raw = below(&random, 5) < 2 &&
		   monitor_has(REGCACHE_MECHANISM_UFFD | REGCACHE_MECHANISM_KDREG2) &&
		   !is_left_out("asm");
	for (size_t i = 0; i < COUNT(operations); i++)
		plan.has[i] =
			below(&random, 100) < operations[i].percent && is_possible(&operations[i]);
	for (unsigned i = 0; i < WORKERS; i++) {
		struct worker *w = &soak.workers[i];

		w->random = stream(i);
		w->timing = stream(WORKERS + i);
		w->at->step = w->at->entries = 0;
	}
	if (soak.side == CACHED && is_planned(op_pieces))
		open_second_cache(&random);
	if (soak.side == CACHED && is_planned(op_paging))
		open_paged_cache();
}

static void take_step(struct worker *w, const struct operation *operation)
{
	w->at->operation = operation->name;
	w->at->step++;
	w->at->tallies[STEPS]++;
	operation->run(w);
}

static unsigned weight_of(size_t i)
{
	return plan.has[i] && !(soak.forked && operations[i].flags & NO_CHILD)
		       ? operations[i].weight
		       : 0;
}

static void take_steps(struct worker *w, unsigned steps)
{
	unsigned total = 0;

	for (size_t i = 0; i < COUNT(operations); i++)
		total += weight_of(i);
	while (total && steps--) {
		unsigned ticket = draw(w, total);
		size_t i = 0;

		for (; ticket >= weight_of(i); i++)
			ticket -= weight_of(i);
		take_step(w, &operations[i]);
		/* Not after every step: a check waits for the monitor, which the next get must. */
		if (one_in(w, 4))
			check_keys(w);
	}
}

void run_storm(struct worker *w)
{
	take_steps(w, plan.steps / 2);
	for (size_t i = 0; i < COUNT(operations); i++) {
		if (!plan.has[i] || operations[i].weight)
			continue;
		stop_timer(w);
		pthread_barrier_wait(&soak.barrier);
		take_step(w, &operations[i]);
	}
	take_steps(w, plan.steps / 2);
	stop_timer(w);
}

void run_child_steps(struct worker *w)
{
	take_steps(w, CHILD_STEPS);
}
