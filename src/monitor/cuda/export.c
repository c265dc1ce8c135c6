/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/export.h"

#include <errno.h>
#include <fcntl.h>

#include "monitor/cuda/context.h"
#include "os/memory.h"

static int errno_of(int result)
{
	switch (result) {
	case RGC_CU_SUCCESS:
		return 0;
	case RGC_CU_NOT_SUPPORTED:
	case RGC_CU_INVALID_CONTEXT:
		return -ENOTSUP;
	case RGC_CU_OUT_OF_MEMORY:
		return -ENOMEM;
	default:
		return rgc_cuda_is_unknown(result) ? -EFAULT : -EIO;
	}
}

/* The driver calls these an invalid value, as it does a bad range, so we tell them apart first. */
static int check_exportable(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr)
{
	unsigned type = 0, managed = 0;
	int device, supported = 0;
	int ret = driver->get_attribute(&type, RGC_CU_MEMORY_TYPE, addr);

	if (!ret)
		ret = driver->get_attribute(&managed, RGC_CU_IS_MANAGED, addr);
	if (!ret)
		ret = rgc_cuda_device_of(driver, addr, &device);
	if (ret)
		return rgc_cuda_is_unknown(ret) ? -EFAULT : -EIO;
	if (type != RGC_CU_TYPE_DEVICE || managed ||
	    driver->get_device_attribute(&supported, RGC_CU_DMABUF_SUPPORTED, device) || !supported)
		return -ENOTSUP;
	return 0;
}

int rgc_cuda_export_dmabuf(uintptr_t addr, size_t len, int *fd, uint64_t *offset)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_load_driver();
	const uintptr_t mask = rgc_page_size() - 1;
	const uintptr_t last = addr + len - 1, start = addr & ~mask;
	struct rgc_cuda_borrowed borrowed;
	int exported, ret;

	if (!driver || !driver->export_range || !driver->get_device_attribute)
		return -ENOTSUP;
	if (!len || last < addr || (last | mask) == UINTPTR_MAX)
		return -EFAULT;
	/* Rounding would hide an end that lies past the allocation's, in the same page. */
	ret = check_exportable(driver, addr);
	if (!ret)
		ret = check_exportable(driver, last);
	if (ret)
		return ret;

	/* With no context to borrow, the driver may still manage. */
	rgc_cuda_enter(driver, addr, &borrowed);
	ret = driver->export_range(&exported, start, (last | mask) + 1 - start,
				   RGC_CU_HANDLE_DMABUF, 0);
	rgc_cuda_leave(driver, &borrowed);
	if (ret)
		return errno_of(ret);

	/* The manual does not promise this. */
	fcntl(exported, F_SETFD, FD_CLOEXEC);
	*fd = exported;
	*offset = addr - start;
	return 0;
}
