/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * That a slot of an exclusive thread behaves as holds.pml assumes: src/core/store/holds.[ch],
 * src/core/exclusive.c and src/sync/rseq.h. Unlike the other models it has a store buffer, through
 * which the owner's plain stores reach the slot late. The owner gets and puts one entry, and
 * another thread evicts it.
 */
#include "common.pml"

bool slot;
chan stores = [2] of { bool };
bool newest; /* of those in the buffer */
bool exclusive, abandoned, lock;

bool live = true, group;
byte count; /* less its bias */
bool held;

#define own_view (len(stores) > 0 -> newest : slot)

inline store(value)
{
	stores!value;
	newest = value
}

inline drain()
{
	do
	:: nempty(stores) -> stores?slot
	:: empty(stores) -> break
	od
}

active proctype memory()
{
end:	do
	:: stores?slot
	od
}

proctype owner()
{
idle:	if
#ifdef EXCLUSIVE_WITHOUT_LOCK
	:: exclusive = true; goto idle
#else
	:: atomic { !lock -> drain(); exclusive = true }; goto idle
#endif
	:: !own_view
	:: goto done
	fi;

	/* rgc_slot_fill(); then, if the group's bit is not set, rgc_hold_try() */
	if
	:: exclusive ->
		atomic { store(true) };
		if
#ifdef NO_SECOND_LOOK_AT_EXCLUSIVE
		:: group
#else
		:: group;
			if
			:: exclusive
			:: else -> goto put
			fi
#endif
		:: else -> goto put
		fi
	:: true ->
		atomic { drain(); slot = true };
		if
		:: group
		:: atomic { !group && live -> group = true }
		:: !live -> goto put
		fi
	fi;
	atomic { forbid(DEREGISTERED_WHILE_HELD, !live); held = true };
	held = false;

	/* rgc_slot_swap() */
put:	abandoned = false;
	if
	:: exclusive ->
		if
		:: own_view ->
			if
			:: atomic { !abandoned && nfull(stores) -> store(false) }; goto idle
			:: skip /* preempted, or abandoned */
			fi
		:: else
		fi
	:: else
	fi;
	atomic {
		drain();
		if
		:: slot -> slot = false
		:: else -> count--
		fi
	};
	goto idle;
done:
}

/* end_exclusive() */
inline end_exclusive()
{
	if
	:: exclusive ->
		exclusive = false;
		atomic {
#ifndef NO_BARRIER
			drain();
#endif
#ifndef NO_RESTART
			abandoned = true;
#endif
			skip
		}
	:: else
	fi
}

proctype sweeper()
{
	do
	:: acquire(lock); end_exclusive(); lock = false /* for another entry's sake */
	:: atomic { !lock && group && count < 3 -> lock = true; group = false };
		end_exclusive();
		atomic { count = count + slot; slot = false };
		lock = false
	:: atomic { !lock && live && !group && count == 0 ->
		forbid(DEREGISTERED_WHILE_HELD, held); live = false }
	:: break
	od
}

init
{
	atomic { run owner(); run sweeper() };
	_nr_pr == 2 && empty(stores);
	forbid(LOST, count + slot != 0)
}
