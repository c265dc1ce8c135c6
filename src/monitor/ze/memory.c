/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/ze/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <regcache/ze.h>

#include "monitor/ze/drivers.h"
#include "monitor/ze/loader.h"

/* Intel's counter has 32 bits, and this is the id of what it forgot to count. */
#define NO_ID UINT32_MAX
#define EXPORT_TRIES 3

struct ze_pointer {
	const struct rgc_ze_driver *driver;
	struct rgc_ze_allocation_properties properties;
	void *device;
};

static uint32_t ask(void *context, uintptr_t addr, struct rgc_ze_allocation_properties *properties,
		    void **device)
{
	*properties =
		(struct rgc_ze_allocation_properties){ .stype = RGC_ZE_ALLOCATION_PROPERTIES };
	return rgc_ze_loader()->allocation_properties(context, (void *)addr, properties, device);
}

/* -EFAULT: no driver that is running knows it. */
static int describe(uintptr_t addr, struct ze_pointer *pointer)
{
	int err = rgc_ze_drivers(&pointer->driver);

	for (; addr && pointer->driver; pointer->driver = pointer->driver->next) {
		uint32_t result;

		pointer->device = NULL;
		result =
			ask(pointer->driver->context, addr, &pointer->properties, &pointer->device);
		if (result == RGC_ZE_SUCCESS && pointer->properties.type != RGC_ZE_MEMORY_UNKNOWN)
			return 0;
		if (result != RGC_ZE_SUCCESS && result != RGC_ZE_UNINITIALIZED)
			err = -EIO;
	}
	return err ?: -EFAULT;
}

int rgc_ze_memory_of(const void *addr, uint32_t *memory)
{
	struct ze_pointer pointer;
	uint32_t index = 0; /* shared memory may have no device */
	int err = describe((uintptr_t)addr, &pointer);

	if (err && err != -EFAULT)
		return err;
	if (err || (pointer.properties.type != RGC_ZE_MEMORY_DEVICE &&
		    pointer.properties.type != RGC_ZE_MEMORY_SHARED)) {
		*memory = REGCACHE_MEMORY_HOST;
		return 0;
	}
	for (size_t i = 0; i < pointer.driver->count; i++)
		if (pointer.driver->devices[i].handle == pointer.device)
			index = pointer.driver->devices[i].index;
	*memory = REGCACHE_MEMORY(REGCACHE_MEMORY_ZE,
				  REGCACHE_ZE_DEVICE(pointer.driver->index, index));
	return 0;
}

/* The type comes first: the id of an unknown pointer is unspecified. */
static bool has_id_of(const struct rgc_ze_allocation *allocation, uintptr_t addr)
{
	struct rgc_ze_allocation_properties now;

	return addr && ask(allocation->driver->context, addr, &now, NULL) == RGC_ZE_SUCCESS &&
	       now.type == RGC_ZE_MEMORY_DEVICE && now.id == allocation->id &&
	       now.page_size == allocation->page_size;
}

static bool read_range(void *context, uintptr_t addr, struct rgc_range *range)
{
	void *base = NULL;
	size_t len = 0;

	if (rgc_ze_loader()->address_range(context, (void *)addr, &base, &len) != RGC_ZE_SUCCESS)
		return false;
	*range = rgc_range_of((uintptr_t)base, len);
	return addr - range->start < len;
}

/* The id comes first: if the allocation is replaced during the rest, it is never unchanged. */
int rgc_ze_allocation_at(uintptr_t addr, struct rgc_ze_allocation *allocation)
{
	struct ze_pointer pointer;
	int err = describe(addr, &pointer);

	if (err)
		return err;
	if (pointer.properties.type != RGC_ZE_MEMORY_DEVICE)
		return -ENOTSUP;
	allocation->driver = pointer.driver;
	allocation->id = pointer.properties.id;
	allocation->page_size = pointer.properties.page_size;
	/* A free part of a pool has a type and an id, but no range. */
	if (!read_range(allocation->driver->context, addr, &allocation->range))
		return -EFAULT;
	/* Until September 2021 the id was the address. */
	allocation->id_is_unique = pointer.driver->counts_ids && allocation->id < NO_ID &&
				   allocation->id != allocation->range.start;
	allocation->pooled = has_id_of(allocation, allocation->range.start - 1) ||
			     has_id_of(allocation, allocation->range.end);
	return 0;
}

bool rgc_ze_is_unchanged(const struct rgc_ze_allocation *allocation, uintptr_t addr)
{
	struct rgc_range now;

	if (!has_id_of(allocation, addr))
		return false;
	return !allocation->pooled ||
	       (read_range(allocation->driver->context, addr, &now) &&
		now.start == allocation->range.start && now.end == allocation->range.end);
}

bool rgc_ze_may_be_unchanged(const struct rgc_ze_allocation *allocation, uintptr_t addr)
{
	return !allocation->driver->bears_polls || has_id_of(allocation, addr);
}

/* No call gives a pool's start, but it is the lowest address that has the pool's id. */
static uintptr_t start_of_pool(const struct rgc_ze_allocation *allocation)
{
	uintptr_t start = allocation->range.start;
	size_t step = 1;

	for (; step < start && has_id_of(allocation, start - step); step *= 2)
		start -= step;
	while (step /= 2)
		if (step < start && has_id_of(allocation, start - step))
			start -= step;
	return start;
}

/* Returns the driver's own descriptor, which it closes when it sees fit, or an error. */
static int borrow_fd(const struct rgc_ze_allocation *allocation)
{
	struct rgc_ze_export_fd export = { RGC_ZE_EXPORT_FD, NULL, RGC_ZE_DMA_BUF, -1 };
	struct rgc_ze_allocation_properties now = { .stype = RGC_ZE_ALLOCATION_PROPERTIES,
						    .next = &export };

	if (rgc_ze_loader()->allocation_properties(allocation->driver->context,
						   (void *)allocation->range.start, &now, NULL))
		return -ENOTSUP;
	if (now.type != RGC_ZE_MEMORY_DEVICE || now.id != allocation->id)
		return -EFAULT;
	return export.fd < 0 ? -ENOTSUP : export.fd;
}

static bool is_same_file(int a, int b)
{
	struct stat of_a, of_b;

	return fstat(a, &of_a) == 0 && fstat(b, &of_b) == 0 && of_a.st_dev == of_b.st_dev &&
	       of_a.st_ino == of_b.st_ino;
}

/*
 * A free of any part of a pool may close the pool's descriptor, and another file may have its
 * number by the time that we copy it. So the copy is compared with what the driver gives next.
 */
static int copy_fd(const struct rgc_ze_allocation *allocation)
{
	for (int tries = 0; tries < EXPORT_TRIES; tries++) {
		int ours, theirs = borrow_fd(allocation);

		if (theirs < 0)
			return theirs;
		ours = fcntl(theirs, F_DUPFD_CLOEXEC, 0);
		if (ours < 0 && errno != EBADF)
			return -errno;
		if (ours < 0)
			continue;
		if (!allocation->pooled)
			return ours;
		theirs = borrow_fd(allocation);
		if (theirs != ours && is_same_file(ours, theirs))
			return ours;
		close(ours);
	}
	return -EBUSY;
}

/* Whether the dmabuf is known to hold all of the allocation, and to begin at `start`. */
static bool dmabuf_fits(const struct rgc_ze_allocation *allocation, uintptr_t start, int fd)
{
	const size_t len = allocation->range.end - start;
	const off_t size = lseek(fd, 0, SEEK_END);
	size_t reserved;
	uint32_t access;

	/* Memory that is spread over tiles has a dmabuf for each, and we were given the first. */
	if (size < 0 || (size_t)size < len)
		return false;
	/* A mapping of a part of some physical memory does not tell which part. */
	return (size_t)size == len ||
	       rgc_ze_loader()->virtual_access(allocation->driver->context, (void *)start, len,
					       &access, &reserved) != RGC_ZE_SUCCESS;
}

int rgc_ze_export_dmabuf(uintptr_t addr, size_t len, int *fd, uint64_t *offset)
{
	struct rgc_ze_allocation allocation;
	int ours, err = rgc_ze_allocation_at(addr, &allocation);
	uintptr_t start;

	if (err)
		return err;
	if (len > allocation.range.end - addr)
		return rgc_ze_allocation_at(addr + len - 1, &allocation) ?: -ENOTSUP;
	/* A pool's dmabuf is all of it, and only its id tells where it starts. */
	if (allocation.driver->leaks_exports || (allocation.pooled && !allocation.id_is_unique))
		return -ENOTSUP;
	start = allocation.pooled ? start_of_pool(&allocation) : allocation.range.start;

	ours = copy_fd(&allocation);
	if (ours < 0)
		return ours;
	if (!dmabuf_fits(&allocation, start, ours)) {
		close(ours);
		return -ENOTSUP;
	}
	*fd = ours;
	*offset = addr - start;
	return 0;
}
