/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/rseq.h"

#include "os/syscall.h"
#include "sync/membarrier.h"

#define GRACE_NS 10000000

/* Weak, since glibc has had them only from 2.35. */
extern const ptrdiff_t rgc_libc_rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern const unsigned int rgc_libc_rseq_size __asm__("__rseq_size") __attribute__((weak));

ptrdiff_t rgc_rseq_offset;

static bool libc_registers(void)
{
	return RGC_HAVE_RSEQ && &rgc_libc_rseq_size && rgc_libc_rseq_size;
}

bool rgc_rseq_is_withheld(void)
{
	uintptr_t thread = 0;

#if RGC_HAVE_RSEQ
	__asm__("movq %%fs:0, %0" : "=r"(thread));
#endif
	return libc_registers() &&
	       RGC_READ_ONCE((int32_t *)(thread + (uintptr_t)rgc_libc_rseq_offset +
					 RGC_RSEQ_CPU_ID_OFFSET)) < 0;
}

bool rgc_rseq_works(void)
{
	long commands = libc_registers() ? rgc_membarrier(RGC_MEMBARRIER_CMD_QUERY) : 0;

	if (commands <= 0 || !(commands & RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ))
		return false;
	RGC_WRITE_ONCE(&rgc_rseq_offset, rgc_libc_rseq_offset + RGC_RSEQ_CS_OFFSET);
	return true;
}

void rgc_rseq_enrol_if_alone(void)
{
	if (libc_registers() && rgc_is_single_threaded())
		rgc_membarrier(RGC_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ);
}

bool rgc_rseq_barrier(void)
{
	uint64_t until;

	if (!rgc_membarrier(RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ) ||
	    (!rgc_membarrier(RGC_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ) &&
	     !rgc_membarrier(RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ)))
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
