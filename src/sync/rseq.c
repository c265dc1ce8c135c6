/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/rseq.h"

#include "os/syscall.h"
#include "sync/membarrier.h"

#define GRACE_NS 10000000

/* Weak, since glibc has had them only from 2.35. */
extern const ptrdiff_t rgc_libc_rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern const unsigned int rgc_libc_rseq_size __asm__("__rseq_size") __attribute__((weak));

ptrdiff_t rgc_rseq_offset;

/* Needs no lock. A forked child inherits it. */
static struct rseq_state {
	_Atomic int barrier_command;
	_Atomic uint64_t rest_until_ns; /* 0: that is over */
} barriers;

/* The command, or 0. Where libc could register rseq and has not, the host wants neither. */
static int choose_barrier(void)
{
	long commands;

	if (!RGC_HAVE_RSEQ || (&rgc_libc_rseq_size && !rgc_libc_rseq_size))
		return 0;
	commands = rgc_membarrier(RGC_MEMBARRIER_CMD_QUERY);
	if (commands <= 0)
		return 0;
	if (&rgc_libc_rseq_size && commands & RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ)
		return RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ;
	return (int)(commands & RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

static bool enrol(int command)
{
	return command &&
	       !rgc_membarrier(command == RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED
				       ? RGC_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED
				       : RGC_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ);
}

bool rgc_rseq_is_withheld(void)
{
	uintptr_t thread = 0;

#if RGC_HAVE_RSEQ
	__asm__("movq %%fs:0, %0" : "=r"(thread));
#endif
	return RGC_HAVE_RSEQ && &rgc_libc_rseq_size && rgc_libc_rseq_size &&
	       RGC_READ_ONCE((int32_t *)(thread + (uintptr_t)rgc_libc_rseq_offset +
					 RGC_RSEQ_CPU_ID_OFFSET)) < 0;
}

bool rgc_rseq_may_swap(void)
{
	return barriers.barrier_command == RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ;
}

bool rgc_rseq_works(void)
{
	int command = choose_barrier();

	if (!command)
		return false;
	if (&rgc_libc_rseq_offset)
		RGC_WRITE_ONCE(&rgc_rseq_offset, rgc_libc_rseq_offset + RGC_RSEQ_CS_OFFSET);
	/* An earlier cache may have given permits under the stronger one. */
	if (command > barriers.barrier_command)
		barriers.barrier_command = command;
	return true;
}

void rgc_rseq_enrol_if_alone(void)
{
	if (rgc_is_single_threaded())
		enrol(choose_barrier());
}

bool rgc_rseq_is_resting(void)
{
	uint64_t until = barriers.rest_until_ns;

	return until && (rgc_now_ns() < until ||
			 !atomic_compare_exchange_strong(&barriers.rest_until_ns, &until, 0));
}

/* Rests add up, since each cache that still has an exclusive thread may need a barrier too. */
static void extend_rest(void)
{
	uint64_t now = rgc_now_ns(), until = barriers.rest_until_ns;

	while (!atomic_compare_exchange_weak(&barriers.rest_until_ns, &until,
					     rgc_max(now, until) + RGC_RSEQ_REST_NS))
		;
}

bool rgc_rseq_barrier(void)
{
	int command = barriers.barrier_command;
	uint64_t until;

	extend_rest();
	if (!rgc_membarrier(command) || (enrol(command) && !rgc_membarrier(command)))
		return true;
	/*
	 * The host has since forbidden the call. By the end of this wait every store is visible. A
	 * swap is still under way only on a virtual CPU that was stopped for all of it.
	 */
	until = rgc_now_ns() + GRACE_NS;
	while (rgc_now_ns() < until)
		rgc_nap(GRACE_NS);
	return false;
}
