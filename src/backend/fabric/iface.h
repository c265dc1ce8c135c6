/* SPDX-License-Identifier: BSD-2-Clause */
/* Our kinds of memory, and libfabric's. */
#ifndef RGC_FABRIC_IFACE_H
#define RGC_FABRIC_IFACE_H

#include <rdma/fi_domain.h>

#include <regcache.h>

#define RGC_FABRIC_KINDS (REGCACHE_MEMORY_NEURON + 1)

/* `kind` is below RGC_FABRIC_KINDS. */
static inline enum fi_hmem_iface rgc_fabric_iface(uint32_t kind)
{
	static const enum fi_hmem_iface ifaces[RGC_FABRIC_KINDS] = {
		[REGCACHE_MEMORY_HOST] = FI_HMEM_SYSTEM,   [REGCACHE_MEMORY_CUDA] = FI_HMEM_CUDA,
		[REGCACHE_MEMORY_ROCM] = FI_HMEM_ROCR,	   [REGCACHE_MEMORY_ZE] = FI_HMEM_ZE,
		[REGCACHE_MEMORY_NEURON] = FI_HMEM_NEURON,
	};

	return ifaces[kind];
}

/* RGC_FABRIC_KINDS if we have no such kind. */
static inline uint32_t rgc_fabric_kind(enum fi_hmem_iface iface)
{
	uint32_t kind = 0;

	while (kind < RGC_FABRIC_KINDS && rgc_fabric_iface(kind) != iface)
		kind++;
	return kind;
}

#endif
