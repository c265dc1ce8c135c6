/* SPDX-License-Identifier: BSD-2-Clause */
/* No cache. With a device that does nothing, this is what the harness itself costs. */
#ifndef SUBJECT_NONE_H
#define SUBJECT_NONE_H

#include "device.h"

typedef uint64_t handle;

static inline handle get(void *addr, size_t len)
{
	/* The compiler must work out the arguments, as it does for a call. */
	__asm__ volatile("" : : "r"(addr), "r"(len) : "memory");
	return device_reg(addr, len);
}

static inline void put(handle key)
{
	device_dereg(key);
}

static inline uint64_t key_of(handle key)
{
	return key;
}

#endif
