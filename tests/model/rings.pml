/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The order of events across the two rings of src/sync/event_queue.c. event_queue.pml has the rest
 * of the queue, for one ring. Here one thread posts events while the lock's holder drains them.
 */
#include "common.pml"

#define EVENTS 4

chan first = [1] of { byte };
chan spare = [EVENTS] of { byte };
byte applied;

active proctype poster()
{
	byte event;

	do
	:: event < EVENTS ->
		event++;
		if
#ifdef FIRST_RING_WHENEVER_FREE
		:: nfull(first) -> first!event
		:: full(first) -> spare!event
#else
		:: atomic { len(spare) == 0 && len(first) == 0 -> skip }; first!event
		:: else -> spare!event
#endif
		fi
	:: else -> break
	od
}

inline drain(ring, count)
{
	do
	:: count ->
		ring?<event>;
		forbid(LOST, event != applied + 1);
		applied = event;
		ring?_;
		count--
	:: else -> break
	od
}

active proctype holder()
{
	byte event, in_first, in_spare;

	do
	:: applied < EVENTS ->
#ifdef SPARE_HEAD_READ_LAST
		in_first = len(first);
		in_spare = len(spare);
#else
		in_spare = len(spare);
		in_first = len(first);
#endif
		drain(first, in_first);
		drain(spare, in_spare)
	:: else -> break
	od
}
