/* SPDX-License-Identifier: BSD-2-Clause */
/* The virtual memory API. It needs no context. A handle is the address of its backing. */
#include "internal.h"

static struct backing *backing_of(unsigned long long handle)
{
	return (struct backing *)(uintptr_t)handle;
}

/* Whether the range is whole mappings, end to end. */
static bool is_mapped(rgc_cu_ptr ptr, size_t size)
{
	const rgc_cu_ptr end = ptr + size;
	const struct span *span;

	while (ptr < end && (span = live_span(ptr)) && span->use == MAPPED && span->start == ptr)
		ptr = span->end;
	return size && ptr == end;
}

int cuMemAddressReserve(rgc_cu_ptr *ptr, size_t size, size_t align, rgc_cu_ptr hint,
			unsigned long long flags)
{
	struct span model = { .use = RESERVED };
	int ret = begin_call();

	(void)hint;
	if (ret)
		return ret;
	if (!size || size % BLOCK || align > BLOCK || flags)
		return end_call(RGC_CU_INVALID_VALUE);
	model.start = free_blocks(size);
	model.end = model.start + size;
	*ptr = add_span(&model)->start;
	return end_call(RGC_CU_SUCCESS);
}

int cuMemAddressFree(rgc_cu_ptr ptr, size_t size)
{
	int ret = begin_call();
	struct span *span;

	if (ret)
		return ret;
	span = reservation_at(ptr);
	if (!span || span->start != ptr || span->end != ptr + size || first_span(ptr, ptr + size))
		return end_call(RGC_CU_INVALID_VALUE);
	remove_span(span);
	return end_call(RGC_CU_SUCCESS);
}

int cuMemCreate(unsigned long long *handle, size_t size,
		const struct rgc_cu_allocation_properties *properties, unsigned long long flags)
{
	struct backing *backing;
	int ret = begin_call();

	if (ret)
		return ret;
	if (!size || size % BLOCK || flags || properties->type != TEST_CU_PINNED ||
	    properties->location < 0 || properties->location >= STANDIN_CUDA_DEVICES)
		return end_call(RGC_CU_INVALID_VALUE);
	backing = new_backing(-1, size, properties->location);
	if (!backing)
		return end_call(RGC_CU_OUT_OF_MEMORY);
	backing->location_type = properties->location_type;
	*handle = (uintptr_t)backing;
	return end_call(RGC_CU_SUCCESS);
}

int cuMemRelease(unsigned long long handle)
{
	int ret = begin_call();

	if (ret)
		return ret;
	put_backing(backing_of(handle));
	return end_call(handle ? RGC_CU_SUCCESS : RGC_CU_INVALID_VALUE);
}

int cuMemRetainAllocationHandle(unsigned long long *handle, void *addr)
{
	int ret = begin_call();
	struct span *span;

	if (ret)
		return ret;
	span = live_span((uintptr_t)addr);
	if (!span || span->use != MAPPED)
		return end_call(RGC_CU_INVALID_VALUE);
	span->backing->refs++;
	*handle = (uintptr_t)span->backing;
	return end_call(RGC_CU_SUCCESS);
}

int cuMemGetAllocationPropertiesFromHandle(struct rgc_cu_allocation_properties *properties,
					   unsigned long long handle)
{
	int ret = begin_call();

	if (ret)
		return ret;
	*properties = (struct rgc_cu_allocation_properties){
		.type = TEST_CU_PINNED,
		.location_type = backing_of(handle)->location_type,
		.location = backing_of(handle)->device,
	};
	return end_call(RGC_CU_SUCCESS);
}

int cuMemMap(rgc_cu_ptr ptr, size_t size, size_t offset, unsigned long long handle,
	     unsigned long long flags)
{
	struct span model = { .use = MAPPED, .start = ptr, .end = ptr + size };
	const struct span *reservation;
	struct span *span;
	int ret = begin_call();

	if (ret)
		return ret;
	reservation = reservation_at(ptr);
	model.backing = backing_of(handle);
	if (!handle || offset || flags || !size || (ptr | size) % BLOCK || !reservation ||
	    model.end > reservation->end || size > model.backing->size ||
	    first_span(ptr, model.end))
		return end_call(RGC_CU_INVALID_VALUE);
	model.device = model.backing->device;
	model.pages = model.backing->id;
	span = add_span(&model);
	if (option(STANDIN_CUDA_ONE_ID))
		span->id = reservation->id;
	return end_call(RGC_CU_SUCCESS);
}

int cuMemSetAccess(rgc_cu_ptr ptr, size_t size, const struct cu_access *access, size_t count)
{
	int ret = begin_call();

	if (ret)
		return ret;
	return end_call(access && count && is_mapped(ptr, size) ? RGC_CU_SUCCESS
								: RGC_CU_INVALID_VALUE);
}

int cuMemUnmap(rgc_cu_ptr ptr, size_t size)
{
	int ret = begin_call();
	struct span *span;

	if (ret)
		return ret;
	if (!is_mapped(ptr, size))
		return end_call(RGC_CU_INVALID_VALUE);
	while ((span = first_span(ptr, ptr + size)))
		remove_span(span);
	return end_call(RGC_CU_SUCCESS);
}
