/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/cuda_ipc_handle.h"

#include <errno.h>

/* `invalid` is what a bad pointer or handle means to the caller. */
static int errno_of(int result, int invalid)
{
	switch (result) {
	case RGC_CU_SUCCESS:
		return 0;
	case RGC_CU_INVALID_VALUE:
	case RGC_CU_INVALID_HANDLE:
	case RGC_CU_NOT_INITIALIZED:
		return invalid;
	case RGC_CU_OUT_OF_MEMORY:
		return -ENOMEM;
	case RGC_CU_TOO_MANY_PEERS:
		return -ENOSPC;
	case RGC_CU_ALREADY_MAPPED:
		return -EBUSY;
	case RGC_CU_INVALID_CONTEXT:
	case RGC_CU_CONTEXT_IS_DESTROYED:
	case RGC_CU_DEINITIALIZED:
		return -ENXIO;
	case RGC_CU_NOT_SUPPORTED:
	case RGC_CU_PEER_ACCESS_UNSUPPORTED:
	case RGC_CU_NO_DEVICE:
	case RGC_CU_STUB_LIBRARY:
		return -ENOTSUP;
	default:
		return -EIO;
	}
}

bool rgc_ipc_has_driver(void)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_load_driver();

	return driver && driver->ipc_get_handle && driver->ipc_open && driver->ipc_close &&
	       driver->get_context && driver->push_context && driver->pop_context &&
	       driver->get_memory_info;
}

static void pop_context(const struct rgc_cuda_driver *driver)
{
	void *context;

	driver->pop_context(&context);
}

static int check_kind(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr)
{
	unsigned type = 0, managed = 0, capable = 0;
	int result = driver->get_attribute(&type, RGC_CU_MEMORY_TYPE, addr);

	/* Before it has a context, the driver says that of any address. */
	if (result == RGC_CU_INVALID_CONTEXT || (!result && type == RGC_CU_TYPE_HOST))
		return -EFAULT;
	if (!result)
		result = driver->get_attribute(&managed, RGC_CU_IS_MANAGED, addr);
	if (!result)
		result = driver->get_attribute(&capable, RGC_CU_IPC_CAPABLE, addr);
	if (result)
		return errno_of(result, -EFAULT);
	return capable && !managed ? 0 : -ENOTSUP;
}

int rgc_ipc_export(uintptr_t addr, bool sync_memops, struct rgc_ipc_allocation *allocation)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();
	int result, err = check_kind(driver, addr);
	unsigned long long id = 0;
	const unsigned on = 1;
	rgc_cu_ptr base = 0;
	size_t size = 0;
	void *context;

	if (err)
		return err;
	result = driver->get_attribute(&id, RGC_CU_BUFFER_ID, addr);
	if (!result)
		result = driver->get_attribute(&context, RGC_CU_CONTEXT, addr);
	if (!result)
		result = driver->push_context(context);
	if (result)
		return errno_of(result, -EFAULT);
	result = driver->get_address_range(&base, &size, addr);
	/* Otherwise our cuMemcpy() may return before its bytes are where the peer will read them.
	 */
	if (!result && sync_memops)
		result = driver->set_attribute(&on, RGC_CU_SYNC_MEMOPS, base);
	if (!result)
		result = driver->ipc_get_handle(&allocation->handle, base);
	pop_context(driver);
	allocation->id = id;
	allocation->base = base;
	allocation->size = size;
	return errno_of(result, -ENOTSUP);
}

bool rgc_ipc_exists(const struct rgc_ipc_allocation *allocation)
{
	unsigned long long id;

	return !rgc_cuda_driver()->get_attribute(&id, RGC_CU_BUFFER_ID, allocation->base) &&
	       id == allocation->id;
}

int rgc_ipc_current_context(void **context, size_t *device_size)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();
	int result = driver->get_context(context);
	size_t unused;

	if (!result)
		result = *context ? driver->get_memory_info(&unused, device_size)
				  : RGC_CU_INVALID_CONTEXT;
	return errno_of(result, -ENXIO);
}

int rgc_ipc_open_handle(void *context, const struct rgc_ipc_allocation *allocation, uint64_t *local)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();
	int result = driver->push_context(context);
	rgc_cu_ptr opened = 0;

	if (result)
		return errno_of(result, -ENXIO);
	result = driver->ipc_open(&opened, allocation->handle, RGC_CU_IPC_LAZY_PEER_ACCESS);
	pop_context(driver);
	*local = opened;
	return errno_of(result, -ESTALE);
}

/* While any thread captures a graph, the driver may end the capture at another's unsafe call. */
static void exchange_capture_mode(const struct rgc_cuda_driver *driver, int *mode)
{
	if (driver->exchange_capture_mode)
		driver->exchange_capture_mode(mode);
}

int rgc_ipc_close_handle(void *context, uint64_t local)
{
	const struct rgc_cuda_driver *driver = rgc_cuda_driver();
	int err, mode = RGC_CU_CAPTURE_RELAXED, result = driver->push_context(context);

	if (!result) {
		exchange_capture_mode(driver, &mode);
		result = driver->ipc_close(local);
		exchange_capture_mode(driver, &mode);
		pop_context(driver);
	}
	err = errno_of(result, -EINVAL);
	/* The import has gone with its context, as at exit. */
	return err == -ENXIO ? 0 : err;
}
