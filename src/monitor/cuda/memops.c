/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/memops.h"

#include <errno.h>

#include <regcache/cuda.h>

#include "monitor/cuda/chunk.h"
#include "monitor/cuda/context.h"

int rgc_cuda_sync_own_context(const struct rgc_cuda_driver *driver)
{
	unsigned flags;

	if (driver->get_context_flags(&flags))
		return -EAGAIN;
	/* The call overwrites them all. */
	if (flags & RGC_CU_CTX_SYNC_MEMOPS ||
	    !driver->set_context_flags(flags | RGC_CU_CTX_SYNC_MEMOPS))
		return 0;
	return -EIO;
}

/* Of two results: a refusal outranks a success, and that a missing context. */
static int either(int one, int other)
{
	return one == -EAGAIN || other == -EIO ? other : one;
}

/*
 * No context owns the memory, so the flag goes to those that are likely to copy it: the caller's,
 * and the device's primary one, which the runtime API uses.
 */
static int sync_contexts(const struct rgc_cuda_driver *driver, int device)
{
	struct rgc_cuda_borrowed borrowed;
	int err;

	/* Before 12.1 there is no such flag. */
	if (!driver->get_context_flags || !driver->set_context_flags)
		return 0;
	err = rgc_cuda_sync_own_context(driver);
	if (rgc_cuda_enter_primary(driver, device, &borrowed) == RGC_CU_SUCCESS) {
		err = either(err, rgc_cuda_sync_own_context(driver));
		rgc_cuda_leave(driver, &borrowed);
	}
	return err;
}

int rgc_cuda_sync_range(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr, size_t len)
{
	struct rgc_range chunk = { addr, addr };
	int ret, device, last_device = -1, err = 0;
	const unsigned on = 1;

	do {
		ret = driver->set_attribute(&on, RGC_CU_SYNC_MEMOPS, chunk.end);
		if (ret == RGC_CU_NOT_SUPPORTED) {
			ret = rgc_cuda_device_of(driver, chunk.end, &device);
			if (!ret && device != last_device) {
				err = sync_contexts(driver, device) ?: err;
				last_device = device;
			}
		}
		if (!ret)
			ret = rgc_cuda_chunk_range(driver, chunk.end, &chunk);
	} while (!ret && chunk.end - addr < len);

	/* A driver that has shut down makes no more copies. */
	if (ret == RGC_CU_DEINITIALIZED)
		return 0;
	if (ret)
		return rgc_cuda_is_unknown(ret) ? -EFAULT : -EIO;
	return err;
}

int regcache_cuda_sync_memops(const void *addr, size_t len)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();

	if (!len || len > UINTPTR_MAX - (uintptr_t)addr)
		return -EINVAL;
	return driver ? rgc_cuda_sync_range(driver, (uintptr_t)addr, len) : -ENOTSUP;
}
