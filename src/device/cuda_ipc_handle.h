/* SPDX-License-Identifier: BSD-2-Clause */
/* The driver's IPC calls, each in the right context and with an errno. They need a driver. */
#pragma once

#include "base/base.h"
#include "monitor/cuda/driver.h"

struct rgc_ipc_allocation {
	uint64_t id; /* its owner never uses it again */
	uint64_t base, size;
	struct rgc_cu_ipc_handle handle;
};

bool rgc_ipc_has_driver(void);

/* The allocation of ours that holds `addr`. */
int rgc_ipc_export(uintptr_t addr, bool sync_memops, struct rgc_ipc_allocation *allocation);
/* Whether an allocation of ours has not been freed. */
bool rgc_ipc_exists(const struct rgc_ipc_allocation *allocation);

/* This thread's context, and the size of its device's memory. */
int rgc_ipc_current_context(void **context, size_t *device_size);
/* -EBUSY is the driver's ALREADY_MAPPED. */
int rgc_ipc_open_handle(void *context, const struct rgc_ipc_allocation *allocation,
			uint64_t *local);
int rgc_ipc_close_handle(void *context, uint64_t local);
