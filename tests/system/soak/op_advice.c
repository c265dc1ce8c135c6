/* SPDX-License-Identifier: BSD-2-Clause */
/* Discards, and the advice that must change nothing. */
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "operations.h"

#define FLOOD_BURSTS 4
#define FLOOD_BURST 300
#define STALLS 6
/* More than a cache's event queue holds. */
#define DISCARDS_PER_STALL 1200

/* The pages that are mapped go even if a hole makes the call fail. */
static void note_discard(struct worker *w, struct range range, long ret)
{
	if (!ret || ret == -ENOMEM)
		note_range(w, range, ret ? CHANGED : ENDED);
}

static void discard(struct worker *w, struct range range)
{
	static const int choices[] = { MADV_DONTNEED, MADV_DONTNEED, RGC_MADV_DONTNEED_LOCKED,
				       MADV_FREE };
	int advice = choices[draw(w, COUNT(choices))];
	long ret = call_madvise(w, any_route(w), range, advice);

	if (advice == MADV_FREE)
		note_range(w, range, MAYBE_CHANGED);
	else
		note_discard(w, range, ret);
}

void op_discard(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, ZONE_POOL));

	discard(w, range);
	if (one_in(w, 2))
		use_range(w, range);
}

void op_advise(struct worker *w)
{
	static const int choices[] = {
		MADV_NORMAL,
		MADV_NORMAL,
		MADV_RANDOM,
		MADV_DODUMP,
		MADV_DODUMP,
		MADV_DONTDUMP,
		MADV_WILLNEED,
		RGC_MADV_COLD,
		RGC_MADV_POPULATE_READ,
		RGC_MADV_PAGEOUT,
		RGC_MADV_POPULATE_WRITE,
	};
	struct range range = pick_range(w, pick_zone(w, ZONE_SHARED));
	enum rgc_route route = route_for(w, range.zone);

	call_madvise(w, route, range, choices[draw(w, COUNT(choices))]);
}

/* Not by libc's wrapper, which does nothing under a sanitizer. */
static long lock_call(struct worker *w, long nr, struct range range)
{
	long ret = rgc_call(RGC_VIA_SYSCALL, nr, (long)start_of(range), (long)len_of(range));

	record(w, ret, "syscall %s(%s, %u)", nr == SYS_mlock ? "mlock" : "munlock",
	       name_of(start_of(range)).text, range.count);
	return ret;
}

/* The kernel discards what comes before the locked pages, and fails there. */
void op_locked(struct worker *w)
{
	struct range whole = pick_writable(w, pick_zone(w, ZONE_POOL)), locked, before = whole;

	if (!whole.count)
		return;
	locked = pick_part(w, whole);
	before.count = locked.first - whole.first;
	use_range(w, whole);
	if (lock_call(w, SYS_mlock, locked))
		return;
	call_madvise(w, any_route(w), whole, MADV_DONTNEED);
	if (before.count)
		note_range(w, before, CHANGED);
	lock_call(w, SYS_munlock, locked);
	check_keys(w);
}

void op_guard(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, ZONE_SHARED));

	note_discard(w, range, call_madvise(w, hooked_route(w), range, RGC_MADV_GUARD_INSTALL));
	call_madvise(w, hooked_route(w), range, RGC_MADV_GUARD_REMOVE);
	use_range(w, range);
}

/* A half-filled huge page that has no pin, in a mapping that has one elsewhere. */
void op_collapse(struct worker *w)
{
	char *start = huge_pages(), *huge = start + RGC_HUGE_PAGE;
	enum rgc_route route = hooked_route(w);
	struct hold *hold;
	long ret;

	/* The switch below is the whole process's. */
	if (w->id)
		return;
	assert_int_equal(rgc_map_at(route, start, 2 * RGC_HUGE_PAGE, RGC_MAP_FIXED_NOREPLACE), 0);
	hold = hold_buffer(w, start, soak.page);
	memset(huge, 1, 2 * soak.page);
	prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
	ret = rgc_advise(route, huge, RGC_HUGE_PAGE, RGC_MADV_COLLAPSE);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	/* These say that the kernel tried, and lacked a huge page or found a page in use. */
	if (ret == -EAGAIN || ret == -ENOMEM)
		ret = 0;
	record(w, ret, "%s MADV_COLLAPSE beside that", route_name(route));
	check_hold(w, hold);

	/* The mapping must still be watched. */
	route = any_route(w);
	send_buffer(w, start, soak.page);
	before_call(w, route, start, soak.page);
	record(w, rgc_unmap_via(route, start, 2 * RGC_HUGE_PAGE), "%s munmap(that)",
	       route_name(route));
	note_change(w, start, soak.page, ENDED);
}

/* Relaxed where it is written, and paired with nothing. */
static atomic_ulong flooded;
static atomic_bool stalling;

static void flood_burst(struct worker *w, enum rgc_route route)
{
	for (unsigned i = 0; i < FLOOD_BURST; i++) {
		/* The first spare page is an anchor. */
		char *page = spare_page(w, 1 + i % (ZONE_PAGES - 1));
		int err = rgc_advise(route, page, soak.page, MADV_DONTNEED);

		if (err)
			fail_check(w, CHECK_RESULTS, "a discard gave \"%s\"", strerror(-err));
		atomic_fetch_add_explicit(&flooded, 1, memory_order_relaxed);
	}
}

/*
 * All threads take this step together. One is stopped inside the cache again and again, while the
 * others discard pages between those that they hold, and now and then one of those.
 */
void op_flood(struct worker *w)
{
	enum rgc_route route = any_route(w);
	struct range held[FLOOD_BURSTS];

	for (unsigned i = 0; i < FLOOD_BURSTS; i++) {
		held[i] = pick_range(w, &w->zones[ZONE_POOL]);
		hold_buffer(w, start_of(held[i]), soak.page);
	}
	if (!w->id)
		stalling = soak.side == CACHED && !sanitized;
	pthread_barrier_wait(&soak.barrier);
	if (!w->id) {
		for (unsigned i = 0; stalling && i < STALLS; i++)
			stall_in_cache(w, &flooded, DISCARDS_PER_STALL);
		stalling = false;
	}
	for (unsigned i = 0; w->id && i < FLOOD_BURSTS; i++) {
		flood_burst(w, route);
		discard(w, held[i]);
	}
	while (stalling)
		flood_burst(w, route);
	/* No sooner: a monitor that asks the kernel may say -EAGAIN for as long as a flood lasts.
	 */
	check_keys(w);
}
