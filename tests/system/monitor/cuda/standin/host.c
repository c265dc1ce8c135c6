/* SPDX-License-Identifier: BSD-2-Clause */
/* Pinned host memory. Its id stays whatever the program does to the pages. */
#include <sys/mman.h>

#include "internal.h"

static int add_host_span(enum use use, void *ptr, size_t size)
{
	const struct span model = {
		.use = use,
		.start = (uintptr_t)ptr,
		.end = (uintptr_t)ptr + size,
		.device = current_context()->device,
		.context = current_context(),
	};

	if (!size || first_span(model.start, model.end))
		return RGC_CU_INVALID_VALUE;
	add_span(&model);
	return RGC_CU_SUCCESS;
}

static int remove_host_span(enum use use, void *ptr)
{
	int ret = begin_call();
	struct span *span;
	size_t size;

	if (ret)
		return ret;
	span = live_span((uintptr_t)ptr);
	if (!span || span->use != use || span->start != (uintptr_t)ptr)
		return end_call(RGC_CU_INVALID_VALUE);
	size = span->end - span->start;
	remove_span(span);
	end_call(RGC_CU_SUCCESS);
	if (use == HOST_ALLOCATED)
		munmap(ptr, size);
	return RGC_CU_SUCCESS;
}

int cuMemHostAlloc(void **ptr, size_t size, unsigned flags)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int ret;

	(void)flags;
	if (pages == MAP_FAILED)
		return RGC_CU_OUT_OF_MEMORY;
	ret = begin_call_in_context();
	if (!ret)
		ret = end_call(add_host_span(HOST_ALLOCATED, pages, size));
	if (ret)
		munmap(pages, size);
	else
		*ptr = pages;
	return ret;
}

int cuMemAllocHost_v2(void **ptr, size_t size)
{
	return cuMemHostAlloc(ptr, size, 0);
}

int cuMemFreeHost(void *ptr)
{
	return remove_host_span(HOST_ALLOCATED, ptr);
}

int cuMemHostRegister_v2(void *ptr, size_t size, unsigned flags)
{
	int ret = begin_call_in_context();

	(void)flags;
	return ret ? ret : end_call(add_host_span(HOST_REGISTERED, ptr, size));
}

int cuMemHostUnregister(void *ptr)
{
	return remove_host_span(HOST_REGISTERED, ptr);
}
