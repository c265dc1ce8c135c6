/* SPDX-License-Identifier: BSD-2-Clause */
/* The address space, and the physical memory behind it. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

#define FIRST_ADDRESS 0x480000000000ULL

/* In order of address. None overlap. */
struct span_list {
	struct span **spans;
	size_t count;
};

static struct span_list memory, reservations;
static size_t used[STANDIN_CUDA_DEVICES];
static unsigned long long last_id;

unsigned long long new_id(void)
{
	return ++last_id;
}

rgc_cu_ptr round_up(rgc_cu_ptr value, rgc_cu_ptr align)
{
	return (value + align - 1) / align * align;
}

static int new_memfd(size_t size)
{
	int memfd = memfd_create("cuda-standin", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (memfd < 0)
		return -1;
	if (ftruncate(memfd, (off_t)size) || fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK)) {
		close(memfd);
		return -1;
	}
	return memfd;
}

struct backing *new_backing(int memfd, size_t size, int device)
{
	struct backing *backing;

	if (memfd < 0)
		memfd = new_memfd(size);
	if (memfd < 0)
		return NULL;
	backing = size <= DEVICE_BYTES - used[device] ? malloc(sizeof(*backing)) : NULL;
	if (!backing) {
		close(memfd);
		return NULL;
	}
	*backing = (struct backing){ memfd, size, new_id(), device, RGC_CU_LOCATION_DEVICE, 1 };
	used[device] += size;
	return backing;
}

void put_backing(struct backing *backing)
{
	if (!backing || --backing->refs)
		return;
	used[backing->device] -= backing->size;
	close(backing->memfd);
	free(backing);
}

size_t bytes_in_use(int device)
{
	return used[device];
}

/* The place of the first that ends after `ptr`. */
static size_t place_of(const struct span_list *list, rgc_cu_ptr ptr)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (list->spans[middle]->end <= ptr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct span *first_in(const struct span_list *list, rgc_cu_ptr start, rgc_cu_ptr end)
{
	size_t place = place_of(list, start);

	return place < list->count && list->spans[place]->start < end ? list->spans[place] : NULL;
}

struct span *first_span(rgc_cu_ptr start, rgc_cu_ptr end)
{
	return first_in(&memory, start, end);
}

struct span *reservation_at(rgc_cu_ptr ptr)
{
	return first_in(&reservations, ptr, ptr + 1);
}

struct span *live_span(rgc_cu_ptr ptr)
{
	struct span *span = first_span(ptr, ptr + 1);

	return span && !span->freed_async ? span : NULL;
}

static struct span *first_live(rgc_cu_ptr start, rgc_cu_ptr end)
{
	struct span *span;

	while ((span = first_span(start, end)) && span->freed_async)
		start = span->end;
	return span;
}

rgc_cu_ptr free_blocks(size_t size)
{
	rgc_cu_ptr start = FIRST_ADDRESS;
	const struct span *taken;

	size = round_up(size, BLOCK);
	while ((taken = first_in(&reservations, start, start + size)) ||
	       (taken = first_live(start, start + size)))
		start = round_up(taken->end, BLOCK);
	return start;
}

/* What a new allocation leaves of memory that was freed in stream order is still undefined. */
static void reuse(rgc_cu_ptr start, rgc_cu_ptr end)
{
	struct span *span;

	while ((span = first_span(start, end))) {
		struct span before = *span, after = *span;

		before.end = start;
		after.start = end;
		remove_span(span);
		if (before.start < before.end)
			add_span(&before)->id = before.id;
		if (after.start < after.end)
			add_span(&after)->id = after.id;
	}
}

struct span *add_span(const struct span *model)
{
	struct span_list *list = model->use == RESERVED ? &reservations : &memory;
	struct span *span = malloc(sizeof(*span));
	size_t place;

	reuse(model->start, model->end);
	list->spans = reallocarray(list->spans, list->count + 1, sizeof(struct span *));
	if (!span || !list->spans)
		abort();
	*span = *model;
	span->id = new_id();
	if (!span->pages)
		span->pages = span->id;
	if (span->backing)
		span->backing->refs++;
	place = place_of(list, span->start);
	memmove(list->spans + place + 1, list->spans + place,
		(list->count++ - place) * sizeof(struct span *));
	list->spans[place] = span;
	return span;
}

void remove_span(struct span *span)
{
	struct span_list *list = span->use == RESERVED ? &reservations : &memory;
	size_t place = place_of(list, span->start);

	memmove(list->spans + place, list->spans + place + 1,
		(--list->count - place) * sizeof(struct span *));
	put_backing(span->backing);
	free(span);
}

uint64_t standin_cuda_pages(rgc_cu_ptr ptr, size_t size)
{
	const rgc_cu_ptr end = ptr + size;
	const struct span *span;
	uint64_t pages = 0;

	lock_standin();
	for (; ptr < end && (span = live_span(ptr)); ptr = span->end)
		pages = pages * 0x100000001b3 + span->pages;
	unlock_standin();
	return ptr < end ? 0 : pages;
}

bool standin_cuda_piece_at(rgc_cu_ptr ptr, struct standin_cuda_piece *piece)
{
	const struct span *span;

	piece->memfd = -1;
	lock_standin();
	span = live_span(ptr);
	if (span && span->backing) {
		piece->memfd = fcntl(span->backing->memfd, F_DUPFD_CLOEXEC, 0);
		piece->offset = span->offset + ptr - span->start;
		piece->size = span->end - ptr;
	}
	unlock_standin();
	return piece->memfd >= 0;
}
