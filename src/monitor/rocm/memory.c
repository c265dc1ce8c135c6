/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/rocm/memory.h"

#include <errno.h>
#include <fcntl.h>

#include <regcache.h>

#include "monitor/rocm/driver.h"

struct gpu_search {
	struct rgc_hsa_agent wanted;
	uint32_t before;
};

/* Without a runtime that is running, every address is unknown. */
static int describe(uintptr_t addr, struct rgc_hsa_pointer *info)
{
	const struct rgc_hsa_driver *hsa = rgc_hsa_driver();
	uint32_t status;

	*info = (struct rgc_hsa_pointer){ .size = sizeof(*info) };
	if (!hsa || !addr)
		return 0;
	status = hsa->pointer_info((void *)addr, info, NULL, NULL, NULL);
	return status == RGC_HSA_SUCCESS || status == RGC_HSA_NOT_INITIALIZED ? 0 : -EIO;
}

static bool is_gpu(struct rgc_hsa_agent agent)
{
	uint32_t type;

	return agent.handle &&
	       rgc_hsa_driver()->agent_info(agent, RGC_HSA_AGENT_DEVICE, &type) ==
		       RGC_HSA_SUCCESS &&
	       type == RGC_HSA_DEVICE_GPU;
}

static uint32_t count_gpus_before(struct rgc_hsa_agent agent, void *arg)
{
	struct gpu_search *search = arg;

	if (agent.handle == search->wanted.handle)
		return RGC_HSA_BREAK;
	search->before += is_gpu(agent);
	return RGC_HSA_SUCCESS;
}

int rgc_rocm_memory_of(const void *addr, uint32_t *memory)
{
	struct gpu_search search = { 0 };
	struct rgc_hsa_pointer info;
	bool imported;

	if (describe((uintptr_t)addr, &info))
		return -EIO;
	imported = info.type == RGC_HSA_POINTER_IPC || info.type == RGC_HSA_POINTER_GRAPHICS;
	/* It comes from a GPU that this process cannot see, and that therefore has no number. */
	if (imported && !info.owner.handle) {
		*memory = REGCACHE_MEMORY(REGCACHE_MEMORY_ROCM, 0);
		return 0;
	}
	if (info.type == RGC_HSA_POINTER_UNKNOWN || info.type == RGC_HSA_POINTER_LOCKED ||
	    !is_gpu(info.owner)) {
		*memory = REGCACHE_MEMORY_HOST;
		return 0;
	}
	search.wanted = info.owner;
	if (rgc_hsa_driver()->iterate_agents(count_gpus_before, &search) != RGC_HSA_BREAK)
		return -EIO;
	*memory = REGCACHE_MEMORY(REGCACHE_MEMORY_ROCM, search.before);
	return 0;
}

int rgc_rocm_allocation_at(uintptr_t addr, struct rgc_range *allocation)
{
	struct rgc_hsa_pointer info;

	if (describe(addr, &info))
		return -EIO;
	if (info.type == RGC_HSA_POINTER_UNKNOWN)
		return -EFAULT;
	if (info.type != RGC_HSA_POINTER_ALLOCATED || !is_gpu(info.owner) ||
	    addr - (uintptr_t)info.base >= info.len)
		return -ENOTSUP;
	*allocation = rgc_range_of((uintptr_t)info.base, info.len);
	return 0;
}

int rgc_rocm_export_dmabuf(uintptr_t addr, size_t len, int *fd, uint64_t *offset)
{
	const struct rgc_hsa_driver *hsa = rgc_hsa_driver();
	struct rgc_range allocation;
	int theirs, ours, err;
	uint32_t status;
	uint64_t at;

	if (!hsa || !hsa->export_dmabuf || !hsa->close_dmabuf)
		return -ENOTSUP;
	/* The runtime does not check for imported memory, and would follow a null pointer. */
	err = rgc_rocm_allocation_at(addr, &allocation);
	if (err)
		return err;
	if (len > allocation.end - addr)
		return rgc_rocm_allocation_at(addr + len - 1, &allocation) ?: -ENOTSUP;

	/* Its offset counts from the block that small allocations share, as it must. */
	status = hsa->export_dmabuf((void *)addr, len, &theirs, &at);
	if (status != RGC_HSA_SUCCESS) /* A kernel without the ioctl is "out of resources". */
		return status == RGC_HSA_INVALID_ALLOCATION ? -EFAULT : -ENOTSUP;
	ours = fcntl(theirs, F_DUPFD_CLOEXEC, 0);
	err = ours < 0 ? -errno : 0;
	hsa->close_dmabuf(theirs);
	if (err)
		return err;
	*fd = ours;
	*offset = at;
	return 0;
}
