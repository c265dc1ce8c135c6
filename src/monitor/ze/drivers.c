/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/ze/drivers.h"

#include <errno.h>
#include <stdlib.h>

#include "monitor/ze/loader.h"
#include "os/syscall.h"
#include "runtime/fork.h"
#include "runtime/object.h"

#define MAX_DRIVERS 16
#define MAX_DEVICES 256
#define MAX_SUBDEVICES 16
#define EXIT_PATIENCE_NS UINT64_C(1000000000)

#define INTEL 0x8086
/*
 * Intel's versions are a base and a build's number. From release 23.52 until 24.31 a mapping or an
 * import repeated the id of the allocation before it, whose address it may have too.
 */
#define INTEL_BUILD(number) (0x01030000 + (number))
#define REPEATS_IDS_FROM INTEL_BUILD(28202)
#define REPEATS_IDS_UNTIL INTEL_BUILD(30508)
/* Before 23.17 nothing closed an export's descriptor, or each query made a new one. */
#define CLOSES_EXPORTS_FROM INTEL_BUILD(26241)
/* Before 23.43 a query could follow pointers in the record of an allocation that is being freed. */
#define BEARS_POLLS_FROM INTEL_BUILD(27642)

/* Atomics, which a forked child inherits. It finds `*inside` wiped. */
static struct drivers_state {
	struct rgc_ze_driver *_Atomic first;
	_Atomic uint32_t without_gpus; /* how many drivers there were when none had a GPU */
	_Atomic uint32_t *_Atomic inside;
	atomic_bool have_exit_handler, exiting;
} drivers;

static void at_exit(void)
{
	const uint64_t start = rgc_now_ns();

	drivers.exiting = true;
	rgc_fork_check();
	while (*drivers.inside && rgc_now_ns() - start < EXIT_PATIENCE_NS)
		rgc_nap(RGC_NAP_NS);
}

/* Older loaders and drivers free their state at exit, and go on using it if they are called. */
static int install_exit_handler(void)
{
	rgc_object_pin_self();
	return RGC_WIPED_ONCE(drivers.inside) && atexit(at_exit) == 0 ? 0 : -ENOMEM;
}

bool rgc_ze_is_exiting(void)
{
	return drivers.exiting;
}

bool rgc_ze_enter(void)
{
	++*drivers.inside;
	if (!drivers.exiting)
		return true;
	rgc_ze_leave();
	return false;
}

void rgc_ze_leave(void)
{
	--*drivers.inside;
}

static void add_device(struct rgc_ze_driver *driver, void *device, uint32_t index)
{
	void *subdevices[MAX_SUBDEVICES];
	uint32_t count = MAX_SUBDEVICES;

	driver->devices[driver->count++] = (struct rgc_ze_device){ device, index };
	if (rgc_ze_loader()->get_subdevices(device, &count, subdevices) != RGC_ZE_SUCCESS)
		return;
	for (uint32_t i = 0; i < count && i < MAX_SUBDEVICES; i++)
		driver->devices[driver->count++] = (struct rgc_ze_device){ subdevices[i], index };
}

static void judge_build(struct rgc_ze_driver *driver, void *handle, uint32_t vendor)
{
	struct rgc_ze_driver_properties properties = { .stype = RGC_ZE_DRIVER_PROPERTIES };
	uint32_t version;

	if (vendor != INTEL)
		return;
	/* A build from source may have no number. */
	version = rgc_ze_loader()->driver_properties(handle, &properties) ? INTEL_BUILD(0)
									  : properties.version;
	driver->counts_ids = version != INTEL_BUILD(0) &&
			     (version < REPEATS_IDS_FROM || version >= REPEATS_IDS_UNTIL);
	driver->leaks_exports = version < CLOSES_EXPORTS_FROM;
	driver->bears_polls = version >= BEARS_POLLS_FROM;
}

/* Adds it to the list if it has GPUs. */
static int add_driver(struct rgc_ze_driver **list, void *handle, uint32_t index)
{
	struct rgc_ze_device_properties first = { .stype = RGC_ZE_DEVICE_PROPERTIES };
	const struct rgc_ze_context_desc desc = { .stype = RGC_ZE_CONTEXT_DESC };
	const struct rgc_ze_loader *ze = rgc_ze_loader();
	struct rgc_ze_driver *driver;
	void *devices[MAX_DEVICES];
	uint32_t count = MAX_DEVICES;

	if (ze->get_devices(handle, &count, devices) != RGC_ZE_SUCCESS || count > MAX_DEVICES ||
	    (count && ze->device_properties(devices[0], &first) != RGC_ZE_SUCCESS))
		return -EIO;
	if (first.type != RGC_ZE_DEVICE_GPU)
		return 0;
	driver = calloc(1, sizeof(*driver) +
				   sizeof(driver->devices[0]) * count * (1 + MAX_SUBDEVICES));
	if (!driver)
		return -ENOMEM;
	if (ze->create_context(handle, &desc, &driver->context) != RGC_ZE_SUCCESS) {
		free(driver);
		return -EIO;
	}
	judge_build(driver, handle, first.vendor);
	driver->index = index;
	for (uint32_t i = 0; i < count; i++)
		add_device(driver, devices[i], i);
	driver->next = *list;
	*list = driver;
	return 0;
}

static void discard(struct rgc_ze_driver *list)
{
	for (struct rgc_ze_driver *next; list; list = next) {
		next = list->next;
		rgc_ze_loader()->destroy_context(list->context);
		free(list);
	}
}

/* Takes no lock: of the threads that do this at once, the first to finish is heard. */
static int find_drivers(const struct rgc_ze_loader *ze)
{
	struct rgc_ze_driver *list = NULL, *none = NULL;
	void *handles[MAX_DRIVERS];
	uint32_t total = 0, count;
	int err = 0;

	if (!drivers.have_exit_handler) {
		if (install_exit_handler())
			return -ENOMEM;
		drivers.have_exit_handler = true;
	}
	/* A loader that was started for another kind of device may add a GPU's driver later. */
	if (ze->get_drivers(&total, NULL) != RGC_ZE_SUCCESS || !total ||
	    total == drivers.without_gpus)
		return 0;
	count = (uint32_t)rgc_min(total, MAX_DRIVERS);
	if (ze->get_drivers(&count, handles) != RGC_ZE_SUCCESS)
		return -EIO;
	for (uint32_t i = 0; i < count; i++)
		err = add_driver(&list, handles[i], i) ?: err;
	if (!list) {
		if (!err)
			drivers.without_gpus = total;
		return err;
	}
	/* Again, so that it runs before the handlers that the drivers have installed since. */
	err = install_exit_handler();
	if (err || !atomic_compare_exchange_strong(&drivers.first, &none, list))
		discard(list);
	return err;
}

int rgc_ze_drivers(const struct rgc_ze_driver **first)
{
	const struct rgc_ze_loader *ze = rgc_ze_loader();
	int err = 0;

	*first = NULL;
	if (!ze || drivers.exiting)
		return 0;
	if (!drivers.first)
		err = find_drivers(ze);
	*first = drivers.first;
	return err;
}
