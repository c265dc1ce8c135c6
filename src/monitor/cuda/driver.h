/* SPDX-License-Identifier: BSD-2-Clause */
/* The little of the CUDA driver's interface that we use, so that no toolkit is needed to build. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define RGC_CU_LIBRARY "libcuda.so.1"

/* Each constant's comment is its name in cuda.h, against which a test checks it. */
enum {
	RGC_CU_SUCCESS = 0,		      /* CUDA_SUCCESS */
	RGC_CU_INVALID_VALUE = 1,	      /* CUDA_ERROR_INVALID_VALUE */
	RGC_CU_OUT_OF_MEMORY = 2,	      /* CUDA_ERROR_OUT_OF_MEMORY */
	RGC_CU_NOT_INITIALIZED = 3,	      /* CUDA_ERROR_NOT_INITIALIZED */
	RGC_CU_DEINITIALIZED = 4,	      /* CUDA_ERROR_DEINITIALIZED */
	RGC_CU_STUB_LIBRARY = 34,	      /* CUDA_ERROR_STUB_LIBRARY */
	RGC_CU_NO_DEVICE = 100,		      /* CUDA_ERROR_NO_DEVICE */
	RGC_CU_INVALID_DEVICE = 101,	      /* CUDA_ERROR_INVALID_DEVICE */
	RGC_CU_INVALID_CONTEXT = 201,	      /* CUDA_ERROR_INVALID_CONTEXT */
	RGC_CU_MAP_FAILED = 205,	      /* CUDA_ERROR_MAP_FAILED */
	RGC_CU_ALREADY_MAPPED = 208,	      /* CUDA_ERROR_ALREADY_MAPPED */
	RGC_CU_PEER_ACCESS_UNSUPPORTED = 217, /* CUDA_ERROR_PEER_ACCESS_UNSUPPORTED */
	RGC_CU_OPERATING_SYSTEM = 304,	      /* CUDA_ERROR_OPERATING_SYSTEM */
	RGC_CU_INVALID_HANDLE = 400,	      /* CUDA_ERROR_INVALID_HANDLE */
	RGC_CU_NOT_FOUND = 500,		      /* CUDA_ERROR_NOT_FOUND */
	RGC_CU_CONTEXT_IS_DESTROYED = 709,    /* CUDA_ERROR_CONTEXT_IS_DESTROYED */
	RGC_CU_TOO_MANY_PEERS = 711,	      /* CUDA_ERROR_TOO_MANY_PEERS */
	RGC_CU_NOT_SUPPORTED = 801,	      /* CUDA_ERROR_NOT_SUPPORTED */
};

enum {
	RGC_CU_CONTEXT = 1,	   /* CU_POINTER_ATTRIBUTE_CONTEXT */
	RGC_CU_MEMORY_TYPE = 2,	   /* CU_POINTER_ATTRIBUTE_MEMORY_TYPE */
	RGC_CU_SYNC_MEMOPS = 6,	   /* CU_POINTER_ATTRIBUTE_SYNC_MEMOPS */
	RGC_CU_BUFFER_ID = 7,	   /* CU_POINTER_ATTRIBUTE_BUFFER_ID */
	RGC_CU_IS_MANAGED = 8,	   /* CU_POINTER_ATTRIBUTE_IS_MANAGED */
	RGC_CU_DEVICE_ORDINAL = 9, /* CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL */
	RGC_CU_IPC_CAPABLE = 10,   /* CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE */
	RGC_CU_RANGE_START = 11,   /* CU_POINTER_ATTRIBUTE_RANGE_START_ADDR */
	RGC_CU_RANGE_SIZE = 12,	   /* CU_POINTER_ATTRIBUTE_RANGE_SIZE */
	RGC_CU_POOL = 17,	   /* CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE */
	RGC_CU_MAPPING_SIZE = 18,  /* CU_POINTER_ATTRIBUTE_MAPPING_SIZE */
	RGC_CU_MAPPING_START = 19, /* CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR */
	RGC_CU_BLOCK_ID = 20,	   /* CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID */
};

enum {
	RGC_CU_TYPE_HOST = 1,		 /* CU_MEMORYTYPE_HOST */
	RGC_CU_TYPE_DEVICE = 2,		 /* CU_MEMORYTYPE_DEVICE */
	RGC_CU_LOCATION_DEVICE = 1,	 /* CU_MEM_LOCATION_TYPE_DEVICE */
	RGC_CU_CTX_SYNC_MEMOPS = 0x80,	 /* CU_CTX_SYNC_MEMOPS */
	RGC_CU_DMABUF_SUPPORTED = 124,	 /* CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED */
	RGC_CU_HANDLE_DMABUF = 1,	 /* CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD */
	RGC_CU_CAPTURE_RELAXED = 2,	 /* CU_STREAM_CAPTURE_MODE_RELAXED */
	RGC_CU_IPC_LAZY_PEER_ACCESS = 1, /* CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS */
};

typedef unsigned long long rgc_cu_ptr; /* CUdeviceptr */

struct rgc_cu_ipc_handle { /* CUipcMemHandle */
	char reserved[64];
};

struct rgc_cu_allocation_properties { /* CUmemAllocationProp */
	int type;
	int handle_types;
	int location_type;
	int location;
	void *win32_metadata;
	unsigned char flags[8];
};

/* X(our name, the driver's symbol, parameters). Each returns a CUresult. A context is a void *. */
#define RGC_CU_REQUIRED_CALLS(X)                                                                   \
	X(get_attribute, cuPointerGetAttribute, (void *value, int attribute, rgc_cu_ptr ptr))      \
	X(set_attribute, cuPointerSetAttribute,                                                    \
	  (const void *value, int attribute, rgc_cu_ptr ptr))                                      \
	X(get_address_range, cuMemGetAddressRange_v2,                                              \
	  (rgc_cu_ptr * start, size_t * size, rgc_cu_ptr ptr))

/* NULL where the driver lacks them. */
#define RGC_CU_OPTIONAL_CALLS(X)                                                                   \
	X(get_attributes, cuPointerGetAttributes,                                                  \
	  (unsigned count, int *attributes, void **values, rgc_cu_ptr ptr))                        \
	X(get_device, cuDeviceGet, (int *device, int ordinal))                                     \
	X(get_device_attribute, cuDeviceGetAttribute, (int *value, int attribute, int device))     \
	X(get_memory_info, cuMemGetInfo_v2, (size_t * unused, size_t * total))                     \
	X(get_context, cuCtxGetCurrent, (void **context))                                          \
	X(push_context, cuCtxPushCurrent_v2, (void *context))                                      \
	X(pop_context, cuCtxPopCurrent_v2, (void **context))                                       \
	X(get_context_device, cuCtxGetDevice, (int *device))                                       \
	X(get_context_flags, cuCtxGetFlags, (unsigned *flags))                                     \
	X(set_context_flags, cuCtxSetFlags, (unsigned flags))                                      \
	X(get_primary_state, cuDevicePrimaryCtxGetState,                                           \
	  (int device, unsigned *flags, int *active))                                              \
	X(retain_primary, cuDevicePrimaryCtxRetain, (void **context, int device))                  \
	X(release_primary, cuDevicePrimaryCtxRelease_v2, (int device))                             \
	X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int *mode))                   \
	X(retain_handle, cuMemRetainAllocationHandle, (unsigned long long *handle, void *addr))    \
	X(release_handle, cuMemRelease, (unsigned long long handle))                               \
	X(get_handle_properties, cuMemGetAllocationPropertiesFromHandle,                           \
	  (struct rgc_cu_allocation_properties * properties, unsigned long long handle))           \
	X(export_range, cuMemGetHandleForAddressRange,                                             \
	  (void *handle, rgc_cu_ptr ptr, size_t size, int type, unsigned long long flags))         \
	X(ipc_get_handle, cuIpcGetMemHandle, (struct rgc_cu_ipc_handle * handle, rgc_cu_ptr ptr))  \
	X(ipc_open, cuIpcOpenMemHandle_v2,                                                         \
	  (rgc_cu_ptr * ptr, struct rgc_cu_ipc_handle handle, unsigned flags))                     \
	X(ipc_close, cuIpcCloseMemHandle, (rgc_cu_ptr ptr))

struct rgc_cuda_driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define RGC_CU_MEMBER(name, symbol, parameters) int(*name) parameters;
	RGC_CU_REQUIRED_CALLS(RGC_CU_MEMBER)
	RGC_CU_OPTIONAL_CALLS(RGC_CU_MEMBER)
#undef RGC_CU_MEMBER
};

/* NULL if there is none. It is loaded for good, and never initialised by us. */
const struct rgc_cuda_driver *rgc_cuda_load_driver(void);
/* The same, for a call that may be made at each get: it searches for the library only once. */
const struct rgc_cuda_driver *rgc_cuda_driver(void);

/* Whether a result means that the driver has no such memory, rather than that it failed. */
bool rgc_cuda_is_unknown(int result);
