/* SPDX-License-Identifier: BSD-2-Clause */
/* The little of the HSA runtime's interface that we use, so that no ROCm is needed to build. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RGC_HSA_LIBRARY "libhsa-runtime64.so.1"

enum { /* hsa_status_t */
	RGC_HSA_SUCCESS = 0,
	RGC_HSA_BREAK = 1,
	RGC_HSA_INVALID_ALLOCATION = 0x1003,
	RGC_HSA_NOT_INITIALIZED = 0x100b,
};

enum { /* hsa_amd_pointer_type_t */
	RGC_HSA_POINTER_UNKNOWN = 0,
	RGC_HSA_POINTER_ALLOCATED = 1,
	RGC_HSA_POINTER_LOCKED = 2,
	RGC_HSA_POINTER_GRAPHICS = 3,
	RGC_HSA_POINTER_IPC = 4,
};

enum {
	RGC_HSA_AGENT_DEVICE = 17, /* hsa_agent_info_t */
	RGC_HSA_DEVICE_GPU = 1,	   /* hsa_device_type_t */
};

struct rgc_hsa_agent {
	uint64_t handle;
};

/* The start of hsa_amd_pointer_info_t. The runtime fills in no more than `size` bytes. */
struct rgc_hsa_pointer {
	uint32_t size;
	uint32_t type;
	void *base, *host_base;
	size_t len;
	void *user_data;
	struct rgc_hsa_agent owner;
};

struct rgc_hsa_driver {
	uint32_t (*init)(void);
	uint32_t (*shut_down)(void);
	uint32_t (*iterate_agents)(uint32_t (*visit)(struct rgc_hsa_agent agent, void *arg),
				   void *arg);
	uint32_t (*agent_info)(struct rgc_hsa_agent agent, uint32_t attribute, void *value);
	uint32_t (*pointer_info)(const void *ptr, struct rgc_hsa_pointer *info,
				 void *(*alloc)(size_t), uint32_t *count,
				 struct rgc_hsa_agent **agents);
	uint32_t (*register_callback)(void *ptr, void (*freed)(void *ptr, void *arg), void *arg);
	uint32_t (*deregister_callback)(void *ptr, void (*freed)(void *ptr, void *arg));
	/* NULL in an old runtime */
	uint32_t (*export_dmabuf)(const void *ptr, size_t len, int *fd, uint64_t *offset);
	uint32_t (*close_dmabuf)(int fd);
};

/* NULL if there is none. Loaded once, for good, and never started by us. */
const struct rgc_hsa_driver *rgc_hsa_driver(void);
