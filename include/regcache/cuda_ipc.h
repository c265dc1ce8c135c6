/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Since 1.1. A cache of CUDA IPC imports: GPU memory of other processes on this machine.
 *
 * The owner of the memory describes a range, and sends the descriptor to a peer by any means. The
 * peer maps it. Each allocation is imported once, however many ranges are cut from it.
 */
#ifndef REGCACHE_CUDA_IPC_H
#define REGCACHE_CUDA_IPC_H

#include <regcache/cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

struct regcache_cuda_ipc;
struct regcache_cuda_ipc_mapping;

/* Opaque and versioned. Good until its allocation is freed. */
struct regcache_cuda_ipc_desc {
	uint64_t words[20];
};

enum {						/* For regcache_cuda_ipc_forget() */
	REGCACHE_CUDA_IPC_WHOLE_OWNER = 1 << 0, /* every allocation of the descriptor's maker */
};

/* An import keeps its allocation on the device, even once the owner has freed it. */
struct regcache_cuda_ipc_config {
	size_t size;
	size_t max_regions;   /* imports kept; 0: 1,024; SIZE_MAX: unlimited */
	size_t max_bytes;     /* 0: a quarter of the context's device; SIZE_MAX: unlimited */
	uint64_t max_idle_ms; /* 0: 10 s; UINT64_MAX: never, and no thread of ours closes any */
};

/*
 * The owner's side, on any thread. `flags` may hold REGCACHE_CUDA_NO_SYNC_MEMOPS. -EFAULT: the
 * range is not inside one allocation of device memory; -ENOTSUP: that did not come from
 * cuMemAlloc(), or there is no driver.
 */
REGCACHE_API int regcache_cuda_ipc_describe(const void *addr, size_t len, uint32_t flags,
					    struct regcache_cuda_ipc_desc *desc);

/*
 * The peer's side. Imports go into the context that is current now, whichever thread calls later;
 * close the cache before that is destroyed. `config` may be NULL. -ENXIO: no context is current;
 * -ENOTSUP: there is no driver.
 */
REGCACHE_API int regcache_cuda_ipc_open(const struct regcache_cuda_ipc_config *config,
					struct regcache_cuda_ipc **ipc);
/* Closes every import. -EBUSY, and still usable, while one is mapped. */
REGCACHE_API int regcache_cuda_ipc_close(struct regcache_cuda_ipc *ipc);
/* For statistics, flushes and limits. It stays the importer's. */
REGCACHE_API struct regcache *regcache_cuda_ipc_cache(const struct regcache_cuda_ipc *ipc);

/*
 * Makes the range appear at the device address `*local` until the unmap. `len` may be NULL.
 * -EBADMSG: the descriptor is damaged; -EPROTONOSUPPORT: it is of an unknown version; -ESTALE: its
 * allocation has been freed; -EBUSY: the driver refuses it while an older import is mapped.
 */
REGCACHE_API int regcache_cuda_ipc_map(struct regcache_cuda_ipc *ipc,
				       const struct regcache_cuda_ipc_desc *desc, void **local,
				       size_t *len,
				       const struct regcache_cuda_ipc_mapping **mapping);
/* Once the copies and kernels that use the mapping have finished. */
REGCACHE_API void regcache_cuda_ipc_unmap(struct regcache_cuda_ipc *ipc,
					  const struct regcache_cuda_ipc_mapping *mapping);
/*
 * Closes the import of the descriptor's allocation, so that its owner may free it. -EBUSY: it is
 * mapped, and goes at its last unmap.
 */
REGCACHE_API int regcache_cuda_ipc_forget(struct regcache_cuda_ipc *ipc,
					  const struct regcache_cuda_ipc_desc *desc,
					  uint32_t flags);

#ifdef __cplusplus
}
#endif

#endif
