/* SPDX-License-Identifier: BSD-2-Clause */
/* A rig with made-up GPUs, whose allocations are its buffers and are freed with no event. */
#ifndef GPU_H
#define GPU_H

#include "rig.h"

#define GPU(device) REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, device)
#define ALLOCATION (64 * PAGE)
#define ALLOCATIONS 4096

extern struct gpu {
	struct regcache_monitor_ops ops; /* a test may change them before gpu_open() */
	struct regcache_monitor *monitor;
	atomic_uint frees[ALLOCATIONS];
	size_t first_unkept, first_refused; /* by the monitor, and by the backend */
	atomic_long watches, polls;
	_Atomic uintptr_t checked_addr; /* by the last valid_part() */
	_Atomic size_t checked_len;
	void (*_Atomic in_poll)(void);

	/* The backend's */
	_Atomic size_t pinned, bar; /* device memory that is registered, and the most that can be */
	int when_full;
	atomic_ulong reg_calls;
} gpu;

#define GPU_TEST(name) cmocka_unit_test_setup_teardown(name, gpu_set_up, gpu_tear_down)

int gpu_set_up(void **state);
/* Also checks that each watch was ended. */
int gpu_tear_down(void **state);
struct regcache *gpu_open(struct rig *rig);

/* Frees it, and makes another at its address. */
void gpu_reuse(size_t number);
/* How often that had happened when the region was registered, to its first allocation. */
unsigned gpu_frees_at_reg(const struct regcache_region *region);

struct regcache_request gpu_request(uint32_t memory, size_t number, size_t offset, size_t len);
const struct regcache_region *get_request(struct rig *rig, struct regcache_request req);
/* A get and a put. True if it was a hit. */
bool request_hits(struct rig *rig, struct regcache_request req);
/* The same for the first page of each of so many allocations. Returns the number of hits. */
size_t count_gpu_hits(struct rig *rig, uint32_t memory, size_t first, size_t count);

static inline size_t registered(const struct rig *rig)
{
	return rig->counter.regs - rig->counter.deregs;
}

#endif
