/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One entry, through any number of lives: src/core/store/holds.c, get.c, put.c, lookup.c, place.c and
 * evict.c. Two threads get and put it without end, and each may put what another got. A third does
 * all that needs the cache's lock. Invalidation has that lock here; inbox.pml shows how it gets it.
 */
#include "common.pml"

#ifdef NO_BIAS
#define BIAS 0
#else
#define BIAS 16
#endif
#define SLOT_MAX 2
#ifndef MAX_HELD
#define MAX_HELD 2
#endif

#ifdef ONE_GROUP
#define group_of(lane) 1
#else
#define group_of(lane) (1 << lane)
#endif

mtype = { QUEUED, PARKED, WHILE_HELD, LOOSE, NOWHERE };
mtype = { IN_POOL, IN_USE, IN_BATCH };

/* rgc_entry.state. RGC_USED only delays an eviction, which may come at any time here. */
bool live, unbiased;
byte groups, count;

byte slot[2];
bool covers; /* the region is at the address that the gets ask for */
bool resealed[2] = true; /* the seal has changed since the thread read it */
bool lock;
mtype place = NOWHERE;
bool dead; /* it is on the cache's dead list */

/* The truth, which the code does not see. */
mtype stage = IN_POOL;
bool registered;
byte held;		/* holds that callers have */
byte busy;		/* calls under way; it and `held` are bounded, for a finite search */
bool invalidated;	/* in this life */
bool began_too_late[2]; /* the thread's get began after that */

#define is_kept (place == QUEUED || place == PARKED)
#define is_findable (is_kept || place == WHILE_HELD)
#ifdef SLOTS_WHILE_PARKED
#define is_open_to_slots live
#else
#define is_open_to_slots (live && !unbiased)
#endif
#ifdef HOLD_FROM_ZERO
#define may_be_counted true
#else
#define may_be_counted (count > 0)
#endif

inline condemn()
{
	atomic {
		forbid(DEREGISTERED_TWICE, stage != IN_USE);
		stage = IN_BATCH;
		live = false;
		place = NOWHERE
	}
}

inline bury()
{
	atomic {
		forbid(DEREGISTERED_WHILE_HELD, held > 0);
		registered = false;
		stage = IN_POOL
	}
}

inline after_last_put()
{
	acquire(lock);
	if
	:: !is_kept ->
		condemn();
		lock = false;
		bury()
	:: else ->
#ifndef NO_UNPARK
		atomic { unbiased = false; count = count + BIAS; place = QUEUED };
#endif
		lock = false
	fi
}

/* rgc_put() */
inline put()
{
	if
	:: atomic { slot[me] > 0 -> slot[me]-- }
	:: slot[me] == 0 ->
		atomic {
			forbid(DEREGISTERED_WHILE_HELD, count == 0);
			count--;
			last = count == 0
		};
		if
		:: atomic { last -> last = false }; after_last_put()
		:: else
		fi
	fi
}

inline hand_over()
{
	atomic {
		forbid(STALE_HIT, began_too_late[me]);
		forbid(DEREGISTERED_WHILE_HELD, !registered);
		forbid(WRONG_REGION, !covers);
		held++
	}
}

proctype user(bit me)
{
	bool last, by_seal;

idle:	atomic {
		began_too_late[me] = false;
		if
		:: held + busy < MAX_HELD -> busy++; began_too_late[me] = invalidated; goto get
		:: held > 0 -> held--; busy++; goto let_go
		:: goto done
		fi
	};

	/* Any guess may lead here, however old. get.c checks it under a seal; lookup.c twice. */
get:	if
#ifdef BOUNDS_BEFORE_SEAL
	:: covers; atomic { by_seal = true; resealed[me] = false }
#else
	:: atomic { by_seal = true; resealed[me] = false };
		if
		:: covers
		:: goto over
		fi
#endif
	:: skip
	fi;
	if
	:: atomic { slot[me] == 0 -> slot[me] = 1 }; /* regcache_get() */
#ifndef NO_GROUP_CHECK
		if
		:: !(groups & group_of(me)) -> goto let_go
		:: else
		fi
#endif
	:: atomic { slot[me] < SLOT_MAX -> slot[me]++ }; /* rgc_hold_try() */
		atomic {
			if
			:: groups & group_of(me)
			:: !(groups & group_of(me)) && is_open_to_slots ->
				groups = groups | group_of(me)
#ifdef NO_PUT_AFTER_SLIP
			:: else -> goto over
#else
			:: else -> goto let_go
#endif
			fi
		}
	:: atomic { live && may_be_counted -> count++ } /* no lane, or no room in the slot */
	:: goto over
	fi;
#ifndef NO_SECOND_LOOK
	if
	:: by_seal && resealed[me] || !by_seal && !covers -> goto let_go
	:: else
	fi;
#endif
	hand_over();
	goto over;

let_go:	put();
over:	atomic { busy--; by_seal = false; resealed[me] = true; goto idle };
done:
}

inline gather(lane)
{
	atomic {
		if
		:: swept & group_of(lane) -> moved = moved + slot[lane]; slot[lane] = 0
		:: else
		fi
	}
}

/* rgc_holds_sweep() */
inline sweep(stays_live)
{
#ifdef GATHER_BEFORE_CLEARING
	swept = groups;
#else
	atomic { swept = groups; groups = 0; live = live && stays_live };
#endif
	gather(0);
	gather(1);
#ifdef GATHER_BEFORE_CLEARING
	atomic { groups = 0; live = live && stays_live };
#endif
	atomic { count = count + moved; moved = 0; swept = 0 }
}

inline loosen()
{
	if
	:: is_findable ->
		sweep(false);
		atomic {
			place = LOOSE;
			if
			:: !unbiased ->
				unbiased = true;
				count = count - BIAS;
				if
				:: count == 0 -> condemn(); dead = true
				:: else
				fi
			:: else
			fi
		}
	:: else
	fi
}

inline evict_or_park()
{
#ifdef EVICT_WITHOUT_CAS
	is_idle = count == BIAS;
#endif
	atomic {
#ifndef EVICT_WITHOUT_CAS
		is_idle = count == BIAS;
#endif
		if
#ifndef EVICT_WHILE_REFERENCED
		:: groups
#endif
		:: else ->
			unbiased = true;
			count = count - BIAS;
			if
			:: is_idle -> condemn(); dead = true
			:: else -> place = PARKED
			fi
		fi;
		is_idle = false
	}
}

inline reseal()
{
	atomic { resealed[0] = true; resealed[1] = true }
}

/* A miss takes the entry from the pool, for this address or another. */
inline reuse()
{
	atomic { stage = IN_USE; unbiased = false; count = 0; groups = 0 };
	atomic {
		if
		:: covers = true
		:: covers = false
		fi;
		registered = true;
		invalidated = false;
		began_too_late[0] = false;
		began_too_late[1] = false
	};
	acquire(lock);
#ifndef SEAL_AFTER_STATE
	reseal();
#endif
	atomic {
		if
		:: place = QUEUED; live = true; count = BIAS + 1
		:: place = WHILE_HELD; live = true; unbiased = true; count = 1
		:: place = LOOSE; unbiased = true; count = 1
		fi;
		held++;
		busy--
	};
#ifdef SEAL_AFTER_STATE
	reseal();
#endif
	lock = false
}

proctype keeper()
{
	byte swept, moved;
	bool is_idle;

	do
	:: atomic { stage == IN_POOL && held + busy < MAX_HELD -> busy++ }; reuse()
	:: atomic { !lock && dead -> dead = false }; bury()
	:: atomic { !lock && place == QUEUED && groups -> lock = true }; sweep(true); lock = false
	:: atomic { !lock && place == QUEUED -> lock = true }; evict_or_park(); lock = false
	:: atomic { !lock && place != NOWHERE -> lock = true };
		loosen();
		atomic {
			if
			:: place = NOWHERE; invalidated = true /* rgc_bar() */
			:: skip /* replaced by a wider region */
			fi;
			lock = false
		}
	/* regcache_get_key() */
	:: atomic { !lock && place != NOWHERE && may_be_counted && held + busy < MAX_HELD ->
		count++; held++ }
	/* regcache_hold() */
	:: atomic { held > 0 && held + busy < MAX_HELD -> count++; held++ }
	:: break
	od
}

init
{
	atomic { run user(0); run user(1); run keeper() };
	all_have_finished;
	/* Once it is idle, eviction or the dead list must be able to reach it. */
	forbid(LOST, held == 0 && registered && !dead &&
		     !(place == QUEUED && count + slot[0] + slot[1] == BIAS))
}
