/* SPDX-License-Identifier: BSD-2-Clause */
/* The little of Level Zero's interface that we use, so that none of it is needed to build. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RGC_ZE_LIBRARY "libze_loader.so.1"

enum { /* ze_result_t */
	RGC_ZE_SUCCESS = 0,
	RGC_ZE_UNINITIALIZED = 0x78000001,
};

enum { /* ze_structure_type_t */
	RGC_ZE_DRIVER_PROPERTIES = 0x1,
	RGC_ZE_DEVICE_PROPERTIES = 0x3,
	RGC_ZE_CONTEXT_DESC = 0xd,
	RGC_ZE_ALLOCATION_PROPERTIES = 0x17,
	RGC_ZE_EXPORT_FD = 0x1a,
};

enum { /* ze_memory_type_t */
	RGC_ZE_MEMORY_UNKNOWN = 0,
	RGC_ZE_MEMORY_HOST = 1,
	RGC_ZE_MEMORY_DEVICE = 2,
	RGC_ZE_MEMORY_SHARED = 3,
};

enum {
	RGC_ZE_DEVICE_GPU = 1, /* ze_device_type_t */
	RGC_ZE_DMA_BUF = 2,    /* ze_external_memory_type_flag_t */
};

struct rgc_ze_driver_properties {
	uint32_t stype;
	void *next;
	uint8_t uuid[16];
	uint32_t version;
};

struct rgc_ze_device_properties {
	uint32_t stype;
	void *next;
	uint32_t type, vendor;
	uint64_t rest[43];
};

struct rgc_ze_context_desc {
	uint32_t stype;
	const void *next;
	uint32_t flags;
};

struct rgc_ze_allocation_properties {
	uint32_t stype;
	void *next;
	uint32_t type;
	uint64_t id, page_size;
};

struct rgc_ze_export_fd {
	uint32_t stype;
	const void *next;
	uint32_t flags;
	int fd;
};

/* Every handle is a pointer. */
struct rgc_ze_loader {
	uint32_t (*get_drivers)(uint32_t *count, void **drivers);
	uint32_t (*driver_properties)(void *driver, struct rgc_ze_driver_properties *properties);
	uint32_t (*get_devices)(void *driver, uint32_t *count, void **devices);
	uint32_t (*get_subdevices)(void *device, uint32_t *count, void **subdevices);
	uint32_t (*device_properties)(void *device, struct rgc_ze_device_properties *properties);
	uint32_t (*create_context)(void *driver, const struct rgc_ze_context_desc *desc,
				   void **context);
	uint32_t (*destroy_context)(void *context);
	uint32_t (*allocation_properties)(void *context, const void *ptr,
					  struct rgc_ze_allocation_properties *properties,
					  void **device);
	uint32_t (*address_range)(void *context, const void *ptr, void **base, size_t *len);
	uint32_t (*virtual_access)(void *context, const void *ptr, size_t len, uint32_t *access,
				   size_t *out_len);
};

/* NULL if there is none. Loaded once, for good, and never initialised by us. */
const struct rgc_ze_loader *rgc_ze_loader(void);
