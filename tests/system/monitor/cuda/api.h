/* SPDX-License-Identifier: BSD-2-Clause */
/* The driver calls that tests make, besides the library's. The stand-in has them all. */
#pragma once

#include "monitor/cuda/driver.h"

/* Each constant's comment is its name in cuda.h. */
enum {
	TEST_CU_PINNED = 1,		  /* CU_MEM_ALLOCATION_TYPE_PINNED */
	TEST_CU_LOCATION_HOST_NUMA = 3,	  /* CU_MEM_LOCATION_TYPE_HOST_NUMA */
	TEST_CU_P2P_TOKENS = 5,		  /* CU_POINTER_ATTRIBUTE_P2P_TOKENS */
	TEST_CU_ATTACH_GLOBAL = 1,	  /* CU_MEM_ATTACH_GLOBAL */
	TEST_CU_READ_WRITE = 3,		  /* CU_MEM_ACCESS_FLAGS_PROT_READWRITE */
	TEST_CU_CTX_BLOCKING_SYNC = 0x04, /* CU_CTX_SCHED_BLOCKING_SYNC */
	TEST_CU_CTX_FLAGS = 0xff,	  /* CU_CTX_FLAGS_MASK */
};

struct cu_access { /* CUmemAccessDesc */
	int location_type;
	int location;
	int flags;
};

/* As RGC_CU_REQUIRED_CALLS, with no name of ours. A stream is a void *. */
#define TEST_CU_CALLS(X)                                                                           \
	X(, cuInit, (unsigned flags))                                                              \
	X(, cuDriverGetVersion, (int *version))                                                    \
	X(, cuDeviceGetCount, (int *count))                                                        \
	X(, cuCtxCreate_v2, (void **context, unsigned flags, int device))                          \
	X(, cuCtxDestroy_v2, (void *context))                                                      \
	X(, cuCtxSetCurrent, (void *context))                                                      \
	X(, cuCtxSynchronize, (void))                                                              \
	X(, cuMemAlloc_v2, (rgc_cu_ptr * ptr, size_t size))                                        \
	X(, cuMemAllocManaged, (rgc_cu_ptr * ptr, size_t size, unsigned flags))                    \
	X(, cuMemFree_v2, (rgc_cu_ptr ptr))                                                        \
	X(, cuMemAllocAsync, (rgc_cu_ptr * ptr, size_t size, void *stream))                        \
	X(, cuMemFreeAsync, (rgc_cu_ptr ptr, void *stream))                                        \
	X(, cuMemAllocHost_v2, (void **ptr, size_t size))                                          \
	X(, cuMemHostAlloc, (void **ptr, size_t size, unsigned flags))                             \
	X(, cuMemFreeHost, (void *ptr))                                                            \
	X(, cuMemHostRegister_v2, (void *ptr, size_t size, unsigned flags))                        \
	X(, cuMemHostUnregister, (void *ptr))                                                      \
	X(, cuMemcpyHtoD_v2, (rgc_cu_ptr to, const void *from, size_t size))                       \
	X(, cuMemcpyDtoH_v2, (void *to, rgc_cu_ptr from, size_t size))                             \
	X(, cuMemAddressReserve,                                                                   \
	  (rgc_cu_ptr * ptr, size_t size, size_t align, rgc_cu_ptr hint,                           \
	   unsigned long long flags))                                                              \
	X(, cuMemAddressFree, (rgc_cu_ptr ptr, size_t size))                                       \
	X(, cuMemCreate,                                                                           \
	  (unsigned long long *handle, size_t size,                                                \
	   const struct rgc_cu_allocation_properties *properties, unsigned long long flags))       \
	X(, cuMemMap,                                                                              \
	  (rgc_cu_ptr ptr, size_t size, size_t offset, unsigned long long handle,                  \
	   unsigned long long flags))                                                              \
	X(, cuMemSetAccess,                                                                        \
	  (rgc_cu_ptr ptr, size_t size, const struct cu_access *access, size_t count))             \
	X(, cuMemUnmap, (rgc_cu_ptr ptr, size_t size))

#define CU_CALLS(X) RGC_CU_REQUIRED_CALLS(X) RGC_CU_OPTIONAL_CALLS(X) TEST_CU_CALLS(X)
