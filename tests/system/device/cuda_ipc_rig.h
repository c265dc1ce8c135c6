/* SPDX-License-Identifier: BSD-2-Clause */
/* The driver, real or not, and processes that own its memory. */
#pragma once

#include <regcache/cuda_ipc.h>

#include <pthread.h>
#include <sys/types.h>

#include "../monitor/cuda/standin/ipc.h"
#define STANDIN_CUDA_NO_PROTOTYPES
#include "../monitor/cuda/standin/standin_cuda.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define RIG_CALL(name, symbol, parameters) int(*symbol) parameters;
#define RIG_CONTROL(type, name, parameters) type(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

/* The stand-in's controls are NULL on a real driver. */
extern struct driver {
	CU_CALLS(RIG_CALL)
	STANDIN_CUDA_CONTROLS(RIG_CONTROL)
	__typeof__(standin_ipc_set) *ipc_set;
	__typeof__(standin_ipc_get) *ipc_get;
	void *context;
} cu;

/* Leaves the first device's primary context current. Returns NULL, or what is lacking. */
const char *start_driver(void);

/* An allocation in which each word holds a function of `seed` and of its offset. */
struct buffer {
	rgc_cu_ptr addr;
	size_t size;
	uint64_t seed;
	struct regcache_cuda_ipc_desc desc; /* of all of it */
};

bool fill(rgc_cu_ptr addr, size_t len, uint64_t seed, size_t offset);
bool holds(rgc_cu_ptr addr, size_t len, uint64_t seed, size_t offset);

/* This program again, run with OWNER_ARGUMENT. Any thread may ask it for things. */
struct owner {
	pid_t pid;
	int socket;
	pthread_mutex_t lock;
};

#define OWNER_ARGUMENT "--owner"

int serve_as_owner(void);
void owner_start(struct owner *owner);
void owner_stop(struct owner *owner);
struct buffer owner_alloc(struct owner *owner, size_t size);
void owner_free(struct owner *owner, const struct buffer *buffer);
struct regcache_cuda_ipc_desc owner_describe(struct owner *owner, const struct buffer *buffer,
					     size_t offset, size_t len);
bool owner_sees(struct owner *owner, const struct buffer *buffer, uint64_t seed);
