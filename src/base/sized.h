/* SPDX-License-Identifier: BSD-2-Clause */
/* Structs that start with their own size, so that fields can be appended. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <string.h>

/* Larger than any struct will grow; a size beyond it was never set. */
#define RGC_SIZED_MAX 4096

/* The size of `type` up to and including `field`. */
#define RGC_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Returns 0 if the caller's struct has a usable size of at least `least`. */
static inline int rgc_sized_check(const void *theirs, size_t least)
{
	size_t size;

	if (!theirs)
		return -EINVAL;
	size = *(const size_t *)theirs;
	return size < least || size > RGC_SIZED_MAX ? -EINVAL : 0;
}

/* Copies the caller's struct into ours. What it lacks is zero; what we lack must be. */
static inline int rgc_sized_read(void *ours, size_t our_size, const void *theirs, size_t least)
{
	size_t size;

	if (rgc_sized_check(theirs, least))
		return -EINVAL;
	size = *(const size_t *)theirs;
	for (size_t i = our_size; i < size; i++)
		if (((const unsigned char *)theirs)[i])
			return -EINVAL;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, size < our_size ? size : our_size);
	memcpy(ours, &our_size, sizeof(our_size));
	return 0;
}

/* Fills in the caller's struct, which passed rgc_sized_check(). Its size stays as it was. */
static inline void rgc_sized_write(void *theirs, const void *ours, size_t our_size)
{
	size_t size;

	memcpy(&size, theirs, sizeof(size));
	memset(theirs, 0, size);
	memcpy(theirs, ours, size < our_size ? size : our_size);
	memcpy(theirs, &size, sizeof(size));
}
