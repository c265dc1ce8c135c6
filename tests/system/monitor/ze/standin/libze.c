/* SPDX-License-Identifier: BSD-2-Clause */
/* A stand-in for Level Zero's loader, after its headers and the behaviour of Intel's driver. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../../../device/arena.h"
#include "ze_calls.h"

#define POOL ((size_t)4 << 20)
#define GRANULE ((size_t)512)
#define GPUS 2
#define TILES 2

struct ze_block {
	struct ze_block *next;
	struct block block;
	size_t len;
	uint64_t id;
	uint32_t type;
	void *context, *device;
	bool mapped;
	int exported; /* the driver's own descriptor, or -1 */
	size_t exports;
	size_t *parts; /* of a pool: the length of the part that starts at each granule */
};

struct standin_ze standin_ze;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct arena arena;
static struct ze_block *blocks;
static uint32_t last_id;
static _Thread_local long queries;
static atomic_bool have_vpu, have_gpu, destroyed;
/* Their addresses are the handles. */
static char gpu_driver, vpu_driver, vpu, gpus[GPUS], tiles[GPUS][TILES];

static void destroy(void)
{
	destroyed = true;
}

static bool is_running(void)
{
	if (destroyed)
		abort(); /* An old loader uses what it has freed. */
	return have_vpu || have_gpu;
}

static uint32_t leave(uint32_t result)
{
	pthread_mutex_unlock(&lock);
	return result;
}

static void run_once(void (*_Atomic *hook)(void))
{
	void (*run)(void) = atomic_exchange(hook, NULL);

	if (run)
		run();
}

static uint32_t list(uint32_t *count, void **to, void *const *from, uint32_t have)
{
	if (!is_running())
		return RGC_ZE_UNINITIALIZED;
	for (uint32_t i = 0; to && i < *count && i < have; i++)
		to[i] = from[i];
	if (!*count || *count > have)
		*count = have;
	return RGC_ZE_SUCCESS;
}

long standin_ze_own_queries(void)
{
	return queries;
}

uint32_t zeInit(uint32_t flags)
{
	standin_ze.inits++;
	if (flags != STANDIN_ZE_INIT_VPU_ONLY && !have_gpu) {
		atexit(destroy);
		have_gpu = true;
	}
	have_vpu = standin_ze.vpu_first;
	return is_running() ? RGC_ZE_SUCCESS : RGC_ZE_UNINITIALIZED;
}

uint32_t zeDriverGet(uint32_t *count, void **drivers)
{
	void *const all[] = { &vpu_driver, &gpu_driver };

	return list(count, drivers, all + !have_vpu, have_vpu + have_gpu);
}

uint32_t zeDriverGetProperties(void *driver, struct rgc_ze_driver_properties *properties)
{
	if (!driver || properties->stype != RGC_ZE_DRIVER_PROPERTIES)
		return STANDIN_ZE_INVALID_ARGUMENT;
	properties->version = 0x01030000 + (standin_ze.ids == STANDIN_ZE_IDS_COUNTED	? 33276
					    : standin_ze.ids == STANDIN_ZE_IDS_REPEATED ? 29735
											: 27642);
	if (standin_ze.version)
		properties->version = standin_ze.version;
	return RGC_ZE_SUCCESS;
}

uint32_t zeDeviceGet(void *driver, uint32_t *count, void **devices)
{
	void *const all[] = { &vpu, &gpus[0], &gpus[1] };

	return driver == &gpu_driver ? list(count, devices, all + 1, GPUS)
				     : list(count, devices, all, 1);
}

uint32_t zeDeviceGetSubDevices(void *device, uint32_t *count, void **subdevices)
{
	const size_t gpu = device == &gpus[1];
	void *const all[] = { &tiles[gpu][0], &tiles[gpu][1] };

	return list(count, subdevices, all, device == &gpus[gpu] ? TILES : 0);
}

uint32_t zeDeviceGetProperties(void *device, struct rgc_ze_device_properties *properties)
{
	if (!device || properties->stype != RGC_ZE_DEVICE_PROPERTIES)
		return STANDIN_ZE_INVALID_ARGUMENT;
	*properties = (struct rgc_ze_device_properties){
		.stype = properties->stype,
		.type = device == &vpu ? STANDIN_ZE_DEVICE_VPU : RGC_ZE_DEVICE_GPU,
		.vendor = standin_ze.ids == STANDIN_ZE_IDS_FOREIGN ? 0x1234 : 0x8086,
	};
	return RGC_ZE_SUCCESS;
}

uint32_t zeContextCreate(void *driver, const struct rgc_ze_context_desc *desc, void **context)
{
	if (!is_running())
		return RGC_ZE_UNINITIALIZED;
	if (driver != &gpu_driver || desc->stype != RGC_ZE_CONTEXT_DESC)
		return STANDIN_ZE_INVALID_ARGUMENT;
	*context = malloc(1);
	standin_ze.contexts++;
	return RGC_ZE_SUCCESS;
}

uint32_t zeContextDestroy(void *context)
{
	free(context);
	standin_ze.contexts--;
	return RGC_ZE_SUCCESS;
}

static uint64_t next_id(const struct ze_block *block)
{
	if (standin_ze.ids == STANDIN_ZE_IDS_ADDRESSES)
		return (uintptr_t)block->block.start;
	if (standin_ze.ids == STANDIN_ZE_IDS_FOREIGN)
		return (size_t)(block->block.start - arena.start) / ARENA_UNIT;
	if (block->mapped && standin_ze.ids == STANDIN_ZE_IDS_UNSET)
		return UINT32_MAX;
	return block->mapped && standin_ze.ids == STANDIN_ZE_IDS_REPEATED ? last_id++ : ++last_id;
}

static struct ze_block *add(struct ze_block like, size_t offset)
{
	struct ze_block *block = malloc(sizeof(*block));

	if (!block || !arena_map(&arena, like.len, offset, &like.block)) {
		free(block);
		return NULL;
	}
	*block = like;
	block->id = next_id(block);
	block->exported = -1;
	block->next = blocks;
	blocks = block;
	return block;
}

static char *take_part(struct ze_block *pool, size_t len)
{
	size_t start = 0;

	for (size_t at = 0; at < POOL / GRANULE;) {
		if (pool->parts[at]) {
			start = at += arena_round(pool->parts[at], GRANULE) / GRANULE;
		} else if ((++at - start) * GRANULE >= len) {
			pool->parts[start] = len;
			return pool->block.start + start * GRANULE;
		}
	}
	return NULL;
}

static void *allocate_pooled(struct ze_block like)
{
	const size_t len = like.len;
	struct ze_block *pool;
	char *part;

	for (pool = blocks; pool; pool = pool->next)
		if (pool->parts && pool->device == like.device && (part = take_part(pool, len)))
			return part;
	like.len = POOL;
	like.parts = calloc(POOL / GRANULE, sizeof(*like.parts));
	pool = like.parts ? add(like, 0) : NULL;
	if (!pool)
		free(like.parts);
	return pool ? take_part(pool, len) : NULL;
}

static uint32_t allocate(struct ze_block like, size_t offset, void **ptr)
{
	const struct ze_block *block;

	if (!is_running())
		return RGC_ZE_UNINITIALIZED;
	if (!like.len || !like.context)
		return STANDIN_ZE_INVALID_ARGUMENT;
	pthread_mutex_lock(&lock);
	if (like.type == RGC_ZE_MEMORY_DEVICE && !like.mapped && like.len <= STANDIN_ZE_POOLED &&
	    standin_ze.ids != STANDIN_ZE_IDS_ADDRESSES) {
		*ptr = allocate_pooled(like);
	} else {
		block = add(like, offset);
		*ptr = block ? block->block.start : NULL;
	}
	return leave(*ptr ? RGC_ZE_SUCCESS : STANDIN_ZE_OUT_OF_DEVICE_MEMORY);
}

static struct ze_block wish(uint32_t type, void *context, void *device, size_t len)
{
	return (struct ze_block){ .type = type, .context = context, .device = device, .len = len };
}

uint32_t zeMemAllocDevice(void *context, const void *desc, size_t len, size_t align, void *device,
			  void **ptr)
{
	(void)desc, (void)align;
	return allocate(wish(RGC_ZE_MEMORY_DEVICE, context, device, len), 0, ptr);
}

uint32_t zeMemAllocHost(void *context, const void *desc, size_t len, size_t align, void **ptr)
{
	(void)desc, (void)align;
	return allocate(wish(RGC_ZE_MEMORY_HOST, context, NULL, len), 0, ptr);
}

uint32_t zeMemAllocShared(void *context, const void *desc, const void *host_desc, size_t len,
			  size_t align, void *device, void **ptr)
{
	(void)desc, (void)host_desc, (void)align;
	return allocate(wish(RGC_ZE_MEMORY_SHARED, context, device, len), 0, ptr);
}

void *standin_ze_map(void *context, void *device, size_t len, size_t offset)
{
	struct ze_block like = wish(RGC_ZE_MEMORY_DEVICE, context, device, len);
	void *ptr = NULL;

	like.mapped = true;
	allocate(like, offset, &ptr);
	return ptr;
}

static struct ze_block **link_of(const void *context, const void *ptr)
{
	struct ze_block **link = &blocks;

	while (*link && ((uintptr_t)ptr - (uintptr_t)(*link)->block.start >= (*link)->len ||
			 (standin_ze.strict_contexts && (*link)->context != context)))
		link = &(*link)->next;
	return link;
}

/* The allocation in a block that holds `ptr`, or NULL if that is a free part of a pool. */
static char *base_of(const struct ze_block *block, const char *ptr, size_t *len)
{
	size_t at = (size_t)(ptr - block->block.start) / GRANULE;

	*len = block->len;
	if (!block->parts)
		return block->block.start;
	while (at && !block->parts[at])
		at--;
	*len = block->parts[at];
	return ptr < block->block.start + at * GRANULE + *len ? block->block.start + at * GRANULE
							      : NULL;
}

static void close_export(struct ze_block *block)
{
	if (block->exported >= 0 && close(block->exported))
		abort(); /* Somebody else has closed it. */
	block->exported = -1;
	block->exports = 0;
}

/* A pool stays. Each free of a part takes back one export of it, and the last closes the fd. */
uint32_t zeMemFree(void *context, void *ptr)
{
	struct ze_block **link, *block;
	size_t len;

	if (!is_running())
		return RGC_ZE_UNINITIALIZED;
	pthread_mutex_lock(&lock);
	link = link_of(context, ptr);
	block = *link;
	if (!block || base_of(block, ptr, &len) != ptr)
		return leave(STANDIN_ZE_INVALID_ARGUMENT);
	if (block->parts) {
		block->parts[(size_t)((char *)ptr - block->block.start) / GRANULE] = 0;
		if (block->exports && !--block->exports)
			close_export(block);
		return leave(RGC_ZE_SUCCESS);
	}
	*link = block->next;
	close_export(block);
	arena_unmap(&arena, &block->block);
	free(block);
	return leave(RGC_ZE_SUCCESS);
}

static uint32_t export_block(struct ze_block *block, struct rgc_ze_export_fd *export)
{
	if (export->stype != RGC_ZE_EXPORT_FD || export->flags != RGC_ZE_DMA_BUF)
		return STANDIN_ZE_INVALID_ARGUMENT;
	if (block->type == RGC_ZE_MEMORY_SHARED)
		return STANDIN_ZE_UNSUPPORTED_FEATURE;
	if (block->exported < 0 && standin_ze.split_over_tiles) {
		block->exported = memfd_create("first tile", MFD_CLOEXEC);
		if (ftruncate(block->exported, (off_t)(block->len / TILES)))
			abort();
	} else if (block->exported < 0) {
		block->exported = fcntl(block->block.fd, F_DUPFD_CLOEXEC, 0);
	}
	block->exports++;
	export->fd = block->exported;
	return RGC_ZE_SUCCESS;
}

uint32_t zeMemGetAllocProperties(void *context, const void *ptr,
				 struct rgc_ze_allocation_properties *properties, void **device)
{
	static uint64_t unspecified_id;
	uint32_t result = RGC_ZE_SUCCESS;
	struct ze_block *block;

	run_once(&standin_ze.before_query);
	queries++;
	if (!is_running())
		return RGC_ZE_UNINITIALIZED;
	if (standin_ze.lost)
		return STANDIN_ZE_DEVICE_LOST;
	if (!ptr || !properties)
		return STANDIN_ZE_INVALID_NULL_POINTER;
	if (!context || properties->stype != RGC_ZE_ALLOCATION_PROPERTIES)
		return STANDIN_ZE_INVALID_ARGUMENT;
	pthread_mutex_lock(&lock);
	block = *link_of(context, ptr);
	/* An unknown pointer gets the answer before it, but for the type. */
	properties->type = block ? block->type : RGC_ZE_MEMORY_UNKNOWN;
	properties->id = unspecified_id = block ? block->id : unspecified_id;
	properties->page_size = ARENA_UNIT;
	if (block && device)
		*device = block->device;
	if (block && properties->next)
		result = export_block(block, properties->next);
	pthread_mutex_unlock(&lock);
	if (properties->next)
		run_once(&standin_ze.after_export);
	return result;
}

uint32_t zeMemGetAddressRange(void *context, const void *ptr, void **base, size_t *len)
{
	const struct ze_block *block;
	size_t found_len;
	char *found;

	queries++;
	if (!is_running())
		return RGC_ZE_UNINITIALIZED;
	pthread_mutex_lock(&lock);
	block = *link_of(context, ptr);
	found = block ? base_of(block, ptr, &found_len) : NULL;
	if (!found)
		return leave(STANDIN_ZE_INVALID_ARGUMENT);
	if (base)
		*base = found;
	if (len)
		*len = found_len;
	return leave(RGC_ZE_SUCCESS);
}

uint32_t zeVirtualMemGetAccessAttribute(void *context, const void *ptr, size_t len,
					uint32_t *access, size_t *out_len)
{
	const struct ze_block *block;

	if (!is_running())
		return RGC_ZE_UNINITIALIZED;
	pthread_mutex_lock(&lock);
	block = *link_of(context, ptr);
	if (!block || !block->mapped)
		return leave(STANDIN_ZE_INVALID_ARGUMENT);
	*access = 1;
	*out_len = len;
	return leave(RGC_ZE_SUCCESS);
}
