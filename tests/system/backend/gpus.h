/* SPDX-License-Identifier: BSD-2-Clause */
/* Each vendor's stand-in runtime behind one set of calls. */
#ifndef GPUS_H
#define GPUS_H

#include "support.h"

struct gpu {
	const char *name;
	uint32_t kind;
	/* Whole pages of device 0. What has just been freed comes back at the same address. */
	uintptr_t (*alloc)(size_t len);
	void (*free)(uintptr_t addr);
	void (*write)(uintptr_t addr, const void *bytes, size_t len);
};

extern const struct gpu gpus[];
extern const size_t gpu_count;
#define CUDA_GPU (&gpus[0])

void gpus_start(void);
/* The write() of memory that the processor can touch. */
void gpu_write_mapped(uintptr_t addr, const void *bytes, size_t len);

/* Gives each word of the range a value that tells its address and this call. Returns its seed. */
uint64_t gpu_fill(const struct gpu *gpu, uintptr_t addr, size_t len);
/* Whether `bytes` are what that call left at `addr`. */
bool gpu_was_filled_with(uint64_t seed, uintptr_t addr, const void *bytes, size_t len);

#endif
