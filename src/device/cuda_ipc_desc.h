/* SPDX-License-Identifier: BSD-2-Clause */
/* What a descriptor says, and whether it can be believed. */
#pragma once

#include <regcache/cuda_ipc.h>

#include "device/cuda_ipc_handle.h"

/* Every version keeps `magic` and `version` first and `checksum` last. */
struct rgc_ipc_desc {
	uint32_t magic;
	uint32_t version;
	uint64_t owner;	 /* random, for one run of one program */
	uint64_t serial; /* of two allocations that overlap, the lower has been freed */
	struct rgc_ipc_allocation allocation;
	uint64_t offset, len;
	uint64_t spare[3];
	uint64_t checksum;
};

/* It guards against accidents; a descriptor is no credential. By words, as every map pays for it.
 */
static inline uint64_t rgc_ipc_checksum(const struct regcache_cuda_ipc_desc *blob)
{
	uint64_t sum = RGC_HASH_MULTIPLIER;

	for (size_t i = 0; i < RGC_COUNT(blob->words) - 1; i++)
		sum = ((sum << 29 | sum >> 35) ^ blob->words[i]) * RGC_HASH_MULTIPLIER;
	return sum;
}

/* -EBADMSG or -EPROTONOSUPPORT. */
int rgc_ipc_decode(const struct regcache_cuda_ipc_desc *blob, struct rgc_ipc_desc *desc);
bool rgc_ipc_is_ours(const struct rgc_ipc_desc *desc);
