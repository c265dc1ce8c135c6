/* SPDX-License-Identifier: BSD-2-Clause */
/* The driver calls with which the tests allocate. The stand-in and the real driver have them all.
 */
#ifndef CUDA_API_H
#define CUDA_API_H

#include "monitor/cuda/driver.h"

struct cu_allocation_properties { /* CUmemAllocationProp */
	int type;		  /* 1: pinned */
	int handle_types;
	int location_type; /* 1: a device */
	int location;
	void *win32_metadata;
	unsigned char flags[8];
};

#define CU_CALLS(X)                                                                                \
	X(cuInit, (unsigned flags))                                                                \
	X(cuDeviceGetCount, (int *count))                                                          \
	X(cuDevicePrimaryCtxRetain, (void **context, int device))                                  \
	X(cuCtxSetCurrent, (void *context))                                                        \
	X(cuMemAlloc_v2, (rgc_cu_ptr * ptr, size_t size))                                          \
	X(cuMemAllocManaged, (rgc_cu_ptr * ptr, size_t size, unsigned flags))                      \
	X(cuMemFree_v2, (rgc_cu_ptr ptr))                                                          \
	X(cuMemAllocHost_v2, (void **ptr, size_t size))                                            \
	X(cuMemFreeHost, (void *ptr))                                                              \
	X(cuMemAddressReserve, (rgc_cu_ptr * ptr, size_t size, size_t align, rgc_cu_ptr hint,      \
				unsigned long long flags))                                         \
	X(cuMemAddressFree, (rgc_cu_ptr ptr, size_t size))                                         \
	X(cuMemCreate,                                                                             \
	  (unsigned long long *handle, size_t size,                                                \
	   const struct cu_allocation_properties *properties, unsigned long long flags))           \
	X(cuMemRelease, (unsigned long long handle))                                               \
	X(cuMemMap, (rgc_cu_ptr ptr, size_t size, size_t offset, unsigned long long handle,        \
		     unsigned long long flags))                                                    \
	X(cuMemUnmap, (rgc_cu_ptr ptr, size_t size))                                               \
	X(cuMemGetAddressRange_v2, (rgc_cu_ptr * start, size_t * size, rgc_cu_ptr ptr))            \
	X(cuPointerGetAttribute, (void *value, int attribute, rgc_cu_ptr ptr))                     \
	X(cuPointerSetAttribute, (const void *value, int attribute, rgc_cu_ptr ptr))

#endif
