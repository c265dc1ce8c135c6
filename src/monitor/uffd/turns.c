/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/uffd/turns.h"

#include "monitor/uffd/uffd_private.h"
#include "sync/lock.h"

#define TURNS 3
#define PATIENCE_MS 50

bool rgc_turn_take(void)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;

	while (uffd && uffd->running) {
		uint32_t taken = uffd->turns, ended = uffd->turns_ended;
		uint64_t since;

		if (taken < TURNS) {
			if (atomic_compare_exchange_strong(&uffd->turns, &taken, taken + 1))
				return true;
			continue;
		}
		since = rgc_now_ns();
		uffd->turn_waiters++;
		rgc_futex_wait(&uffd->turns, taken, PATIENCE_MS);
		uffd->turn_waiters--;
		/* Those that have the turns are stopped, so this call takes one of theirs. */
		if (uffd->turns_ended == ended &&
		    rgc_now_ns() - since >= PATIENCE_MS * UINT64_C(1000000))
			return true;
	}
	return false;
}

static void pass_on(struct rgc_uffd *uffd)
{
	uint32_t taken = uffd->turns;

	while (taken && !atomic_compare_exchange_weak(&uffd->turns, &taken, taken - 1))
		;
	uffd->turns_ended++;
	if (uffd->turn_waiters)
		rgc_futex_wake(&uffd->turns, 1);
}

void rgc_turn_give(uint32_t slot)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;

	if (slot < RGC_MARKS)
		uffd->has_turn[slot] = true;
	else
		pass_on(uffd);
}

void rgc_turn_end(uint32_t slot)
{
	struct rgc_uffd *uffd = rgc_uffd_state.wiped;

	if (uffd && slot < RGC_MARKS && uffd->has_turn[slot] &&
	    atomic_exchange(&uffd->has_turn[slot], false))
		pass_on(uffd);
}
