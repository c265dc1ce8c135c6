/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A compare-and-swap without the lock prefix, for words that one thread has to itself until another
 * says otherwise. It is a restartable sequence, so the other thread need not wait for one that was
 * stopped half-way: the kernel abandons it.
 */
#pragma once

#include "base/base.h"

/* ThreadSanitizer sees neither the sequence nor the barrier. */
#if RGC_WITH_RSEQ && defined(__x86_64__) && defined(__GLIBC__) && !defined(RGC_THREAD_SANITIZER)
#define RGC_HAVE_RSEQ 1
#else
#define RGC_HAVE_RSEQ 0
#endif

/* Whether there is a barrier. */
bool rgc_rseq_works(void);
/* After that, whether permits may be given: from glibc 2.35 and Linux 5.10. */
bool rgc_rseq_may_swap(void);
/*
 * The first barrier enrols the process with the kernel, which takes 10 ms or more once it has
 * several threads. Call this before starting any.
 */
void rgc_rseq_enrol_if_alone(void);

/* True if the host has taken from this thread what libc gave to all. It must not use a permit. */
bool rgc_rseq_is_withheld(void);

/*
 * Returns once every thread's stores are visible and no swap that saw an earlier permit can still
 * succeed. False: give no more permits. Safe inside a hook.
 */
bool rgc_rseq_barrier(void);

/* A barrier interrupts every running thread, so each earns the whole process this much rest. */
#define RGC_RSEQ_REST_NS UINT64_C(250000000)

/* While this is true, do nothing that could lead to a barrier. Only then does it read the clock. */
bool rgc_rseq_is_resting(void);

/* From the thread pointer, where the kernel looks for the sequence. Constant once set. */
extern RGC_HIDDEN ptrdiff_t rgc_rseq_offset;

/* False if `permit` is 0, if the word is not `from`, or if the thread was interrupted. */
RGC_INLINE bool rgc_rseq_swap(const uint64_t *permit, _Atomic uint64_t *word, uint64_t from,
			      uint64_t to)
{
#if RGC_HAVE_RSEQ
	/* A struct rseq_cs; then, before the way out, the signature that glibc registers. */
	__asm__ goto(".pushsection .data.rel.ro, \"aw\"\n"
		     ".balign 32\n"
		     "4: .quad 0, 1f, 2f - 1f, 3f\n"
		     ".popsection\n"
		     ".pushsection .text.rgc_rseq, \"ax\"\n"
		     ".byte 0x0f, 0xb9, 0x3d\n"
		     ".long 0x53053053\n"
		     "3: jmp %l[failed]\n"
		     ".popsection\n"
		     "leaq 4b(%%rip), %%rax\n"
		     "movq %%rax, %%fs:(%[offset])\n"
		     "1: cmpq $0, %[permit]\n"
		     "je %l[failed]\n"
		     "cmpq %[from], %[word]\n"
		     "jne %l[failed]\n"
		     "movq %[to], %[word]\n"
		     "2:\n"
		     :
		     : [offset] "r"(RGC_READ_RACY(&rgc_rseq_offset)), [permit] "m"(*permit),
		       [word] "m"(*word), [from] "er"(from), [to] "er"(to)
		     : "rax", "cc", "memory"
		     : failed);
	return true;
failed:
#endif
	(void)permit, (void)word, (void)from, (void)to;
	return false;
}
