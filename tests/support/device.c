/* SPDX-License-Identifier: BSD-2-Clause */
#include "device.h"

#include <errno.h>

#include "check/call.h"

#define POPULATE_READ 22
#define POPULATE_WRITE 23
#define WRITING (REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_WRITE | REGCACHE_REMOTE_ATOMIC)

struct entry {
	uint32_t rights;
	atomic_bool registered;
};

static int touch(const struct regcache_region *region)
{
	size_t offset = region->addr % page_size();

	return rgc_advise(RGC_VIA_ASM, (void *)(region->addr - offset), region->len + offset,
			  region->access & WRITING ? POPULATE_WRITE : POPULATE_READ);
}

static int device_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct entry *entry = regcache_region_data(region);
	struct device *device = ctx;

	(void)req;
	if (device->on_reg)
		device->on_reg(region);
	if (device->touches && touch(region))
		return -EFAULT;
	if (++device->live > device->capacity && device->capacity) {
		device->live--;
		return device->when_full;
	}
	device->live_bytes += region->len;
	region->lkey = region->rkey = ++device->regs;
	entry->rights = region->access;
	entry->registered = true;
	return 0;
}

static int device_dereg(void *ctx, struct regcache_region *region)
{
	struct entry *entry = regcache_region_data(region);
	struct device *device = ctx;

	assert_true(atomic_exchange(&entry->registered, false));
	if (device->on_dereg)
		device->on_dereg(region);
	device->live_bytes -= region->len;
	device->live--;
	return 0;
}

struct regcache_backend device_backend(struct device *device)
{
	return (struct regcache_backend){
		.size = sizeof(struct regcache_backend),
		.ctx = device,
		.reg = device_reg,
		.dereg = device_dereg,
		.data_size = sizeof(struct entry),
	};
}

uint32_t device_rights(const struct regcache_region *region)
{
	return ((struct entry *)regcache_region_data(region))->rights;
}

bool device_is_registered(const struct regcache_region *region)
{
	return ((struct entry *)regcache_region_data(region))->registered;
}
