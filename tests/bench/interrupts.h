/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef INTERRUPTS_H
#define INTERRUPTS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * How often other CPUs have interrupted this one to run a function: for a membarrier(), or to wake
 * a thread on it, such as a monitor's. It leaves out TLB shootdowns, which a page change causes
 * with no cache. Any process can add to the count. Returns false if the kernel does not give it.
 */
bool count_interruptions(int cpu, int64_t *count);

#endif
