/* SPDX-License-Identifier: BSD-2-Clause */
/* One region registered with several backends, all or nothing. */
#ifndef REGCACHE_PAIR_H
#define REGCACHE_PAIR_H

#include <regcache.h>

#ifdef __cplusplus
extern "C" {
#endif

#define REGCACHE_PAIR_MAX_MEMBERS 32

enum {					 /* regcache_pair_config.flags */
	REGCACHE_PAIR_SAME_KEY = 1 << 0, /* later members take the first one's remote key */
};

/*
 * Set in the regcache_request.flags that a member's reg() sees, never by a caller: region->rkey
 * already holds the key to register under.
 */
enum {
	REGCACHE_PAIR_KEY_GIVEN = 1 << 30
};

struct regcache_pair_config {
	size_t size;
	uint32_t flags;
	/* Bit i of the result registers this space and memory with member i. NULL: with all. */
	uint32_t (*choose)(void *arg, uint64_t space, uint32_t memory);
	void *choose_arg;
};

/*
 * Fills in `backend`, whose `size` the caller has set. `config` may be NULL. The members are
 * copied, and on success closing the pair closes them. A region has the iova, keys and desc of
 * the first member that registered it. Members with REGCACHE_BACKEND_PARALLEL work side by side.
 */
REGCACHE_API int regcache_pair_backend(const struct regcache_backend *const *members,
				       unsigned count, const struct regcache_pair_config *config,
				       struct regcache_backend *backend);

/*
 * A pair's region as one member registered it, or NULL if that member did not. It lives as long
 * as `region`, and is only for reading, regcache_region_data() and this function.
 */
REGCACHE_API const struct regcache_region *
regcache_pair_member(const struct regcache_region *region, unsigned index);

#ifdef __cplusplus
}
#endif

#endif
