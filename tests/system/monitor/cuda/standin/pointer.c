/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions about a pointer. */
#include "internal.h"

/* Its address is the handle of each device's pool. */
static char pools[STANDIN_CUDA_DEVICES];

static int look_up(rgc_cu_ptr ptr, struct span **span)
{
	const int failure = option(STANDIN_CUDA_FAIL_QUERIES);

	if (failure)
		return failure;
	*span = first_span(ptr, ptr + 1);
	if (!current_context() && (!*span || option(STANDIN_CUDA_NEEDS_CONTEXT)))
		return RGC_CU_INVALID_CONTEXT;
	if (!*span)
		return RGC_CU_INVALID_VALUE;
	if ((*span)->freed_async)
		undefined_query(ptr);
	return RGC_CU_SUCCESS;
}

static int first_version_with(int attribute)
{
	if (attribute == RGC_CU_POOL)
		return 11030;
	return attribute >= RGC_CU_MAPPING_SIZE ? 11070 : 0;
}

static int read_attribute(const struct span *span, int attribute, void *value)
{
	const bool host = span->use == HOST_ALLOCATED || span->use == HOST_REGISTERED;
	const struct span *range = span->use == MAPPED ? reservation_at(span->start) : span;
	/* A small allocation's mapping is the block that it shares. */
	const bool in_block = span->backing && span->use != MAPPED;

	switch (attribute) {
	case RGC_CU_CONTEXT:
		*(void **)value = span->context;
		break;
	case RGC_CU_MEMORY_TYPE:
		/* A mapping is device memory wherever its pages are. */
		*(unsigned *)value = host ? RGC_CU_TYPE_HOST : RGC_CU_TYPE_DEVICE;
		break;
	case RGC_CU_SYNC_MEMOPS:
		*(unsigned *)value = span->sync_memops;
		break;
	case RGC_CU_BUFFER_ID:
		*(unsigned long long *)value = span->id;
		break;
	case RGC_CU_IS_MANAGED:
		*(unsigned *)value = span->use == MANAGED;
		break;
	case RGC_CU_DEVICE_ORDINAL:
		*(int *)value = span->device;
		break;
	case RGC_CU_IPC_CAPABLE:
		*(unsigned *)value = span->use == PLAIN;
		break;
	case RGC_CU_RANGE_START:
		*(rgc_cu_ptr *)value = range->start;
		break;
	case RGC_CU_RANGE_SIZE:
		*(size_t *)value = range->end - range->start;
		break;
	case RGC_CU_POOL:
		*(void **)value = span->use == POOLED ? &pools[span->device] : NULL;
		break;
	case RGC_CU_MAPPING_START:
		*(rgc_cu_ptr *)value = in_block ? span->start - span->offset : span->start;
		break;
	case RGC_CU_MAPPING_SIZE:
		*(size_t *)value = in_block ? span->backing->size : span->end - span->start;
		break;
	case RGC_CU_BLOCK_ID:
		*(unsigned long long *)value = span->backing ? span->backing->id : span->id;
		break;
	default:
		return RGC_CU_INVALID_VALUE;
	}
	return RGC_CU_SUCCESS;
}

int cuPointerGetAttribute(void *value, int attribute, rgc_cu_ptr ptr)
{
	int ret = begin_call();
	struct span *span;

	if (ret)
		return ret;
	ret = look_up(ptr, &span);
	if (!ret && driver_version < first_version_with(attribute))
		ret = RGC_CU_INVALID_VALUE;
	return end_call(ret ? ret : read_attribute(span, attribute, value));
}

/* An unknown pointer is no error here. Only the buffer id is provided for it. */
int cuPointerGetAttributes(unsigned count, int *attributes, void **values, rgc_cu_ptr ptr)
{
	int ret = begin_call();
	struct span *span;

	if (ret)
		return ret;
	for (unsigned i = 0; i < count && !ret; i++) {
		span = NULL;
		ret = attributes[i] > RGC_CU_POOL ? RGC_CU_INVALID_VALUE : look_up(ptr, &span);
		if (!ret) {
			ret = read_attribute(span, attributes[i], values[i]);
		} else if (!span && attributes[i] == RGC_CU_BUFFER_ID &&
			   !option(STANDIN_CUDA_FAIL_QUERIES)) {
			*(unsigned long long *)values[i] = 0;
			ret = RGC_CU_SUCCESS;
		}
	}
	return end_call(ret);
}

int cuPointerSetAttribute(const void *value, int attribute, rgc_cu_ptr ptr)
{
	int ret = begin_call();
	struct span *span;

	if (ret)
		return ret;
	ret = attribute == RGC_CU_SYNC_MEMOPS ? look_up(ptr, &span) : RGC_CU_INVALID_VALUE;
	if (ret)
		return end_call(ret);
	if (!span->context)
		return end_call(RGC_CU_NOT_SUPPORTED);
	span->sync_memops = *(const unsigned *)value;
	return end_call(RGC_CU_SUCCESS);
}

int cuMemGetAddressRange_v2(rgc_cu_ptr *start, size_t *size, rgc_cu_ptr ptr)
{
	int ret = begin_call_in_context();
	struct span *span;

	if (ret)
		return ret;
	ret = look_up(ptr, &span);
	if (ret)
		return end_call(ret == RGC_CU_INVALID_VALUE ? RGC_CU_NOT_FOUND : ret);
	if (start)
		*start = span->start;
	if (size)
		*size = span->end - span->start;
	return end_call(RGC_CU_SUCCESS);
}
