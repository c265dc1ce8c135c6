/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/cuda/context.h"

static int push(const struct rgc_cuda_driver *driver, void *context,
		struct rgc_cuda_borrowed *borrowed)
{
	int ret = RGC_CU_INVALID_CONTEXT;

	if (driver->push_context && driver->pop_context)
		ret = driver->push_context(context);
	borrowed->pushed = ret == RGC_CU_SUCCESS;
	return ret;
}

int rgc_cuda_device_of(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr, int *device)
{
	int ret = driver->get_attribute(device, RGC_CU_DEVICE_ORDINAL, addr);

	return ret || !driver->get_device ? ret : driver->get_device(device, *device);
}

int rgc_cuda_enter_primary(const struct rgc_cuda_driver *driver, int device,
			   struct rgc_cuda_borrowed *borrowed)
{
	int active = 0, ret;
	unsigned flags;
	void *context;

	*borrowed = (struct rgc_cuda_borrowed){ .device = device };
	if (!driver->get_primary_state || !driver->retain_primary || !driver->release_primary)
		return RGC_CU_INVALID_CONTEXT;
	ret = driver->get_primary_state(device, &flags, &active);
	if (ret || !active)
		return ret ? ret : RGC_CU_INVALID_CONTEXT;
	ret = driver->retain_primary(&context, device);
	if (ret)
		return ret;
	ret = push(driver, context, borrowed);
	if (ret)
		driver->release_primary(device);
	borrowed->retained = ret == RGC_CU_SUCCESS;
	return ret;
}

int rgc_cuda_enter(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
		   struct rgc_cuda_borrowed *borrowed)
{
	int device, current, ret;
	void *owner = NULL;

	*borrowed = (struct rgc_cuda_borrowed){ 0 };
	if (driver->get_attribute(&owner, RGC_CU_CONTEXT, addr) == RGC_CU_SUCCESS && owner)
		return push(driver, owner, borrowed);
	ret = rgc_cuda_device_of(driver, addr, &device);
	if (ret)
		return ret;
	if (driver->get_context_device && driver->get_context_device(&current) == RGC_CU_SUCCESS &&
	    current == device)
		return RGC_CU_SUCCESS;
	return rgc_cuda_enter_primary(driver, device, borrowed);
}

void rgc_cuda_leave(const struct rgc_cuda_driver *driver, const struct rgc_cuda_borrowed *borrowed)
{
	void *context;

	if (borrowed->pushed)
		driver->pop_context(&context);
	if (borrowed->retained)
		driver->release_primary(borrowed->device);
}
