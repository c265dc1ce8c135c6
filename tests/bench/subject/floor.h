/* SPDX-License-Identifier: BSD-2-Clause */
/* The floor: the least that a thread-safe cache in a shared library can do. See libfloor.c. */
#ifndef SUBJECT_FLOOR_H
#define SUBJECT_FLOOR_H

#include "bench.h"

struct floor_region {
	_Alignas(64) uintptr_t start;
	uintptr_t end;
	uint64_t key;
};

typedef struct floor_region *handle;

int floor_open(size_t limit, uint64_t (*reg)(void *addr, size_t len), void (*dereg)(uint64_t key));
int floor_get(uintptr_t addr, size_t len, handle *region);
void floor_put(handle region);

static inline handle get(void *addr, size_t len)
{
	handle region;
	int err = floor_get((uintptr_t)addr, len, &region);

	if (unlikely(err))
		fail("floor_get: error %d", err);
	return region;
}

static inline void put(handle region)
{
	floor_put(region);
}

static inline uint64_t key_of(handle region)
{
	return region->key;
}

#endif
