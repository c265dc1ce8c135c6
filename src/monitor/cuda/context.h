/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Some driver calls need a current context, which a progress thread may lack. We borrow one of the
 * host's, and never make one: a context takes hundreds of megabytes of the device.
 */
#pragma once

#include "monitor/cuda/driver.h"

/* What rgc_cuda_leave() must undo. */
struct rgc_cuda_borrowed {
	bool pushed, retained;
	int device;
};

/*
 * Makes current the context that owns `addr`, or for memory that has no owner, a context on its
 * device: the thread's own, else the primary one. Returns a CUresult; INVALID_CONTEXT if there is
 * none. rgc_cuda_leave() must follow a success, and does nothing after a failure.
 */
int rgc_cuda_enter(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr,
		   struct rgc_cuda_borrowed *borrowed);
/* The same for a device's primary context, if the host is using it. */
int rgc_cuda_enter_primary(const struct rgc_cuda_driver *driver, int device,
			   struct rgc_cuda_borrowed *borrowed);
void rgc_cuda_leave(const struct rgc_cuda_driver *driver, const struct rgc_cuda_borrowed *borrowed);

/* The CUdevice that holds `addr`. Returns a CUresult. */
int rgc_cuda_device_of(const struct rgc_cuda_driver *driver, rgc_cu_ptr addr, int *device);
