/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A chunk is an allocation, or one mapping of the virtual memory API: it is only ever freed whole.
 * Both calls work on a thread with no current context, and return a CUresult.
 */
#pragma once

#include "base/base.h"
#include "monitor/cuda/driver.h"

enum rgc_cuda_kind {
	RGC_CUDA_PLAIN,	 /* cuMemAlloc(), or another process's */
	RGC_CUDA_MAPPED, /* cuMemMap() */
	RGC_CUDA_POOLED, /* cuMemAllocAsync(), outside a graph */
	RGC_CUDA_GRAPH,	 /* a graph's, or a pool's under a driver too old to say so */
	RGC_CUDA_MANAGED,
	RGC_CUDA_HOST, /* pinned, whoever allocated it */
};

int rgc_cuda_chunk_kind(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
			enum rgc_cuda_kind *kind);
int rgc_cuda_chunk_range(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
			 struct rgc_range *range);
