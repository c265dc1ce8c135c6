/* SPDX-License-Identifier: BSD-2-Clause */
/* What is known of providers by name. A `stack` is such as "verbs;ofi_rxm", or NULL. */
#ifndef RGC_FABRIC_PROVIDER_H
#define RGC_FABRIC_PROVIDER_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include <regcache.h>

static inline bool rgc_fabric_core_is(const char *stack, const char *name)
{
	size_t len = strlen(name);

	return stack && strncasecmp(stack, name, len) == 0 && (!stack[len] || stack[len] == ';');
}

static inline bool rgc_fabric_is_over_ibverbs(const char *stack)
{
	return rgc_fabric_core_is(stack, "verbs") || rgc_fabric_core_is(stack, "efa");
}

/* Providers pass on their device's errno. Some drivers, such as hfi1, pin pages read-only. */
static inline uint32_t rgc_fabric_backend_flags(const char *stack)
{
	return REGCACHE_BACKEND_VAGUE_ERRORS |
	       (rgc_fabric_is_over_ibverbs(stack) ? REGCACHE_BACKEND_FOLLOWS_WRITES : 0u);
}

/*
 * The flag by which ofi_rxm and ofi_rxd bypass the verbs provider's own cache. No public header
 * has it, but it is the same from 1.17 to 2.6. Without it a retired key would live on in that
 * cache, and a miss of ours could be a stale hit of theirs.
 */
static inline uint64_t rgc_fabric_bypass_flag(const char *stack)
{
	return rgc_fabric_core_is(stack, "verbs") ? UINT64_C(1) << 60 : 0;
}

#endif
