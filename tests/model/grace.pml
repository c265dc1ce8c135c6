/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a page that was discarded behind the hooks comes to be kept again: src/monitor/uffd/grace.c,
 * and the flags of track/watchset.c. changes.pml has the way from the event to the watch set, which
 * is one step here. Two threads discard the page while a third gets it.
 */
#include "common.pml"

#define THREADS 2

/* The kernel */
byte pages = 1;
bool unread[THREADS], in_call[THREADS];

/* The program */
byte oldest_allowed = 1, discards_left = 3;

/* The monitor */
bool discarded, discarded_before, in_period, awaited[THREADS];

/* The cache */
byte kept;
bool pending, invalidated;

proctype discarder(byte me)
{
	byte mine;

	do
	:: atomic { discards_left -> discards_left--; in_call[me] = true; unread[me] = true };
		!unread[me];
		atomic { pages++; mine = pages };
		atomic {
			in_call[me] = false;
			oldest_allowed = (mine > oldest_allowed -> mine : oldest_allowed);
			mine = 0
		}
	:: !discards_left -> break
	od
}

inline read_event(thread)
{
	unread[thread] = false;
	kept = 0;
	invalidated = pending;
	discarded = true
}

/* rgc_task_has_moved_on(): it is outside the call, or waits for its next event to be read. */
#ifdef TIMEOUT_FOR_EVIDENCE
#define has_moved_on(thread) true
#else
#define has_moved_on(thread) (!in_call[thread] || unread[thread])
#endif

active proctype handler()
{
end:	do
	:: atomic { unread[0] -> read_event(0) }
	:: atomic { unread[1] -> read_event(1) }
	:: atomic {
		!in_period && discarded ->
		discarded = false; discarded_before = true; in_period = true;
		awaited[0] = true; awaited[1] = true
	}
	:: atomic { awaited[0] && has_moved_on(0) -> awaited[0] = false }
	:: atomic { awaited[1] && has_moved_on(1) -> awaited[1] = false }
	:: atomic {
		in_period && !awaited[0] && !awaited[1] ->
		discarded_before = false;
#ifdef FREE_THE_LATER_ONES
		discarded = false;
#endif
#ifndef ONE_PERIOD_ONLY
		in_period = false
#else
		awaited[0] = false; break
#endif
	}
	od;
end_reading:
	do
	:: atomic { unread[0] -> read_event(0) }
	:: atomic { unread[1] -> read_event(1) }
	od
}

proctype getter()
{
	byte pinned;

	do
	:: atomic { kept -> forbid(STALE_HIT, kept < oldest_allowed) }
	:: atomic { !kept -> pending = true };
		if
		:: !discarded && !discarded_before -> pinned = pages
		:: else
		fi;
		atomic {
			kept = (invalidated -> 0 : pinned);
			pinned = 0; pending = false; invalidated = false
		}
	:: break
	od
}

init
{
	atomic { run discarder(0); run discarder(1); run getter() };
	timeout; /* nothing else can move */
	forbid(STALE_HIT, kept && kept < pages);
	forbid(LOST, discarded || discarded_before)
}
