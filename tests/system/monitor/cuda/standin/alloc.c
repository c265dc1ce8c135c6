/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocations of device memory, plain and in stream order, and copies to and from them. */
#include <unistd.h>

#include "internal.h"

#define GRAIN 512

/* Takes the lowest gap in a block that holds others of this kind, if there is one. */
static bool share_block(struct span *model, size_t size)
{
	const struct span *span;
	rgc_cu_ptr next = 0;

	while ((span = first_span(next, ~0ULL))) {
		const rgc_cu_ptr block = span->start - span->offset;
		rgc_cu_ptr start = block;
		const struct span *taken;

		next = span->end;
		if (span->use != model->use || span->context != model->context ||
		    span->device != model->device || !span->backing || span->backing->size != BLOCK)
			continue;
		while ((taken = first_span(start, start + size)) && start + size <= block + BLOCK)
			start = round_up(taken->end, GRAIN);
		if (start + size <= block + BLOCK) {
			model->start = start;
			model->offset = start - block;
			model->backing = span->backing;
			model->backing->refs++;
			return true;
		}
		next = block + BLOCK;
	}
	return false;
}

static int allocate(enum use use, rgc_cu_ptr *ptr, size_t size)
{
	struct span model = { .use = use };
	int ret = begin_call_in_context();

	if (ret)
		return ret;
	if (!size || size > DEVICE_BYTES)
		return end_call(size ? RGC_CU_OUT_OF_MEMORY : RGC_CU_INVALID_VALUE);
	model.device = current_context()->device;
	if (use == PLAIN || use == MANAGED)
		model.context = current_context();
	if (size >= BLOCK || !share_block(&model, size)) {
		model.start = free_blocks(size);
		model.backing = new_backing(-1, round_up(size, BLOCK), model.device);
	}
	if (!model.backing)
		return end_call(RGC_CU_OUT_OF_MEMORY);
	model.end = model.start + size;
	*ptr = add_span(&model)->start;
	put_backing(model.backing);
	return end_call(RGC_CU_SUCCESS);
}

static int release(rgc_cu_ptr ptr, bool in_stream_order)
{
	int ret = begin_call_in_context();
	struct span *span;

	if (ret)
		return ret;
	span = live_span(ptr);
	if (!span || span->start != ptr || span->use > GRAPH)
		return end_call(RGC_CU_INVALID_VALUE);
	if (in_stream_order) {
		span->freed_async = true;
		put_backing(span->backing);
		span->backing = NULL;
	} else {
		remove_span(span);
	}
	return end_call(RGC_CU_SUCCESS);
}

int cuMemAlloc_v2(rgc_cu_ptr *ptr, size_t size)
{
	return allocate(PLAIN, ptr, size);
}

int cuMemAllocManaged(rgc_cu_ptr *ptr, size_t size, unsigned flags)
{
	return flags ? allocate(MANAGED, ptr, size) : RGC_CU_INVALID_VALUE;
}

int cuMemAllocAsync(rgc_cu_ptr *ptr, size_t size, void *stream)
{
	(void)stream;
	return allocate(option(STANDIN_CUDA_GRAPH_MEMORY) ? GRAPH : POOLED, ptr, size);
}

int cuMemFree_v2(rgc_cu_ptr ptr)
{
	return release(ptr, false);
}

/* It takes what cuMemAlloc() gave, too. */
int cuMemFreeAsync(rgc_cu_ptr ptr, void *stream)
{
	(void)stream;
	return release(ptr, true);
}

int cuMemGetInfo_v2(size_t *unused, size_t *total)
{
	int ret = begin_call_in_context();

	if (ret)
		return ret;
	*total = DEVICE_BYTES;
	*unused = DEVICE_BYTES - bytes_in_use(current_context()->device);
	return end_call(RGC_CU_SUCCESS);
}

/* One of `from` and `to` is NULL. */
static int copy(rgc_cu_ptr ptr, const char *from, char *to, size_t size)
{
	int ret = begin_call_in_context();

	if (ret)
		return ret;
	for (size_t done = 0; done < size;) {
		const struct span *span = live_span(ptr + done);
		size_t part = size - done;
		ssize_t moved;
		off_t offset;

		if (!span || !span->backing)
			return end_call(RGC_CU_INVALID_VALUE);
		if (part > span->end - (ptr + done))
			part = span->end - (ptr + done);
		offset = (off_t)(span->offset + ptr + done - span->start);
		moved = from ? pwrite(span->backing->memfd, from + done, part, offset)
			     : pread(span->backing->memfd, to + done, part, offset);
		if (moved <= 0)
			return end_call(RGC_CU_INVALID_VALUE);
		done += (size_t)moved;
	}
	return end_call(RGC_CU_SUCCESS);
}

int cuMemcpyHtoD_v2(rgc_cu_ptr to, const void *from, size_t size)
{
	return from ? copy(to, from, NULL, size) : RGC_CU_INVALID_VALUE;
}

int cuMemcpyDtoH_v2(void *to, rgc_cu_ptr from, size_t size)
{
	return to ? copy(from, NULL, to, size) : RGC_CU_INVALID_VALUE;
}
