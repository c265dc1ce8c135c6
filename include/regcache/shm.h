/* SPDX-License-Identifier: BSD-2-Clause */
/* Keys made in software, for transports that pin nothing. */
#ifndef REGCACHE_SHM_H
#define REGCACHE_SHM_H

#include <regcache.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Fills in `backend`, whose `size` the caller has set. Keys run from `first_key` to the largest
 * of `key_bits` bits, and no two live regions have the same one. A `key_bits` of 0 means 64. A
 * `first_key` of 0 means 2^32 where that fits, which is above the keys of any NIC.
 */
REGCACHE_API int regcache_shm_backend(uint64_t first_key, unsigned key_bits,
				      struct regcache_backend *backend);

#ifdef __cplusplus
}
#endif

#endif
