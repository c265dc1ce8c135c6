/* SPDX-License-Identifier: BSD-2-Clause */
/* What every subject registers with. By default it does nothing but count. */
#ifndef DEVICE_H
#define DEVICE_H

#include "bench.h"

struct device_calls {
	uint64_t regs, deregs;
};

/* By thread, so that counting is one instruction. */
extern _Thread_local struct device_calls device_calls;
/* How long each registration by this thread sleeps. */
extern _Thread_local long device_delay_ns;
extern bool device_pins;

/* From now on, pin with io_uring: at most `bytes` at a time, on one thread. */
void device_start_pinning(size_t bytes);
/* Has the kernel write zeros through a pin. */
void device_transfer(uint64_t key, void *addr, size_t len);

/* One more ring, apart from the above, that any thread may pin in. */
int device_open_ring(void);
/* A length of 0 empties the slot. Returns 0 or a negative errno. */
int device_pin_in_ring(int ring_fd, unsigned slot, uintptr_t addr, size_t len);

uint64_t device_reg_for_real(void *addr, size_t len);
void device_unpin(uint64_t key);

static inline uint64_t device_reg(void *addr, size_t len)
{
	device_calls.regs++;
	if (unlikely(device_pins || device_delay_ns))
		return device_reg_for_real(addr, len);
	return 0;
}

static inline void device_dereg(uint64_t key)
{
	device_calls.deregs++;
	if (unlikely(device_pins))
		device_unpin(key);
}

#endif
