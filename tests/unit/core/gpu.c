/* SPDX-License-Identifier: BSD-2-Clause */
#include "gpu.h"

#include <stdlib.h>
#include <string.h>

struct gpu gpu;

struct watch {
	size_t first;
	unsigned frees[];
};

/* A region's data */
struct registration {
	unsigned frees;
	size_t pinned;
};

static size_t number_of(uintptr_t addr)
{
	return (addr - (uintptr_t)buffer(0)) / ALLOCATION;
}

static bool exists(uintptr_t addr, size_t len)
{
	return number_of(addr) < ALLOCATIONS && number_of(addr + len - 1) < ALLOCATIONS;
}

static int watch(void *ctx, uintptr_t addr, size_t len, uint64_t *token)
{
	const size_t first = number_of(addr), count = number_of(addr + len - 1) - first + 1;
	struct watch *made;

	(void)ctx;
	if (!exists(addr, len))
		return -EFAULT;
	if (first >= gpu.first_unkept)
		return -ENOTSUP;
	made = malloc(sizeof(*made) + count * sizeof(made->frees[0]));
	made->first = first;
	for (size_t i = 0; i < count; i++)
		made->frees[i] = gpu.frees[first + i];
	gpu.watches++;
	*token = (uintptr_t)made;
	return 0;
}

static void unwatch(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx, (void)addr, (void)len;
	gpu.watches--;
	free((void *)(uintptr_t)token);
}

static bool is_unchanged(uintptr_t addr, size_t len, uint64_t token)
{
	const struct watch *made = (const struct watch *)(uintptr_t)token;

	for (size_t i = number_of(addr); i <= number_of(addr + len - 1); i++)
		if (made->frees[i - made->first] != gpu.frees[i])
			return false;
	return true;
}

static int valid_part(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)ctx;
	gpu.checked_addr = addr;
	gpu.checked_len = len;
	return is_unchanged(addr, len, token);
}

static int freed(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	void (*in_poll)(void) = gpu.in_poll;

	(void)ctx;
	gpu.polls++;
	if (in_poll)
		in_poll();
	return !is_unchanged(addr, len, token);
}

static int extent(void *ctx, uintptr_t addr, uintptr_t *start, size_t *len)
{
	(void)ctx;
	*start = (uintptr_t)buffer(number_of(addr));
	*len = ALLOCATION;
	return !exists(addr, 1) ? -EFAULT : number_of(addr) >= gpu.first_unkept ? -ENOTSUP : 0;
}

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct registration *made = regcache_region_data(region);

	gpu.reg_calls++;
	if (req->memory) {
		if (number_of(region->addr + region->len - 1) >= gpu.first_refused)
			return -EFAULT;
		if (gpu.pinned + region->len > gpu.bar)
			return gpu.when_full;
		*made = (struct registration){ gpu.frees[number_of(region->addr)], region->len };
		gpu.pinned += region->len;
	}
	region->rkey = ++((struct counter *)ctx)->regs;
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	gpu.pinned -= ((struct registration *)regcache_region_data(region))->pinned;
	((struct counter *)ctx)->deregs++;
	return 0;
}

int gpu_set_up(void **state)
{
	struct rig *rig;

	if (rig_set_up(state))
		return -1;
	rig = *state;
	rig->backend.reg = reg;
	rig->backend.dereg = dereg;
	rig->backend.data_size = sizeof(struct registration);
	memset(&gpu, 0, sizeof(gpu));
	gpu.bar = SIZE_MAX;
	gpu.when_full = -EFAULT;
	gpu.first_unkept = gpu.first_refused = ALLOCATIONS;
	gpu.ops = (struct regcache_monitor_ops){ .size = sizeof(gpu.ops),
						 .watch = watch,
						 .unwatch = unwatch,
						 .valid_part = valid_part,
						 .freed = freed,
						 .extent = extent };
	return 0;
}

int gpu_tear_down(void **state)
{
	rig_tear_down(state);
	assert_int_equal(gpu.watches, 0);
	return gpu.monitor ? regcache_monitor_close(gpu.monitor) : 0;
}

struct regcache *gpu_open(struct rig *rig)
{
	rig_open(rig);
	if (!gpu.monitor)
		assert_int_equal(regcache_monitor_create(&gpu.ops, &gpu.monitor), 0);
	assert_int_equal(regcache_monitor_attach(rig->cache, REGCACHE_MEMORY_CUDA, gpu.monitor), 0);
	return rig->cache;
}

void gpu_reuse(size_t number)
{
	gpu.frees[number]++;
}

unsigned gpu_frees_at_reg(const struct regcache_region *region)
{
	return ((struct registration *)regcache_region_data(region))->frees;
}

struct regcache_request gpu_request(uint32_t memory, size_t number, size_t offset, size_t len)
{
	return (struct regcache_request){ .size = sizeof(struct regcache_request),
					  .addr = (uintptr_t)buffer(number) + offset,
					  .len = len,
					  .memory = memory };
}

const struct regcache_region *get_request(struct rig *rig, struct regcache_request req)
{
	const struct regcache_region *region = NULL;

	assert_int_equal(regcache_get_ex(rig->cache, &req, &region), 0);
	assert_true(region->addr <= req.addr && req.addr + req.len <= region->addr + region->len);
	return region;
}

bool request_hits(struct rig *rig, struct regcache_request req)
{
	const unsigned long before = rig->counter.regs;

	regcache_put(rig->cache, get_request(rig, req));
	return rig->counter.regs == before;
}

size_t count_gpu_hits(struct rig *rig, uint32_t memory, size_t first, size_t count)
{
	size_t found = 0;

	for (size_t i = first; i < first + count; i++)
		found += request_hits(rig, gpu_request(memory, i, 0, PAGE));
	return found;
}
