/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The Level Zero drivers that have GPUs, each with a context of our own. Intel's driver answers
 * for the memory of every context; one that does not makes all of it unknown to us.
 */
#pragma once

#include "base/base.h"

struct rgc_ze_driver {
	struct rgc_ze_driver *next;
	void *context;
	bool counts_ids;  /* it is Intel's, in a build that never gives one number twice */
	bool bears_polls; /* it may be asked about memory that another thread is freeing */
	bool leaks_exports;
	uint32_t index;
	size_t count;
	struct rgc_ze_device {
		void *handle;
		uint32_t index; /* a subdevice has its parent's */
	} devices[];
};

/* A list that lasts. It is empty until the host has initialised a driver, and after exit(). */
int rgc_ze_drivers(const struct rgc_ze_driver **first);

/* True once exit() may be destroying the drivers, which must not be called any more. */
bool rgc_ze_is_exiting(void);

/* Round the calls of a thread that the host does not know of. exit() waits for them. */
bool rgc_ze_enter(void);
void rgc_ze_leave(void);
