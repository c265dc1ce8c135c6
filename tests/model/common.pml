/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the models share. All but exclusive.pml take memory as sequentially consistent, as the
 * accesses that they stand for are. A loop round a compare-and-swap is one step, at its last
 * attempt.
 */

/* A fault's bit puts its name in the verifier's message, and is set if it is to be passed over. */
#ifdef SOUGHT
#define FAULT(name) bit name = true
#define forbid(fault, condition) \
	d_step { SOUGHT = false; assert(fault || !(condition)); SOUGHT = true }
#else
#define FAULT(name) bit name
#define forbid(fault, condition) assert(fault || !(condition))
#endif

FAULT(STALE_HIT);
FAULT(WRONG_REGION);
FAULT(DEREGISTERED_WHILE_HELD);
FAULT(DEREGISTERED_TWICE);
FAULT(LOST);
FAULT(KEY_ENDED);

#define acquire(lock) atomic { !lock -> lock = true }

/* For `init`, which is then the only process. One that is stuck makes an invalid end state. */
#define all_have_finished (_nr_pr == 1)
