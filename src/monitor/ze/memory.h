/* SPDX-License-Identifier: BSD-2-Clause */
/* What Level Zero says of an address. */
#pragma once

#include "monitor/ze/drivers.h"

/* Device memory that is only ever freed whole: an allocation, or one mapping of a reservation. */
struct rgc_ze_allocation {
	const struct rgc_ze_driver *driver;
	struct rgc_range range;
	uint64_t id, page_size;
	bool id_is_unique; /* while an address has this id, it has the same pages */
	bool pooled;	   /* the id is that of a larger block, of which this is a part */
};

int rgc_ze_memory_of(const void *addr, uint32_t *memory);

/* -EFAULT: no driver knows the address; -ENOTSUP: it is host or shared memory. */
int rgc_ze_allocation_at(uintptr_t addr, struct rgc_ze_allocation *allocation);

/* Whether the driver still says the same of `addr`, which is in the allocation. */
bool rgc_ze_is_unchanged(const struct rgc_ze_allocation *allocation, uintptr_t addr);

/* The same by its id alone, for memory that the host may be freeing. In doubt, true. */
bool rgc_ze_may_be_unchanged(const struct rgc_ze_allocation *allocation, uintptr_t addr);

int rgc_ze_export_dmabuf(uintptr_t addr, size_t len, int *fd, uint64_t *offset);
