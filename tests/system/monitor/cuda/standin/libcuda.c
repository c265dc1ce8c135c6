/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libcuda.so.1 with two devices and no memory, after the driver API's manual. It reuses the
 * lowest free address with no event, packs small allocations into shared blocks, and never
 * reuses a buffer id.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "../api.h"

#define DECLARE(name, parameters) int name parameters;
CU_CALLS(DECLARE)

#define DEVICES 2
#define FIRST_ADDRESS 0x300000000000ULL
#define BLOCK (2ULL << 20)
#define GRAIN 512ULL
#define MAX_SPANS 256

enum use {
	FREE,
	PLAIN,
	MANAGED,
	HOST,
	RESERVED,
	MAPPED
};

struct span {
	enum use use;
	rgc_cu_ptr start, end;
	unsigned long long id;
	int device;
	unsigned sync_memops;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct span spans[MAX_SPANS];
static unsigned long long last_id;
static atomic_bool initialised;
static int contexts[DEVICES] = { 0, 1 };
static _Thread_local int *current;

/* For the tests: how often the library has asked about a pointer. */
atomic_ulong standin_queries;

static rgc_cu_ptr round_up(rgc_cu_ptr value, rgc_cu_ptr align)
{
	return (value + align - 1) / align * align;
}

/* Needs the lock. Finds either reservations or memory. */
static struct span *find(rgc_cu_ptr start, rgc_cu_ptr end, bool reservation)
{
	for (struct span *span = spans; span < spans + MAX_SPANS; span++)
		if (span->use != FREE && (span->use == RESERVED) == reservation &&
		    span->start < end && start < span->end)
			return span;
	return NULL;
}

/* With `*ptr` at 0, it chooses the address. */
static int add(enum use use, rgc_cu_ptr *ptr, size_t size, int device)
{
	rgc_cu_ptr align = use == PLAIN && size < BLOCK ? GRAIN : BLOCK, start = *ptr;
	struct span *span = spans, *taken;

	pthread_mutex_lock(&lock);
	if (!start) {
		start = FIRST_ADDRESS;
		while ((taken = find(start, start + size, true)) ||
		       (taken = find(start, start + size, false)))
			start = round_up(taken->end, align);
	}
	while (span < spans + MAX_SPANS && span->use != FREE)
		span++;
	if (span < spans + MAX_SPANS)
		*span = (struct span){ use, start, start + size, ++last_id, device, 0 };
	pthread_mutex_unlock(&lock);
	*ptr = start;
	return span < spans + MAX_SPANS ? RGC_CU_SUCCESS : RGC_CU_INVALID_VALUE;
}

static int allocate(enum use use, rgc_cu_ptr *ptr, size_t size)
{
	*ptr = 0;
	return current ? add(use, ptr, size, *current) : RGC_CU_INVALID_CONTEXT;
}

static int drop(rgc_cu_ptr ptr, bool reservation)
{
	struct span *span;
	int ret = RGC_CU_INVALID_VALUE;

	pthread_mutex_lock(&lock);
	span = find(ptr, ptr + 1, reservation);
	if (span && span->start == ptr) {
		span->use = FREE;
		ret = RGC_CU_SUCCESS;
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

/* Copies out the memory at `ptr`, and its range: the reservation if it has one, else itself. */
static int look_up(rgc_cu_ptr ptr, struct span *memory, struct span *range)
{
	struct span *span;

	standin_queries++;
	if (!initialised)
		return RGC_CU_NOT_INITIALIZED;
	pthread_mutex_lock(&lock);
	span = find(ptr, ptr + 1, false);
	if (span) {
		struct span *reservation = find(ptr, ptr + 1, true);

		*memory = *span;
		*range = reservation ? *reservation : *span;
	}
	pthread_mutex_unlock(&lock);
	return span ? RGC_CU_SUCCESS : RGC_CU_INVALID_VALUE;
}

int cuInit(unsigned flags)
{
	initialised = true;
	return flags ? RGC_CU_INVALID_VALUE : RGC_CU_SUCCESS;
}

int cuDeviceGetCount(int *count)
{
	*count = DEVICES;
	return RGC_CU_SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	*context = &contexts[device];
	return RGC_CU_SUCCESS;
}

int cuCtxSetCurrent(void *context)
{
	current = context;
	return RGC_CU_SUCCESS;
}

int cuMemAlloc_v2(rgc_cu_ptr *ptr, size_t size)
{
	return allocate(PLAIN, ptr, size);
}

int cuMemAllocManaged(rgc_cu_ptr *ptr, size_t size, unsigned flags)
{
	return flags ? allocate(MANAGED, ptr, size) : RGC_CU_INVALID_VALUE;
}

int cuMemFree_v2(rgc_cu_ptr ptr)
{
	return drop(ptr, false);
}

int cuMemAllocHost_v2(void **ptr, size_t size)
{
	rgc_cu_ptr start;
	int ret = allocate(HOST, &start, size);

	*ptr = (void *)(uintptr_t)start;
	return ret;
}

int cuMemFreeHost(void *ptr)
{
	return drop((uintptr_t)ptr, false);
}

int cuMemAddressReserve(rgc_cu_ptr *ptr, size_t size, size_t align, rgc_cu_ptr hint,
			unsigned long long flags)
{
	return align || hint || flags ? RGC_CU_NOT_SUPPORTED : allocate(RESERVED, ptr, size);
}

int cuMemAddressFree(rgc_cu_ptr ptr, size_t size)
{
	return size % BLOCK ? RGC_CU_INVALID_VALUE : drop(ptr, true);
}

/* A handle only has to remember its device. */
int cuMemCreate(unsigned long long *handle, size_t size,
		const struct cu_allocation_properties *properties, unsigned long long flags)
{
	*handle = (unsigned long long)properties->location;
	return size % BLOCK || flags ? RGC_CU_INVALID_VALUE : RGC_CU_SUCCESS;
}

int cuMemRelease(unsigned long long handle)
{
	return handle < DEVICES ? RGC_CU_SUCCESS : RGC_CU_INVALID_VALUE;
}

int cuMemMap(rgc_cu_ptr ptr, size_t size, size_t offset, unsigned long long handle,
	     unsigned long long flags)
{
	return offset || flags ? RGC_CU_INVALID_VALUE : add(MAPPED, &ptr, size, (int)handle);
}

int cuMemUnmap(rgc_cu_ptr ptr, size_t size)
{
	return size % BLOCK ? RGC_CU_INVALID_VALUE : drop(ptr, false);
}

int cuMemGetAddressRange_v2(rgc_cu_ptr *start, size_t *size, rgc_cu_ptr ptr)
{
	struct span memory, range;
	int ret = current ? look_up(ptr, &memory, &range) : RGC_CU_INVALID_CONTEXT;

	if (ret)
		return ret;
	*start = memory.start;
	*size = memory.end - memory.start;
	return RGC_CU_SUCCESS;
}

int cuPointerGetAttribute(void *value, int attribute, rgc_cu_ptr ptr)
{
	struct span memory, range;
	int ret = look_up(ptr, &memory, &range);

	if (ret)
		return ret;
	switch (attribute) {
	case RGC_CU_MEMORY_TYPE:
		*(unsigned *)value = memory.use == HOST ? RGC_CU_TYPE_HOST : RGC_CU_TYPE_DEVICE;
		break;
	case RGC_CU_SYNC_MEMOPS:
		*(unsigned *)value = memory.sync_memops;
		break;
	case RGC_CU_BUFFER_ID:
		*(unsigned long long *)value = memory.id;
		break;
	case RGC_CU_IS_MANAGED:
		*(unsigned *)value = memory.use == MANAGED;
		break;
	case RGC_CU_DEVICE_ORDINAL:
		*(int *)value = memory.device;
		break;
	case RGC_CU_RANGE_START:
		*(rgc_cu_ptr *)value = range.start;
		break;
	case RGC_CU_RANGE_SIZE:
		*(size_t *)value = range.end - range.start;
		break;
	case RGC_CU_MAPPING_START:
		*(rgc_cu_ptr *)value = memory.start / BLOCK * BLOCK;
		break;
	case RGC_CU_MAPPING_SIZE:
		*(size_t *)value = round_up(memory.end, BLOCK) - memory.start / BLOCK * BLOCK;
		break;
	default:
		return RGC_CU_INVALID_VALUE;
	}
	return RGC_CU_SUCCESS;
}

int cuPointerSetAttribute(const void *value, int attribute, rgc_cu_ptr ptr)
{
	int ret = RGC_CU_INVALID_VALUE;
	struct span *span;

	pthread_mutex_lock(&lock);
	span = find(ptr, ptr + 1, false);
	if (span && span->use == MAPPED) {
		ret = RGC_CU_NOT_SUPPORTED;
	} else if (span && attribute == RGC_CU_SYNC_MEMOPS) {
		span->sync_memops = *(const unsigned *)value;
		ret = RGC_CU_SUCCESS;
	}
	pthread_mutex_unlock(&lock);
	return ret;
}
