/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of the stand-in for libhsa-runtime64.so.1, and what a test can see of it. */
#pragma once

#include "monitor/rocm/driver.h"

enum {
	STANDIN_HSA_INVALID_ARGUMENT = 0x1001,
	STANDIN_HSA_INVALID_AGENT = 0x1004,
	STANDIN_HSA_OUT_OF_RESOURCES = 0x1008,
	STANDIN_HSA_DEVICE_CPU = 0,
	STANDIN_HSA_POOL_ALLOC_ALLOWED = 5,
};

struct standin_hsa_pool {
	uint64_t handle;
};

/* clang-format off */
#define HSA_CALLS(X) \
	X(hsa_init, (void)) \
	X(hsa_shut_down, (void)) \
	X(hsa_iterate_agents, (uint32_t (*visit)(struct rgc_hsa_agent, void *), void *arg)) \
	X(hsa_agent_get_info, (struct rgc_hsa_agent agent, uint32_t attribute, void *value)) \
	X(hsa_amd_memory_pool_allocate, \
	  (struct standin_hsa_pool pool, size_t len, uint32_t flags, void **ptr)) \
	X(hsa_amd_agent_iterate_memory_pools, (struct rgc_hsa_agent agent, \
	   uint32_t (*visit)(struct standin_hsa_pool, void *), void *arg)) \
	X(hsa_amd_memory_pool_get_info, \
	  (struct standin_hsa_pool pool, uint32_t attribute, void *value)) \
	X(hsa_amd_memory_pool_free, (void *ptr)) \
	X(hsa_amd_memory_lock, \
	  (void *host, size_t len, struct rgc_hsa_agent *agents, int count, void **ptr)) \
	X(hsa_amd_memory_unlock, (void *host)) \
	X(hsa_amd_pointer_info, (const void *ptr, struct rgc_hsa_pointer *info, \
	   void *(*alloc)(size_t), uint32_t *count, struct rgc_hsa_agent **agents)) \
	X(hsa_amd_register_deallocation_callback, \
	  (void *ptr, void (*call)(void *, void *), void *arg)) \
	X(hsa_amd_deregister_deallocation_callback, (void *ptr, void (*call)(void *, void *))) \
	X(hsa_amd_portable_export_dmabuf, (const void *ptr, size_t len, int *fd, uint64_t *offset)) \
	X(hsa_amd_portable_close_dmabuf, (int fd))
/* clang-format on */

#ifndef __cplusplus
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define HSA_DECLARE(name, parameters) uint32_t name parameters;
HSA_CALLS(HSA_DECLARE)

/* The agents are a CPU, a GPU, a CPU and a GPU. Each has one pool, whose handle is its own. */
#define STANDIN_HSA_HOST_POOL ((struct standin_hsa_pool){ 1 })
#define STANDIN_HSA_GPU_POOL(gpu) ((struct standin_hsa_pool){ 2 + 2 * (gpu) })

struct standin_hsa {
	_Atomic long starts, references, queries, callbacks, exports;
	_Atomic int no_dmabufs; /* as on an old kernel */
	/* Each runs once, with no lock held. */
	void (*_Atomic before_register)(void);
	void (*_Atomic before_callbacks)(
		void); /* in a free, whose allocation is unlisted by then */
};

extern struct standin_hsa standin_hsa;

/*
 * Memory that refuses callbacks, of any pointer type. Virtual memory has been reported as unknown
 * and as allocated. An owner of 0 is a hidden GPU. It lasts until the runtime shuts down.
 */
void *standin_hsa_import(size_t len, uint32_t type, uint64_t owner);
#endif
