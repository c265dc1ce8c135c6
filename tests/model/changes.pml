/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One page, from the kernel to a hit: src/core/miss.c, and patch/change.c, track/report.c,
 * watch/watch.c, system/system.c and uffd/uffd_handler.c in src/monitor. Threads discard, unmap and
 * map the page, through libc or behind its back, while others get it. Posting to an event queue is
 * one step, which event_queue.pml justifies. grace.pml has the end of an uncacheable range.
 *
 * Define the monitor: AUTO, STRICT, UFFD or HOOKS.
 */
#include "common.pml"

#if defined(AUTO) || defined(STRICT) || defined(HOOKS)
#define HAS_HOOKS true
#else
#define HAS_HOOKS false
#endif
#ifdef HOOKS
#define HAS_UFFD false
#else
#define HAS_UFFD true
#endif
#if (defined(STRICT) || defined(UFFD)) && !defined(NO_PROBE)
#define PROBES true
#else
#define PROBES false
#endif

/* What `auto` is documented not to see: an unmap and a map that both bypass libc. */
#if defined(AUTO) && !defined(RAW_MAP_AFTER_RAW_UNMAP)
#define may_map_raw (HAS_UFFD && !unmapped_raw)
#else
#define may_map_raw HAS_UFFD
#endif

/* Nor two discards at once, only one of them hooked, of a page that is just being watched. */
#ifdef DISCARDS_AROUND_FIRST_WATCH
#define may_overlap true
#else
#define may_overlap (began_watched || !HAS_HOOKS || !HAS_UFFD)
#endif

#ifdef ONLY_DISCARDS
#define MAY_UNMAP false
#else
#define MAY_UNMAP true
#endif
#ifndef CHANGES
#define CHANGES 2
#endif
#ifndef GETTERS
#define GETTERS 1
#endif
#define HANDLER 2

mtype = { DISCARD, UNMAP, MAYBE, UNCACHEABLE };

/* The kernel */
bool mapped = true, watched;
byte pages = 1; /* rises whenever the address gets other pages */
byte changing;	/* threads that wait for their event to be read, or have yet to wake */
bool unread[2];
chan events = [2] of { bit, mtype };

/* The program */
byte oldest_allowed = 1; /* the pages as of the last change that has returned */
byte changes_left = CHANGES, discards;
bool usable = true, unmapped_raw, began_watched;

/* The monitor */
mtype mark[3]; /* by thread */
byte generation[2]; /* of a thread's mark, while it is of a discard */
byte round; /* odd while RGC_GATE_REPORTING is up */
bool in_set, known, uncacheable, set_lock;
bool will_erase, will_forget, will_exclude; /* what the set's queued events add up to */

/* The cache */
byte kept; /* the oldest pages that a kept region has; 0: there is none */
bool pending[2], invalidated[2], waiting[2];

/* The two threads are alike, so the first change may as well be the first's. */
#define may_change (changes_left && usable && (me == 0 || changes_left < CHANGES))
#define is_marked (mark[0] || mark[1] || mark[HANDLER])
#define set_is_current (!will_erase && !will_forget && !will_exclude)
#define undoes(change) (change && change != DISCARD)

inline tell_cache()
{
	atomic {
		kept = 0;
#ifndef NO_PENDING_INVALIDATION
		invalidated[0] = pending[0];
		invalidated[1] = pending[1]
#endif
	}
}

inline drain_set()
{
	in_set = in_set && !will_erase || will_exclude;
	known = known && !will_erase && !will_forget;
	uncacheable = uncacheable && !will_erase || will_exclude;
	will_erase = false; will_forget = false; will_exclude = false
}

inline post_to_set(change)
{
	d_step {
		will_erase = will_erase || change == UNMAP;
		will_forget = !will_erase && (will_forget || change == MAYBE);
		will_exclude = will_exclude && change != UNMAP || change == UNCACHEABLE;
		if
		:: !set_lock -> drain_set()
		:: else
		fi
	}
}

inline unlock_set()
{
	d_step { drain_set(); set_lock = false }
}

/* rgc_mark_set() and rgc_report_marked() */
inline report_begin(change)
{
	mark[me] = change;
	if
	:: in_set && change == DISCARD -> tell_cache()
	:: in_set && change == UNMAP || change == UNCACHEABLE -> tell_cache(); post_to_set(change)
	:: in_set && change == MAYBE -> tell_cache(); post_to_set(MAYBE)
	:: else
	fi
}

/* rgc_change_announce(). A signal handler may then keep the call waiting until its mark is lifted. */
inline announce(expected)
{
	mark[me] = expected;
	if
	:: in_set ->
		tell_cache();
		if
		:: expected == UNMAP -> post_to_set(MAYBE)
		:: else
		fi
	:: !in_set
#ifdef LIFTED_MARKS
	:: !in_set -> mark[me] = 0
#endif
	fi
}

/* rgc_change_report(). An unmap that is told this late leaves what is uncacheable. */
inline report_result(change)
{
#ifndef NO_REPORT_AFTER_CALL
	if
	:: hooked && in_set ->
		mark[me] = (mark[me] -> mark[me] : change);
		tell_cache();
		if
		:: atomic { change == UNMAP && !uncacheable && !will_exclude -> post_to_set(UNMAP) }
		:: atomic { change == UNMAP && (uncacheable || will_exclude) -> post_to_set(MAYBE) }
		:: change == DISCARD
		fi
	:: else
	fi
#else
	skip
#endif
}

/* rgc_report() */
inline report(change)
{
	if
	:: in_set || change == UNCACHEABLE -> report_begin(change); mark[me] = 0
	:: else
	fi
}

inline send_event(change)
{
	changing++;
	unread[me] = true;
	events!me, change
}

inline await_reader()
{
	atomic { !unread[me] -> changing-- }
}

inline change_pages()
{
	pages++;
	mine = pages
}

inline return_to_program()
{
	mark[me] = 0;
	oldest_allowed = (mine > oldest_allowed -> mine : oldest_allowed);
	mine = 0;
	hooked = false
}

inline choose_route(may_be_raw)
{
	if
	:: HAS_HOOKS -> hooked = true
	:: may_be_raw
	fi
}

/* The event comes before the pages go. */
inline madvise()
{
	if
	:: hooked -> announce(DISCARD)
	:: else
	fi;
#ifdef UNMARK_BEFORE_CALL
	mark[me] = 0;
#endif
	if
	:: atomic { watched -> send_event(DISCARD) }; await_reader(); atomic { change_pages() }
	:: atomic { !watched -> change_pages() }
	fi;
	report_result(DISCARD);
	atomic {
		return_to_program();
		generation[me] = 0;
		discards--;
		began_watched = began_watched && discards
	}
}

/* The address is free before the event is read. */
inline munmap()
{
	if
	:: hooked ->
		if
		:: known && set_is_current -> announce(UNMAP); watched = false
		:: announce(UNMAP)
		fi
	:: else
	fi;
	if
	:: atomic { watched -> watched = false; mapped = false; change_pages(); send_event(UNMAP) };
		await_reader()
	:: atomic { !watched -> mapped = false; change_pages() }
	fi;
	report_result(UNMAP);
	atomic { return_to_program() }
}

inline after_mmap()
{
#ifndef NO_REPORT_OF_MAPS
	if
	:: hooked -> report(UNMAP)
	:: else
	fi;
#endif
	atomic { return_to_program(); usable = true }
}

proctype changer(byte me)
{
	bool hooked;
	byte mine;

	do
	:: atomic {
		may_change && (!discards || may_overlap) ->
		generation[me] = changes_left;
		changes_left--;
		discards++;
		began_watched = watched;
		choose_route(HAS_UFFD)
	   };
		madvise()
	:: atomic {
		may_change && !discards && MAY_UNMAP ->
		changes_left--; usable = false; choose_route(HAS_UFFD); unmapped_raw = !hooked
	   };
		munmap()
	:: atomic {
		!mapped ->
		mapped = true; change_pages(); choose_route(may_map_raw); unmapped_raw = false
	   };
		after_mmap()
	:: !changes_left && mapped -> break
	od
}

inline was_announced(thread)
{
	if
	:: what == DISCARD && !announced && copied[thread] && copied[thread] != explained[thread] ->
		announced = true;
		explained[thread] = copied[thread]
	:: else
	fi
}

active proctype handler()
{
	byte me = HANDLER;
	byte copied[2], explained[2];
	bool announced;
	mtype what;
	bit sender;

end:	do
	:: nempty(events) ->
		copied[0] = (mark[0] == DISCARD -> generation[0] : 0);
		copied[1] = (mark[1] == DISCARD -> generation[1] : 0);
#ifndef FLAG_AFTER_READ
		round++;
#endif
		atomic {
			events?sender, what;
			unread[sender] = false;
			was_announced(0);
			was_announced(1);
			sender = 0; copied[0] = 0; copied[1] = 0
		};
#ifdef FLAG_AFTER_READ
		round++;
#endif
		if
		:: what == UNMAP -> report(UNMAP)
		:: what == UNMAP && HAS_HOOKS -> report(MAYBE) /* if a mark seems to explain it */
#ifdef NO_UNCACHEABLE
		:: what == DISCARD && !announced -> report(DISCARD)
#else
		:: what == DISCARD && !announced -> report(UNCACHEABLE)
#endif
#ifndef NO_REPORT_OF_ANNOUNCED
		:: announced -> report(DISCARD)
#endif
		:: else
		fi;
		atomic { round++; what = 0; announced = false }
	od
}

/*
 * With the set's lock. Registering over a hole succeeds. What is mapped there later does not merge
 * with the rest, so the second query tells; it passes a VMA that is replaced by its like.
 */
inline learn()
{
	if
	:: mapped ->
		in_set = true;
#ifndef NO_MAYBE_FOR_MARKED
		will_forget = !will_erase && (will_forget || undoes(mark[0]) || undoes(mark[1]) ||
					     undoes(mark[HANDLER]));
#endif
		atomic { watched = HAS_UFFD && mapped; over_hole = HAS_UFFD && !mapped };
#ifdef NO_SECOND_QUERY
		atomic { known = true; over_hole = false }
#else
		atomic { verified = mapped && !over_hole; over_hole = false };
		atomic { known = verified; verified = false }
#endif
	:: else
	fi
}

/* rgc_watch(). Any number of tries may be made. */
inline watch()
{
#ifndef NO_FIRST_MARK_CHECK
	if
	:: is_marked -> goto unwatched
	:: else
	fi;
#endif
	do
	/* Without the lock, the set's version makes these reads as one. */
	:: known && !uncacheable && set_is_current -> break
	:: atomic { !set_lock && !known && !uncacheable -> set_lock = true }; learn(); unlock_set()
	:: goto unwatched
	od;
#ifndef NO_SECOND_MARK_CHECK
	if
	:: is_marked -> goto unwatched
	:: else
	fi
#else
	skip
#endif
}

/* A get that is not admitted registers afresh and keeps nothing, so it ends at once here. */
proctype getter(bit me)
{
	byte allowed, pinned, seen;
	bool over_hole, verified;

idle:	if
#ifdef WAIT_BEFORE_PROBE
	:: atomic { allowed = oldest_allowed; seen = round }
#else
	:: atomic { PROBES && !changing -> allowed = oldest_allowed }; seen = round
	:: atomic { !PROBES -> allowed = oldest_allowed; seen = round }
#endif
	/* A miss on another page of the VMA, of which this page's cache knows nothing. */
	:: atomic { !set_lock && !known -> set_lock = true }; learn(); unlock_set(); goto idle
	:: goto done
	fi;
	atomic { seen % 2 == 0 || round != seen -> seen = 0 }; /* rgc_uffd_wait() */
#ifdef WAIT_BEFORE_PROBE
	!changing;
#endif

begin:	if
	:: atomic { kept -> forbid(STALE_HIT, kept < allowed); allowed = 0 }; goto idle
	:: atomic { !kept && pending[1 - me] && !invalidated[1 - me] -> waiting[me] = true };
		!waiting[me];
		goto begin
#ifdef WATCH_BEFORE_LISTING
	:: atomic { !kept -> allowed = 0 }; watch(); pending[me] = true
#else
	:: atomic { !kept -> allowed = 0; pending[me] = true }; watch()
#endif
	fi;
	pinned = (mapped -> pages : 0); /* 0: reg() failed */
unwatched:
	atomic { /* publish() */
		if
		:: pinned && !invalidated[me] && (!kept || pinned < kept) -> kept = pinned
		:: else
		fi;
		pinned = 0;
		pending[me] = false;
		invalidated[me] = false;
#ifndef NO_RELEASE_OF_WAITERS
		waiting[1 - me] = false
#endif
	};
	goto idle;
done:
}

init
{
	atomic {
		run changer(0);
		run changer(1);
		run getter(0);
#if GETTERS > 1
		run getter(1)
#endif
	};
	_nr_pr == 2 && empty(events) && round % 2 == 0; /* only the handler is left, and idle */
	/* Whatever change came next would be seen, so these few stand for any number. */
	forbid(STALE_HIT, kept && (kept < pages || !in_set));
	forbid(STALE_HIT, HAS_UFFD && (kept || known) && !watched)
}
