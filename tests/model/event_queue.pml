/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How an event reaches a cache without waiting for its lock: src/sync/event_queue.[ch], and the
 * gets of src/core/get.c. Each of two threads posts an event about a region of its own. A third
 * takes the lock and gets, and a signal handler may post on top of it at any step.
 */
#include "common.pml"

#ifndef SLOTS
#define SLOTS 2
#endif
#define POSTERS 3
#define SIGNAL 2

mtype = { READY, APPLIED };
#define EMPTY 0

bool lock, kinds_lost;
byte pending, lost, head, tail;
mtype state[SLOTS];
byte event[SLOTS];

byte live = (1 << POSTERS) - 1; /* a bit for each poster's region */
byte returned;			/* a bit for each poster */
bool interrupted;

#define apply(poster) live = live & ~(1 << poster)

inline drain()
{
	end = head;
	ticket = tail;
	do
	:: ticket == end -> break
	:: else ->
		if
		:: state[ticket % SLOTS] == READY ->
#ifdef UNCOUNT_BEFORE_APPLYING
			pending--;
#else
			done++;
#endif
			apply(event[ticket % SLOTS]);
			state[ticket % SLOTS] = APPLIED
#ifdef STOP_AT_UNFILLED_SLOT
		:: state[ticket % SLOTS] == EMPTY -> break
#endif
		:: else
		fi;
		if
		:: ticket == tail && state[ticket % SLOTS] == APPLIED ->
			state[ticket % SLOTS] = EMPTY;
			tail = ticket + 1
		:: else
		fi;
		ticket++
	od;
	atomic { done = done + lost; lost = 0; ticket = 0; end = 0 };
	if
	:: atomic { kinds_lost -> kinds_lost = false };
#ifndef NO_OVERFLOW
		live = 0
#endif
	:: else
	fi;
	atomic { pending = pending - done; found = done > 0; done = 0 }
}

inline drain_if_needed()
{
	if
	:: pending > 0 -> drain()
	:: else
	fi
}

inline try_lock(got)
{
	atomic { got = !lock; lock = true }
}

/* rgc_event_queue_try_drain() */
inline try_drain()
{
	do
	:: pending > 0 ->
		if
		:: acquire(lock); drain(); lock = false
		:: else -> break
		fi;
		if
		:: found
		:: else -> break
		fi
	:: else -> break
	od;
	found = false
}

inline event_queue_unlock()
{
	lock = false;
	try_drain()
}

inline enqueue()
{
	pending++;
	end = tail;
	atomic {
		ticket = head;
		no_room = ticket - end >= SLOTS;
		head = (no_room -> head : head + 1);
		end = 0
	};
	if
	:: no_room ->
#ifdef COUNT_LOSS_BEFORE_KIND
		lost++;
		kinds_lost = true
#else
		kinds_lost = true;
		lost++
#endif
	:: else ->
		event[ticket % SLOTS] = me;
		state[ticket % SLOTS] = READY
	fi;
	atomic { ticket = 0; no_room = false }
}

/* rgc_event_queue_post() */
proctype poster(byte me)
{
	byte ticket, end, done;
	bool locked, no_room, found;

	interrupted = interrupted || me == SIGNAL;
#ifdef WAIT_FOR_LOCK
	acquire(lock);
	locked = true;
#else
	try_lock(locked);
#endif
	if
	:: !locked ->
		enqueue();
		if
		:: acquire(lock)
		:: else -> goto out
		fi
	:: else
	fi;
	drain_if_needed();
	if
	:: locked -> apply(me)
	:: else
	fi;
	event_queue_unlock();
out:	atomic { returned = returned | 1 << me; interrupted = interrupted && me != SIGNAL }
}

proctype getter() provided (!interrupted)
{
	byte ticket, end, done, too_late;
	bool found;

	do
	:: too_late = returned;
		if
#ifdef NO_PENDING_CHECK
		:: skip
#else
		:: pending == 0
#endif
		:: acquire(lock); /* to reap, or for a miss */
#ifndef NO_DRAIN_ON_LOCK
			drain_if_needed();
#endif
			forbid(STALE_HIT, live & too_late);
			event_queue_unlock()
		fi;
		atomic { forbid(STALE_HIT, live & too_late); too_late = 0 }
	:: break
	od
}

init
{
	byte ticket, end, done;
	bool found;

	atomic {
		run getter();
		run poster(0);
		run poster(SIGNAL);
#ifndef TWO_POSTERS
		run poster(1)
#endif
	};
	all_have_finished;
	/* The next call leaves nothing behind that would keep hits off their path. */
	drain_if_needed();
	forbid(LOST, lock || pending || head != tail || live & returned)
}
