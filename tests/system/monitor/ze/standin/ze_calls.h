/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of the stand-in for libze_loader.so.1, and what a test can see of it. */
#pragma once

#include <stdbool.h>

#include "monitor/ze/loader.h"

enum {
	STANDIN_ZE_DEVICE_LOST = 0x70000001,
	STANDIN_ZE_OUT_OF_DEVICE_MEMORY = 0x70000003,
	STANDIN_ZE_UNSUPPORTED_FEATURE = 0x78000003,
	STANDIN_ZE_INVALID_ARGUMENT = 0x78000004,
	STANDIN_ZE_INVALID_NULL_POINTER = 0x78000007,
	STANDIN_ZE_DEVICE_VPU = 5,
	STANDIN_ZE_INIT_VPU_ONLY = 2,
};

/* clang-format off */
#define ZE_CALLS(X) \
	X(zeInit, (uint32_t flags)) \
	X(zeDriverGet, (uint32_t *count, void **drivers)) \
	X(zeDriverGetProperties, (void *driver, struct rgc_ze_driver_properties *properties)) \
	X(zeDeviceGet, (void *driver, uint32_t *count, void **devices)) \
	X(zeDeviceGetSubDevices, (void *device, uint32_t *count, void **subdevices)) \
	X(zeDeviceGetProperties, (void *device, struct rgc_ze_device_properties *properties)) \
	X(zeContextCreate, (void *driver, const struct rgc_ze_context_desc *desc, void **context)) \
	X(zeContextDestroy, (void *context)) \
	X(zeMemAllocDevice, \
	  (void *context, const void *desc, size_t len, size_t align, void *device, void **ptr)) \
	X(zeMemAllocHost, (void *context, const void *desc, size_t len, size_t align, void **ptr)) \
	X(zeMemAllocShared, (void *context, const void *desc, const void *host_desc, size_t len, \
	   size_t align, void *device, void **ptr)) \
	X(zeMemFree, (void *context, void *ptr)) \
	X(zeMemGetAllocProperties, (void *context, const void *ptr, \
	   struct rgc_ze_allocation_properties *properties, void **device)) \
	X(zeMemGetAddressRange, (void *context, const void *ptr, void **base, size_t *len)) \
	X(zeVirtualMemGetAccessAttribute, \
	  (void *context, const void *ptr, size_t len, uint32_t *access, size_t *out_len))
/* clang-format on */

#ifndef __cplusplus
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define ZE_DECLARE(name, parameters) uint32_t name parameters;
ZE_CALLS(ZE_DECLARE)

/* Device allocations up to this size come from pools. Descriptors of allocations are ignored. */
#define STANDIN_ZE_POOLED ((size_t)1 << 20)

enum standin_ze_ids {
	STANDIN_ZE_IDS_COUNTED,
	STANDIN_ZE_IDS_ADDRESSES, /* and no pools */
	STANDIN_ZE_IDS_REPEATED,  /* a mapping repeats the id before it; the version shows it */
	STANDIN_ZE_IDS_UNSET,	  /* a mapping has none */
	STANDIN_ZE_IDS_FOREIGN,	  /* another vendor's, which depend on the address alone */
};

/* The GPU driver has two devices, with two subdevices each. */
struct standin_ze {
	/* To be set before zeInit() */
	enum standin_ze_ids ids;
	uint32_t version;     /* the driver's; 0: one that has such ids */
	bool vpu_first;	      /* another driver comes before the GPU's */
	bool strict_contexts; /* a context knows only its own memory, as the header allows */

	_Atomic long inits, contexts;
	_Atomic bool lost, split_over_tiles;
	/* Each runs once, with no lock held. */
	void (*_Atomic after_export)(void);
	void (*_Atomic before_query)(void);
};

extern struct standin_ze standin_ze;

/* How often this thread has asked about memory. */
long standin_ze_own_queries(void);

/* As zeVirtualMemMap() of physical memory from `offset` on. zeMemFree() unmaps it. */
void *standin_ze_map(void *context, void *device, size_t len, size_t offset);
#endif
