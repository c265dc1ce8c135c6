/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices, contexts, and each thread's stack of them. */
#include <stdatomic.h>

#include "internal.h"

#define MAX_CONTEXTS 256
#define MAX_DEPTH 8

/* The primary contexts come first. */
static struct context contexts[MAX_CONTEXTS];
static size_t created = STANDIN_CUDA_DEVICES;
static atomic_ulong made;
static _Thread_local struct context *stack[MAX_DEPTH];
static _Thread_local size_t depth;

struct context *current_context(void)
{
	return depth ? stack[depth - 1] : NULL;
}

static int begin_call_on_device(int device)
{
	int ret = begin_call();

	if (!ret && (device < 0 || device >= STANDIN_CUDA_DEVICES))
		return end_call(RGC_CU_INVALID_DEVICE);
	return ret;
}

static int push(struct context *context)
{
	if (!context || depth == MAX_DEPTH)
		return RGC_CU_INVALID_VALUE;
	stack[depth++] = context;
	return RGC_CU_SUCCESS;
}

/* A context takes its memory with it. */
static void destroy(struct context *context)
{
	struct span *span;
	rgc_cu_ptr next = 0;

	while ((span = first_span(next, ~0ULL))) {
		next = span->end;
		if (span->context == context)
			remove_span(span);
	}
	context->refs = 0;
	context->flags = 0;
}

int cuDeviceGetCount(int *count)
{
	int ret = begin_call();

	*count = STANDIN_CUDA_DEVICES;
	return ret ? ret : end_call(RGC_CU_SUCCESS);
}

int cuDeviceGet(int *device, int ordinal)
{
	int ret = begin_call_on_device(ordinal);

	*device = ordinal;
	return ret ? ret : end_call(RGC_CU_SUCCESS);
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
	int ret = begin_call_on_device(device);

	if (ret)
		return ret;
	if (attribute != RGC_CU_DMABUF_SUPPORTED || driver_version < 11070)
		return end_call(RGC_CU_INVALID_VALUE);
	*value = !option(STANDIN_CUDA_NO_DMABUF);
	return end_call(RGC_CU_SUCCESS);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
	int ret = begin_call_on_device(device);

	if (ret)
		return ret;
	*flags = contexts[device].flags;
	*active = contexts[device].refs > 0;
	return end_call(RGC_CU_SUCCESS);
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	int ret = begin_call_on_device(device);

	if (ret)
		return ret;
	contexts[device].device = device;
	made += contexts[device].refs++ == 0;
	*context = &contexts[device];
	return end_call(RGC_CU_SUCCESS);
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
	int ret = begin_call_on_device(device);

	if (ret)
		return ret;
	if (!contexts[device].refs)
		return end_call(RGC_CU_INVALID_CONTEXT);
	if (--contexts[device].refs == 0)
		destroy(&contexts[device]);
	return end_call(RGC_CU_SUCCESS);
}

int cuCtxCreate_v2(void **context, unsigned flags, int device)
{
	int ret = begin_call_on_device(device);

	if (ret)
		return ret;
	if (created == MAX_CONTEXTS)
		return end_call(RGC_CU_OUT_OF_MEMORY);
	contexts[created] = (struct context){ .device = device, .flags = flags, .refs = 1 };
	*context = &contexts[created++];
	made++;
	return end_call(push(*context));
}

int cuCtxDestroy_v2(void *context)
{
	int ret = begin_call();

	if (ret)
		return ret;
	if (!context)
		return end_call(RGC_CU_INVALID_VALUE);
	depth -= current_context() == context;
	destroy(context);
	return end_call(RGC_CU_SUCCESS);
}

int cuCtxGetCurrent(void **context)
{
	int ret = begin_call();

	if (ret)
		return ret;
	*context = current_context();
	return end_call(RGC_CU_SUCCESS);
}

int cuCtxSetCurrent(void *context)
{
	int ret = begin_call();

	if (ret)
		return ret;
	depth -= depth > 0;
	return end_call(context ? push(context) : RGC_CU_SUCCESS);
}

int cuCtxPushCurrent_v2(void *context)
{
	int ret = begin_call();

	return ret ? ret : end_call(push(context));
}

int cuCtxPopCurrent_v2(void **context)
{
	int ret = begin_call();

	if (ret)
		return ret;
	if (!depth)
		return end_call(RGC_CU_INVALID_CONTEXT);
	depth--;
	if (context)
		*context = stack[depth];
	return end_call(RGC_CU_SUCCESS);
}

int cuCtxGetDevice(int *device)
{
	int ret = begin_call_in_context();

	if (ret)
		return ret;
	*device = current_context()->device;
	return end_call(RGC_CU_SUCCESS);
}

int cuCtxGetFlags(unsigned *flags)
{
	int ret = begin_call_in_context();

	if (ret)
		return ret;
	*flags = current_context()->flags;
	return end_call(RGC_CU_SUCCESS);
}

int cuCtxSetFlags(unsigned flags)
{
	int ret = begin_call_in_context();

	if (ret)
		return ret;
	if (flags & ~(unsigned)TEST_CU_CTX_FLAGS || option(STANDIN_CUDA_FIXED_FLAGS))
		return end_call(RGC_CU_INVALID_VALUE);
	current_context()->flags = flags;
	return end_call(RGC_CU_SUCCESS);
}

/* Every operation is complete when its call returns. */
int cuCtxSynchronize(void)
{
	int ret = begin_call_in_context();

	return ret ? ret : end_call(RGC_CU_SUCCESS);
}

unsigned long standin_cuda_contexts_made(void)
{
	return made;
}
