/* SPDX-License-Identifier: BSD-2-Clause */
/* The little of the CUDA driver's interface that we use, so that no toolkit is needed to build. */
#pragma once

#include <stddef.h>

#define RGC_CU_LIBRARY "libcuda.so.1"

typedef unsigned long long rgc_cu_ptr; /* CUdeviceptr */

enum { /* CUresult */
	RGC_CU_SUCCESS = 0,
	RGC_CU_INVALID_VALUE = 1,
	RGC_CU_NOT_INITIALIZED = 3,
	RGC_CU_STUB_LIBRARY = 34,
	RGC_CU_NO_DEVICE = 100,
	RGC_CU_INVALID_CONTEXT = 201,
	RGC_CU_NOT_SUPPORTED = 801,
};

enum { /* CUpointer_attribute */
	RGC_CU_MEMORY_TYPE = 2,
	RGC_CU_SYNC_MEMOPS = 6,
	RGC_CU_BUFFER_ID = 7,
	RGC_CU_IS_MANAGED = 8,
	RGC_CU_DEVICE_ORDINAL = 9,
	RGC_CU_RANGE_START = 11,
	RGC_CU_RANGE_SIZE = 12,
	RGC_CU_MAPPING_SIZE = 18,
	RGC_CU_MAPPING_START = 19,
};

enum { /* CUmemorytype */
	RGC_CU_TYPE_HOST = 1,
	RGC_CU_TYPE_DEVICE = 2,
};

struct rgc_cuda_driver {
	int (*get_attribute)(void *value, int attribute, rgc_cu_ptr ptr);
	int (*set_attribute)(const void *value, int attribute, rgc_cu_ptr ptr);
	int (*get_address_range)(rgc_cu_ptr *start, size_t *size, rgc_cu_ptr ptr);
};

/* NULL if there is none. Loaded once, for good, and never initialised by us. */
const struct rgc_cuda_driver *rgc_cuda_driver(void);
