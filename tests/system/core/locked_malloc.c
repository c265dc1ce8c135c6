/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The least forgiving allocator, to preload: one lock, held across a mmap() or munmap() in every
 * call. It aborts if it is re-entered, as it would be by a hook that allocated.
 */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct header {
	void *mapping;
	size_t mapped, size;
};

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void enter(void)
{
	if (pthread_mutex_lock(&lock))
		abort();
}

void *memalign(size_t align, size_t size)
{
	size_t mapped = size + align + sizeof(struct header);
	char *mapping, *block;

	enter();
	mapping = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_mutex_unlock(&lock);
	if (mapping == MAP_FAILED)
		return NULL;
	block = mapping + sizeof(struct header);
	block += -(uintptr_t)block % align;
	((struct header *)block)[-1] = (struct header){ mapping, mapped, size };
	return block;
}

void free(void *block)
{
	const struct header *header = block;

	if (!block)
		return;
	enter();
	munmap(header[-1].mapping, header[-1].mapped);
	pthread_mutex_unlock(&lock);
}

void *malloc(size_t size)
{
	return memalign(16, size);
}

void *calloc(size_t count, size_t size)
{
	return memalign(16, count * size);
}

void *aligned_alloc(size_t align, size_t size)
{
	return memalign(align, size);
}

int posix_memalign(void **block, size_t align, size_t size)
{
	*block = memalign(align, size);
	return *block ? 0 : ENOMEM;
}

void *realloc(void *block, size_t size)
{
	const struct header *header = block;
	void *larger = malloc(size);

	if (larger && block) {
		memcpy(larger, block, size < header[-1].size ? size : header[-1].size);
		free(block);
	}
	return larger;
}

size_t malloc_usable_size(void *block)
{
	return block ? ((const struct header *)block)[-1].size : 0;
}
