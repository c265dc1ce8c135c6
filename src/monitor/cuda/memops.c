/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/memops.h"

#include <errno.h>

#include <regcache/cuda.h>

#include "monitor/cuda/chunk.h"
#include "monitor/cuda/context.h"

bool rgc_cuda_sync_own_context(const struct rgc_cuda_driver *driver)
{
	unsigned flags;

	if (driver->get_context_flags(&flags))
		return false;
	/* The call overwrites them all. A context that refuses would refuse again. */
	if (!(flags & RGC_CU_CTX_SYNC_MEMOPS))
		driver->set_context_flags(flags | RGC_CU_CTX_SYNC_MEMOPS);
	return true;
}

/*
 * No context owns the memory, so the flag goes to those that are likely to copy it: the caller's,
 * and the device's primary one, which the runtime API uses. False if neither exists.
 */
static bool sync_contexts(const struct rgc_cuda_driver *driver, int device)
{
	struct rgc_cuda_borrowed borrowed;
	bool reached;

	/* Before 12.1 there is no such flag. */
	if (!driver->get_context_flags || !driver->set_context_flags)
		return true;
	reached = rgc_cuda_sync_own_context(driver);
	if (rgc_cuda_enter_primary(driver, device, &borrowed) == RGC_CU_SUCCESS) {
		reached |= rgc_cuda_sync_own_context(driver);
		rgc_cuda_leave(driver, &borrowed);
	}
	return reached;
}

int rgc_cuda_sync_range(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr, size_t len)
{
	struct rgc_range chunk = { addr, addr };
	int ret, device, last_device = -1;
	const unsigned on = 1;
	bool reached = true;

	do {
		ret = driver->set_attribute(&on, RGC_CU_SYNC_MEMOPS, chunk.end);
		if (ret == RGC_CU_NOT_SUPPORTED) {
			ret = rgc_cuda_device_of(driver, chunk.end, &device);
			if (!ret && device != last_device) {
				reached &= sync_contexts(driver, device);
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
	return reached ? 0 : -EAGAIN;
}

int regcache_cuda_sync_memops(const void *addr, size_t len)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();

	if (!len || len > UINTPTR_MAX - (uintptr_t)addr)
		return -EINVAL;
	return driver ? rgc_cuda_sync_range(driver, (uintptr_t)addr, len) : -ENOTSUP;
}
