/* SPDX-License-Identifier: BSD-2-Clause */
/* What the stand-in's files share. One lock guards it all, and every function here needs it. */
#pragma once

#include "standin_cuda.h"

#pragma GCC visibility push(hidden)

#define BLOCK STANDIN_CUDA_BLOCK
#define DEVICE_BYTES ((size_t)80 << 30)

/* The release that it plays: attributes that came later are invalid values. */
extern const int driver_version;

struct context {
	int device;
	unsigned flags;
	unsigned refs; /* 0: destroyed, or a primary context that is not active */
};

/* Physical memory: a handle of cuMemCreate(), or the blocks under allocations. */
struct backing {
	int memfd;
	size_t size;
	unsigned long long id;
	int device, location_type;
	unsigned refs;
};

enum use {
	PLAIN,
	MANAGED,
	POOLED,
	GRAPH,
	MAPPED,
	IMPORTED, /* by cuIpcOpenMemHandle() */
	HOST_ALLOCATED,
	HOST_REGISTERED,
	RESERVED,
};

/* An allocation, a mapping or a reservation. A pointer to one lasts until it is removed. */
struct span {
	enum use use;
	rgc_cu_ptr start, end;
	unsigned long long id;
	uint64_t pages; /* what standin_cuda_pages() tells apart */
	int device;
	struct context *context; /* NULL for memory that no context owns */
	struct backing *backing; /* NULL for host memory and reservations */
	uint64_t offset;	 /* of `start` in the backing */
	unsigned sync_memops;
	bool freed_async; /* it still answers with its old id, until its address is reused */
};

/* call.c */

/* Counts a call and takes the lock. Returns a CUresult, and holds the lock only if that is 0. */
int begin_call(void);
/* The same, and fails unless the thread has a current context. */
int begin_call_in_context(void);
/* Drops the lock and returns `result`. */
int end_call(int result);
/* The lock alone, for what is not a driver call. */
void lock_standin(void);
void unlock_standin(void);
int option(enum standin_cuda_option which);
void undefined_query(rgc_cu_ptr ptr);

/* context.c */

struct context *current_context(void);

/* spans.c */

unsigned long long new_id(void);
rgc_cu_ptr round_up(rgc_cu_ptr value, rgc_cu_ptr align);
/* With one reference, or NULL. Given a `memfd` other than -1, it takes that over. */
struct backing *new_backing(int memfd, size_t size, int device);
void put_backing(struct backing *backing);
size_t bytes_in_use(int device);

/* The lowest whole blocks that are free. */
rgc_cu_ptr free_blocks(size_t size);
/* Adds a copy with a new id, and new `pages` if those are 0. It takes a reference to the backing.
 */
struct span *add_span(const struct span *model);
void remove_span(struct span *span);
/* The first that overlaps the range, or NULL. Memory that is `freed_async` counts. */
struct span *first_span(rgc_cu_ptr start, rgc_cu_ptr end);
struct span *reservation_at(rgc_cu_ptr ptr);
/* The memory at `ptr` that has not been freed, or NULL. */
struct span *live_span(rgc_cu_ptr ptr);

#pragma GCC visibility pop
