/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One entry, through any number of lives: store/holds.c, get.c, get_key.c, put.c, lookup.c, stage.c
 * and evict.c in src/core. Two threads get and put it without end, and each may put what another
 * got. A third does all that needs the cache's lock. Invalidation has that lock here;
 * event_queue.pml shows how it gets it.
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
#define group_of(thread) 1
#else
#define group_of(thread) (1 << thread)
#endif

mtype = { QUEUED, PARKED, WHILE_HELD, UNCACHED, REVOKED };
mtype = { IN_POOL, IN_USE, IN_BATCH };

/* rgc_entry.state. RGC_USED only delays an eviction, which may come at any time here. */
bool live, unbiased;
byte groups, count;

byte slot[2];
bool covers; /* the region is at the address that the gets ask for */
bool seq_changed[2] = true; /* access_seq has changed since the thread read it */
bool lock;
mtype stage = REVOKED;
bool dead; /* it is on the cache's dead list */

/* The truth, which the code does not see. */
mtype truth = IN_POOL;
bool registered;
byte held;		/* holds that callers have */
byte busy;		/* calls under way; it and `held` are bounded, for a finite search */
bool invalidated;	/* in this life */
bool began_too_late[2]; /* the thread's get began after that */

#define is_kept (stage == QUEUED || stage == PARKED)
#define is_findable (is_kept || stage == WHILE_HELD)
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

inline queue_dereg()
{
	atomic {
		forbid(DEREGISTERED_TWICE, truth != IN_USE);
		truth = IN_BATCH;
		live = false;
		stage = REVOKED
	}
}

inline dereg()
{
	atomic {
		forbid(DEREGISTERED_WHILE_HELD, held > 0);
		registered = false;
		truth = IN_POOL
	}
}

inline after_last_put()
{
	acquire(lock);
	if
	:: !is_kept ->
		queue_dereg();
		lock = false;
		dereg()
	:: else ->
#ifndef NO_UNPARK
		atomic { unbiased = false; count = count + BIAS; stage = QUEUED };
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
	bool last, by_seq;

idle:	atomic {
		began_too_late[me] = false;
		if
		:: held + busy < MAX_HELD -> busy++; began_too_late[me] = invalidated; goto get
		:: held > 0 -> held--; busy++; goto let_go
		:: goto done
		fi
	};

	/*
	 * Any guess may lead here, however old. get.c checks it by access_seq; lookup.c and
	 * get_key.c check it once they hold it.
	 */
get:	if
#ifdef BOUNDS_BEFORE_SEQ
	:: covers; atomic { by_seq = true; seq_changed[me] = false }
#else
	:: atomic { by_seq = true; seq_changed[me] = false };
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
#ifdef NO_PUT_AFTER_STALE_HOLD
			:: else -> goto over
#else
			:: else -> goto let_go
#endif
			fi
		}
	:: atomic { live && may_be_counted -> count++ } /* no slots, or no room in the slot */
	:: goto over
	fi;
#ifndef NO_SECOND_LOOK
	if
	:: by_seq && seq_changed[me] || !by_seq && !covers -> goto let_go
	:: else
	fi;
#endif
	hand_over();
	goto over;

let_go:	put();
over:	atomic { busy--; by_seq = false; seq_changed[me] = true; goto idle };
done:
}

inline gather(thread)
{
	atomic {
		if
		:: swept & group_of(thread) -> moved = moved + slot[thread]; slot[thread] = 0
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

inline uncache()
{
	if
	:: is_findable ->
		sweep(false);
		atomic {
			stage = UNCACHED;
			if
			:: !unbiased ->
				unbiased = true;
				count = count - BIAS;
				if
				:: count == 0 -> queue_dereg(); dead = true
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
			:: is_idle -> queue_dereg(); dead = true
			:: else -> stage = PARKED
			fi
		fi;
		is_idle = false
	}
}

inline advance_seq()
{
	atomic { seq_changed[0] = true; seq_changed[1] = true }
}

/* A miss takes the entry from the pool, for this address or another. */
inline reuse()
{
	atomic { truth = IN_USE; unbiased = false; count = 0; groups = 0 };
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
#ifndef SEQ_AFTER_STATE
	advance_seq();
#endif
	atomic {
		if
		:: stage = QUEUED; live = true; count = BIAS + 1
		:: stage = WHILE_HELD; live = true; unbiased = true; count = 1
		:: stage = UNCACHED; unbiased = true; count = 1
		fi;
		held++;
		busy--
	};
#ifdef SEQ_AFTER_STATE
	advance_seq();
#endif
	lock = false
}

/*
 * rgc_is_held() and undo_extra_puts() take the count for the whole truth after a sweep. If it were
 * too low, a rightful put would be ignored, or a hold be made up.
 */
inline trust_count()
{
#ifdef TRUST_COUNT_DESPITE_GROUPS
	forbid(LOST, count < BIAS + held)
#else
	forbid(LOST, !groups && count < BIAS + held)
#endif
}

proctype sweeper()
{
	byte swept, moved;
	bool is_idle;

	do
	:: atomic { truth == IN_POOL && held + busy < MAX_HELD -> busy++ }; reuse()
	:: atomic { !lock && dead -> dead = false }; dereg()
	:: atomic { !lock && stage == QUEUED && groups -> lock = true };
		sweep(true);
		atomic { trust_count(); lock = false }
	:: atomic { !lock && stage == QUEUED -> lock = true }; evict_or_park(); lock = false
	:: atomic { !lock && stage != REVOKED -> lock = true };
		uncache();
		atomic {
			if
			:: stage = REVOKED; invalidated = true /* rgc_entry_revoke() */
			:: skip /* replaced by a wider region */
			fi;
			lock = false
		}
	/* regcache_get_key(), under the lock */
	:: atomic { !lock && stage != REVOKED && may_be_counted && held + busy < MAX_HELD ->
		count++; held++ }
	/* regcache_hold() */
	:: atomic { held > 0 && held + busy < MAX_HELD -> count++; held++ }
	:: break
	od
}

init
{
	atomic { run user(0); run user(1); run sweeper() };
	all_have_finished;
	/* Once it is idle, eviction or the dead list must be able to reach it. */
	forbid(LOST, held == 0 && registered && !dead &&
		     !(stage == QUEUED && count + slot[0] + slot[1] == BIAS))
}
