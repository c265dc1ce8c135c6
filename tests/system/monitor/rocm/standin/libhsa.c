/* SPDX-License-Identifier: BSD-2-Clause */
/* A stand-in for the HSA runtime, after AMD's headers and the behaviour of their runtime. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../../../device/arena.h"
#include "hsa_api.h"

#define AGENTS 4
#define GRANULE ((size_t)4096)
#define SHARED_BLOCK ((size_t)2 << 20)

struct callback {
	struct callback *next;
	void *ptr, *arg;
	void (*call)(void *ptr, void *arg);
};

/* Small allocations share one. */
struct hsa_block {
	struct hsa_block *next;
	struct block block;
	uint64_t owner;
	size_t users;
	bool shared, taken[SHARED_BLOCK / GRANULE];
};

struct allocation {
	struct allocation *next;
	char *start;
	size_t asked, len;
	uint32_t type;
	uint64_t owner;
	bool from_pool;
	struct hsa_block *block; /* NULL if it is locked */
	struct callback *callbacks;
};

struct standin_hsa standin_hsa;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct arena arena;
static struct hsa_block *blocks;
static struct allocation *allocations;

static bool enter(void)
{
	pthread_mutex_lock(&lock);
	if (standin_hsa.references)
		return true;
	pthread_mutex_unlock(&lock);
	return false;
}

static uint32_t leave(uint32_t status)
{
	pthread_mutex_unlock(&lock);
	return status;
}

static void run_once(void (*_Atomic *hook)(void))
{
	void (*run)(void) = atomic_exchange(hook, NULL);

	if (run)
		run();
}

static bool is_gpu(uint64_t agent)
{
	return agent % 2 == 0;
}

static struct allocation **link_of(const void *ptr)
{
	struct allocation **link = &allocations;

	while (*link && (uintptr_t)ptr - (uintptr_t)(*link)->start >= (*link)->len)
		link = &(*link)->next;
	return link;
}

static void mark(const struct allocation *allocation, bool taken)
{
	struct hsa_block *block = allocation->block;

	for (size_t at = 0; block->shared && at < allocation->len; at += GRANULE)
		block->taken[(size_t)(allocation->start + at - block->block.start) / GRANULE] =
			taken;
}

static char *room_in(const struct hsa_block *block, size_t len)
{
	size_t end = 0, run = 0;

	for (; end < SHARED_BLOCK / GRANULE && run < len; end++)
		run = block->taken[end] ? 0 : run + GRANULE;
	return run < len ? NULL : block->block.start + end * GRANULE - run;
}

static bool place(struct allocation *allocation)
{
	const bool small = allocation->from_pool && allocation->len < SHARED_BLOCK;
	struct hsa_block *block = small ? blocks : NULL;

	for (; block; block = block->next)
		if (block->shared && block->owner == allocation->owner &&
		    (allocation->start = room_in(block, allocation->len)))
			break;
	if (!block) {
		block = calloc(1, sizeof(*block));
		if (!block ||
		    !arena_map(&arena, small ? SHARED_BLOCK : allocation->len, 0, &block->block)) {
			free(block);
			return false;
		}
		block->owner = allocation->owner;
		block->shared = small;
		block->next = blocks;
		blocks = block;
		allocation->start = block->block.start;
	}
	block->users++;
	allocation->block = block;
	mark(allocation, true);
	return true;
}

static void *add(void *locked, size_t len, uint32_t type, uint64_t owner, bool from_pool)
{
	struct allocation *allocation = malloc(sizeof(*allocation));

	if (!allocation)
		return NULL;
	*allocation = (struct allocation){ .next = allocations,
					   .start = locked,
					   .asked = len,
					   .len = locked ? len : arena_round(len, GRANULE),
					   .type = type,
					   .owner = owner,
					   .from_pool = from_pool };
	if (!locked && !place(allocation)) {
		free(allocation);
		return NULL;
	}
	allocations = allocation;
	return allocation->start;
}

/* It is unlisted already. */
static void discard(struct allocation *allocation)
{
	struct hsa_block *block = allocation->block, **link = &blocks;

	for (struct callback *next; allocation->callbacks; allocation->callbacks = next) {
		next = allocation->callbacks->next;
		free(allocation->callbacks);
		standin_hsa.callbacks--;
	}
	if (block)
		mark(allocation, false);
	free(allocation);
	if (!block || --block->users)
		return;
	while (*link != block)
		link = &(*link)->next;
	*link = block->next;
	arena_unmap(&arena, &block->block);
	free(block);
}

uint32_t hsa_init(void)
{
	pthread_mutex_lock(&lock);
	standin_hsa.starts += standin_hsa.references++ == 0;
	return leave(RGC_HSA_SUCCESS);
}

/* The last one frees everything, and calls nothing back. */
uint32_t hsa_shut_down(void)
{
	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	if (--standin_hsa.references)
		return leave(RGC_HSA_SUCCESS);
	for (struct allocation *next; allocations; allocations = next) {
		next = allocations->next;
		discard(allocations);
	}
	return leave(RGC_HSA_SUCCESS);
}

uint32_t hsa_iterate_agents(uint32_t (*visit)(struct rgc_hsa_agent, void *), void *arg)
{
	uint32_t status = standin_hsa.references ? RGC_HSA_SUCCESS : RGC_HSA_NOT_INITIALIZED;

	for (uint64_t handle = 1; status == RGC_HSA_SUCCESS && handle <= AGENTS; handle++)
		status = visit((struct rgc_hsa_agent){ handle }, arg);
	return status;
}

uint32_t hsa_agent_get_info(struct rgc_hsa_agent agent, uint32_t attribute, void *value)
{
	if (!standin_hsa.references)
		return RGC_HSA_NOT_INITIALIZED;
	if (!agent.handle || agent.handle > AGENTS)
		return STANDIN_HSA_INVALID_AGENT;
	if (attribute != RGC_HSA_AGENT_DEVICE || !value)
		return STANDIN_HSA_INVALID_ARGUMENT;
	*(uint32_t *)value = is_gpu(agent.handle) ? RGC_HSA_DEVICE_GPU : STANDIN_HSA_DEVICE_CPU;
	return RGC_HSA_SUCCESS;
}

uint32_t hsa_amd_agent_iterate_memory_pools(struct rgc_hsa_agent agent,
					    uint32_t (*visit)(struct standin_hsa_pool, void *),
					    void *arg)
{
	return visit((struct standin_hsa_pool){ agent.handle }, arg);
}

uint32_t hsa_amd_memory_pool_get_info(struct standin_hsa_pool pool, uint32_t attribute, void *value)
{
	if (!pool.handle || attribute != STANDIN_HSA_POOL_ALLOC_ALLOWED)
		return STANDIN_HSA_INVALID_ARGUMENT;
	*(bool *)value = true;
	return RGC_HSA_SUCCESS;
}

uint32_t hsa_amd_memory_pool_allocate(struct standin_hsa_pool pool, size_t len, uint32_t flags,
				      void **ptr)
{
	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	if (!len || !ptr || flags || !pool.handle || pool.handle > AGENTS)
		return leave(STANDIN_HSA_INVALID_ARGUMENT);
	*ptr = add(NULL, len, RGC_HSA_POINTER_ALLOCATED, pool.handle, true);
	return leave(*ptr ? RGC_HSA_SUCCESS : STANDIN_HSA_OUT_OF_RESOURCES);
}

/* Unlists it, calls back with no lock held, and only then gives up its pages and its address. */
uint32_t hsa_amd_memory_pool_free(void *ptr)
{
	struct allocation **link, *allocation;

	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	link = link_of(ptr);
	allocation = *link;
	if (!allocation || allocation->start != ptr || !allocation->from_pool)
		return leave(ptr ? RGC_HSA_INVALID_ALLOCATION : RGC_HSA_SUCCESS);
	*link = allocation->next;
	pthread_mutex_unlock(&lock);

	run_once(&standin_hsa.before_callbacks);
	for (struct callback *callback = allocation->callbacks; callback; callback = callback->next)
		callback->call(callback->ptr, callback->arg);

	pthread_mutex_lock(&lock);
	discard(allocation);
	return leave(RGC_HSA_SUCCESS);
}

uint32_t hsa_amd_memory_lock(void *host, size_t len, struct rgc_hsa_agent *agents, int count,
			     void **ptr)
{
	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	if (!host || !len || !ptr || !agents != !count)
		return leave(STANDIN_HSA_INVALID_ARGUMENT);
	*ptr = add(host, len, RGC_HSA_POINTER_LOCKED, 1, false);
	return leave(*ptr ? RGC_HSA_SUCCESS : STANDIN_HSA_OUT_OF_RESOURCES);
}

uint32_t hsa_amd_memory_unlock(void *host)
{
	struct allocation **link, *allocation;

	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	link = link_of(host);
	allocation = *link;
	if (allocation && allocation->type == RGC_HSA_POINTER_LOCKED) {
		*link = allocation->next;
		discard(allocation);
	}
	return leave(RGC_HSA_SUCCESS);
}

void *standin_hsa_import(size_t len, uint32_t type, uint64_t owner)
{
	void *ptr = NULL;

	if (enter()) {
		ptr = add(NULL, len, type, owner, false);
		leave(0);
	}
	return ptr;
}

/* Only the bytes that were asked for are known, though the rest of the granule takes callbacks. */
uint32_t hsa_amd_pointer_info(const void *ptr, struct rgc_hsa_pointer *info, void *(*alloc)(size_t),
			      uint32_t *count, struct rgc_hsa_agent **agents)
{
	struct rgc_hsa_pointer answer = { 0 };
	const struct allocation *allocation;

	standin_hsa.queries++;
	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	if (!ptr || !info || !info->size || alloc || count || agents)
		return leave(STANDIN_HSA_INVALID_ARGUMENT);
	answer.size = info->size < sizeof(answer) ? info->size : sizeof(answer);
	allocation = *link_of(ptr);
	if (allocation && (const char *)ptr < allocation->start + allocation->asked) {
		answer.type = allocation->type;
		answer.base = answer.host_base = allocation->start;
		answer.len = allocation->asked;
		answer.owner.handle = allocation->owner;
	}
	memcpy(info, &answer, answer.size);
	return leave(RGC_HSA_SUCCESS);
}

uint32_t hsa_amd_register_deallocation_callback(void *ptr, void (*call)(void *, void *), void *arg)
{
	struct allocation *allocation;
	struct callback *callback;

	run_once(&standin_hsa.before_register);
	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	if (!ptr || !call)
		return leave(STANDIN_HSA_INVALID_ARGUMENT);
	allocation = *link_of(ptr);
	if (!allocation || !allocation->from_pool)
		return leave(RGC_HSA_INVALID_ALLOCATION);
	callback = malloc(sizeof(*callback));
	if (!callback)
		return leave(STANDIN_HSA_OUT_OF_RESOURCES);
	*callback = (struct callback){ allocation->callbacks, ptr, arg, call };
	allocation->callbacks = callback;
	standin_hsa.callbacks++;
	return leave(RGC_HSA_SUCCESS);
}

/* Drops every match, whatever its data. */
uint32_t hsa_amd_deregister_deallocation_callback(void *ptr, void (*call)(void *, void *))
{
	uint32_t status = STANDIN_HSA_INVALID_ARGUMENT;
	struct allocation *allocation;

	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	allocation = *link_of(ptr);
	if (!allocation)
		return leave(status);
	for (struct callback **link = &allocation->callbacks, *callback; (callback = *link);) {
		if (callback->ptr != ptr || callback->call != call) {
			link = &callback->next;
			continue;
		}
		*link = callback->next;
		free(callback);
		standin_hsa.callbacks--;
		status = RGC_HSA_SUCCESS;
	}
	return leave(status);
}

/* The dmabuf is the whole block's, and keeps its pages after a free. */
uint32_t hsa_amd_portable_export_dmabuf(const void *ptr, size_t len, int *fd, uint64_t *offset)
{
	const struct allocation *allocation;

	if (!enter())
		return RGC_HSA_NOT_INITIALIZED;
	if (!ptr || !len || !fd || !offset)
		return leave(STANDIN_HSA_INVALID_ARGUMENT);
	allocation = *link_of(ptr);
	if (!allocation || !allocation->block ||
	    len > (size_t)(allocation->start + allocation->len - (const char *)ptr))
		return leave(RGC_HSA_INVALID_ALLOCATION);
	if (allocation->type == RGC_HSA_POINTER_IPC)
		abort(); /* The runtime follows a null pointer. */
	if (!allocation->from_pool)
		return leave(RGC_HSA_INVALID_ALLOCATION);
	if (!is_gpu(allocation->owner))
		return leave(STANDIN_HSA_INVALID_AGENT);
	*fd = standin_hsa.no_dmabufs ? -1 : fcntl(allocation->block->block.fd, F_DUPFD_CLOEXEC, 0);
	if (*fd < 0)
		return leave(STANDIN_HSA_OUT_OF_RESOURCES);
	*offset = (uint64_t)((const char *)ptr - allocation->block->block.start);
	standin_hsa.exports++;
	return leave(RGC_HSA_SUCCESS);
}

uint32_t hsa_amd_portable_close_dmabuf(int fd)
{
	if (close(fd))
		abort();
	standin_hsa.exports--;
	return RGC_HSA_SUCCESS;
}
