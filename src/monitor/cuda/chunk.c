/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/chunk.h"

#include "monitor/cuda/context.h"

/* Memory that no context or pool owns. Only a mapping has a handle. */
static enum rgc_cuda_kind kind_by_handle(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr)
{
	struct rgc_cu_allocation_properties properties;
	enum rgc_cuda_kind kind = RGC_CUDA_MAPPED;
	unsigned long long handle;

	/* Stream-ordered memory is newer than these calls. */
	if (!driver->retain_handle || !driver->release_handle)
		return RGC_CUDA_MAPPED;
	if (driver->retain_handle(&handle, (void *)(uintptr_t)addr))
		return RGC_CUDA_GRAPH;
	if (driver->get_handle_properties && !driver->get_handle_properties(&properties, handle) &&
	    properties.location_type != RGC_CU_LOCATION_DEVICE)
		kind = RGC_CUDA_HOST;
	driver->release_handle(handle);
	return kind;
}

int rgc_cuda_chunk_kind(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
			enum rgc_cuda_kind *kind)
{
	void *pool = NULL, *owner = NULL;
	unsigned type = 0, managed = 0;
	int ret = driver->get_attribute(&type, RGC_CU_MEMORY_TYPE, addr);

	if (!ret)
		ret = driver->get_attribute(&managed, RGC_CU_IS_MANAGED, addr);
	if (ret)
		return ret;
	if (managed)
		*kind = RGC_CUDA_MANAGED;
	else if (type != RGC_CU_TYPE_DEVICE)
		*kind = RGC_CUDA_HOST;
	else if (!driver->get_attribute(&pool, RGC_CU_POOL, addr) && pool)
		*kind = RGC_CUDA_POOLED;
	else if (!driver->get_attribute(&owner, RGC_CU_CONTEXT, addr) && owner)
		*kind = RGC_CUDA_PLAIN;
	else
		*kind = kind_by_handle(driver, addr);
	return RGC_CU_SUCCESS;
}

static int range_in_context(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
			    struct rgc_range *range)
{
	rgc_cu_ptr start = 0;
	size_t size = 0;
	int ret = driver->get_address_range(&start, &size, addr);

	*range = (struct rgc_range){ start, start + size };
	return ret;
}

static int read_range(const struct rgc_cuda_driver *driver, int start_attribute, int size_attribute,
		      rgc_cu_ptr addr, struct rgc_range *range)
{
	rgc_cu_ptr start = 0;
	size_t size = 0;
	int ret = driver->get_attribute(&start, start_attribute, addr);

	if (!ret)
		ret = driver->get_attribute(&size, size_attribute, addr);
	*range = (struct rgc_range){ start, start + size };
	return ret;
}

/*
 * The "range" of a mapping is its whole reservation, and the "mapping" of a small allocation is the
 * block that it shares, so the chunk is what the two have in common.
 */
static int range_by_attributes(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
			       struct rgc_range *range)
{
	struct rgc_range mapping;
	int ret = read_range(driver, RGC_CU_MAPPING_START, RGC_CU_MAPPING_SIZE, addr, &mapping);

	if (!ret)
		ret = read_range(driver, RGC_CU_RANGE_START, RGC_CU_RANGE_SIZE, addr, range);
	if (!ret)
		*range = rgc_range_common(*range, mapping);
	return ret;
}

int rgc_cuda_chunk_range(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
			 struct rgc_range *range)
{
	struct rgc_cuda_borrowed borrowed;
	int ret = range_in_context(driver, addr, range);

	if (ret)
		ret = range_by_attributes(driver, addr, range);
	/* An old driver has no attributes for a mapping. */
	if (ret && rgc_cuda_enter(driver, addr, &borrowed) == RGC_CU_SUCCESS) {
		ret = range_in_context(driver, addr, range);
		rgc_cuda_leave(driver, &borrowed);
	}
	if (!ret && (addr < range->start || addr >= range->end))
		return RGC_CU_NOT_FOUND;
	return ret;
}
