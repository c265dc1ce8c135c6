/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When the key of a held region ends: src/core/invalidate.c, miss.c and get_key.c, and
 * src/monitor/patch/intercept.c. One thread unmaps a page, through libc or not, and the call may
 * fail. Another maps the address through libc as soon as it is free, and holds a region there.
 */
#include "common.pml"

#define OLD 0
#define YOUNG 1

/* The kernel */
bool mapped = true, changing, unread;
byte pages = 1;

/* The monitor */
bool mark, in_set = true, suspect, reporting;

/* The cache. A region has the pages that it pinned, and 0 if it is not there. */
byte has[2];
bool live[2], racing[2], revoked[2];

#define changed(region) (!mapped || has[region] != pages)

inline revoke(region)
{
	forbid(KEY_ENDED, has[region] && !changed(region));
	revoked[region] = has[region] > 0
}

inline tell_maybe()
{
	live[OLD] = false; live[YOUNG] = false
}

inline tell_changed()
{
	atomic { tell_maybe(); revoke(OLD); revoke(YOUNG) }
}

inline late_for(region)
{
	if
#ifndef NO_RACING
	:: racing[region] && mapped
#endif
	:: else -> revoke(region)
	fi
}

inline tell_late()
{
	atomic { tell_maybe(); late_for(OLD); late_for(YOUNG) }
}

proctype unmapper()
{
	if
	:: mark = true;
#ifdef END_KEYS_BEFORE_CALL
		tell_changed();
#else
		atomic { tell_maybe() };
#endif
		if
		:: skip /* it fails */
		:: atomic { mapped = false; pages++ };
#ifndef NO_REPORT_AFTER_CALL
			if
			:: in_set -> tell_late(); in_set = false
			:: else
			fi
#endif
		fi;
		mark = false
	:: atomic { mapped = false; pages++; changing = true };
		unread = true;
		!unread;
		changing = false
	fi
}

active proctype handler()
{
end:	unread;
	reporting = true;
	unread = false;
	if
	:: in_set -> tell_late(); in_set = false
	:: else
	fi;
	suspect = true;
	reporting = false
}

inline admit()
{
	admitted = !suspect || !changing;
	!reporting
}

proctype mapper()
{
	bool admitted, was_racing;

	if
	:: atomic { !mapped -> mapped = true; pages++ }
	:: skip -> goto out
	fi;
	if
	:: in_set ->
#ifndef NO_SUSPICION_AT_MAP
		suspect = suspect || !mark; /* while an event is unread */
#endif
		tell_changed();
		in_set = false
	:: else
	fi;
	admit();
	was_racing = !admitted || mark;
	in_set = in_set || !was_racing;
	atomic { has[YOUNG] = pages; racing[YOUNG] = was_racing; live[YOUNG] = !was_racing };
out:	skip
}

/* regcache_get_key() must not give the old region once its address is another mapping's. */
proctype target()
{
	bool admitted;

	has[YOUNG];
	if
	:: !suspect && !reporting; /* without the lock */
		forbid(STALE_HIT, live[OLD])
	:: skip;
		admit();
		atomic { forbid(STALE_HIT, admitted && !mark && !revoked[OLD]) }
	fi
}

init
{
	atomic { has[OLD] = pages; live[OLD] = true; run unmapper(); run mapper() };
	if
	:: has[YOUNG] -> run target()
	:: timeout
	fi;
	timeout;
	forbid(STALE_HIT, changed(OLD) && !revoked[OLD])
}
