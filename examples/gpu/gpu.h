/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands for the framework that owns the GPU. A program of your own would call cudaMalloc(). */
#ifndef GPU_H
#define GPU_H

#include <stddef.h>

struct gpu {
	const char *name;
	void *(*alloc)(size_t len); /* NULL on failure */
	void (*free)(void *addr);
};

/* The first GPU of any vendor. NULL, after saying what each vendor lacks, if there is none. */
const struct gpu *gpu_open(void);

#endif
