/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libcuda.so.1 with two devices, after the driver API's manual, and as unfriendly as that allows.
 * It reuses the lowest free address with no event, packs small allocations into shared blocks, and
 * aborts at a query that the manual calls undefined. Device memory lives in memfds. As on a GPU,
 * the processor cannot touch its addresses, and a child that is forked after cuInit() cannot use
 * it.
 *
 * This header is for a test that links it: the driver's calls, and what only the stand-in has.
 */
#pragma once

#include <stdint.h>

#include "../api.h"

#define STANDIN_CUDA_DEVICES 2
#define STANDIN_CUDA_BLOCK ((size_t)2 << 20)

/* Part of a memfd that is sealed against shrinking, as udmabuf wants. */
struct standin_cuda_piece {
	int memfd;
	uint64_t offset, size;
};

/* Returns a new descriptor for these pieces, end to end, or -1. It must not call the stand-in. */
typedef int standin_cuda_exporter(const struct standin_cuda_piece *pieces, size_t count);

enum standin_cuda_option {
	STANDIN_CUDA_SHUT_DOWN,	      /* every call gives DEINITIALIZED, as during exit() */
	STANDIN_CUDA_NO_DMABUF,	      /* the devices do not support it */
	STANDIN_CUDA_ONE_ID,	      /* new mappings take the buffer id of their reservation */
	STANDIN_CUDA_GRAPH_MEMORY,    /* new stream-ordered allocations belong to no pool */
	STANDIN_CUDA_COUNT_UNDEFINED, /* an undefined query is counted, and does not abort */
	STANDIN_CUDA_FAIL_QUERIES,    /* pointer queries fail with this CUresult */
	STANDIN_CUDA_NEEDS_CONTEXT,   /* they fail on a thread with no context */
	STANDIN_CUDA_FIXED_FLAGS,     /* a context refuses new flags */
	STANDIN_CUDA_OPTIONS
};

#define STANDIN_CUDA_CONTROLS(X)                                                                   \
	/* Every option starts at 0. */                                                            \
	X(void, standin_cuda_set, (enum standin_cuda_option option, int value))                    \
	/* The driver calls that this thread has made, and that all threads have. */               \
	X(unsigned long, standin_cuda_calls, (void))                                               \
	X(unsigned long, standin_cuda_all_calls, (void))                                           \
	X(unsigned long, standin_cuda_undefined_queries, (void))                                   \
	/* How many contexts have ever been made, and how many exports. */                         \
	X(unsigned long, standin_cuda_contexts_made, (void))                                       \
	X(unsigned long, standin_cuda_exports, (void))                                             \
	/* A number that changes when any page behind the range does; 0 if it has a hole. */       \
	X(uint64_t, standin_cuda_pages, (rgc_cu_ptr ptr, size_t size))                             \
	/* The memfd behind `ptr`, as far as its allocation goes. The caller closes it. */         \
	X(bool, standin_cuda_piece_at, (rgc_cu_ptr ptr, struct standin_cuda_piece * piece))        \
	/* With NULL, as at first, an export is a memfd with a copy of the bytes. */               \
	X(void, standin_cuda_set_exporter, (standin_cuda_exporter * exporter))

#ifndef STANDIN_CUDA_NO_PROTOTYPES
#define STANDIN_CUDA_CALL(name, symbol, parameters) int symbol parameters;
#define STANDIN_CUDA_CONTROL(type, name, parameters) type name parameters;
CU_CALLS(STANDIN_CUDA_CALL)
STANDIN_CUDA_CONTROLS(STANDIN_CUDA_CONTROL)
#endif
