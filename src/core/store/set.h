/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A set of regions, which can be searched by address within a scope, a space or a kind of memory
 * without meeting the others. A plain region is in one tree. Any other is in two: a get and
 * regcache_invalidate() know the space, and a monitor's event knows only the kind.
 */
#pragma once

#include "core/store/entry.h"

#define RGC_KINDS 256

struct rgc_set {
	struct rgc_tree plain;
	struct rgc_tree scoped; /* keyed by space and memory */
	uint32_t kind_count;
	uint8_t kinds[RGC_KINDS]; /* those whose trees have been used */
	struct rgc_tree of_kind[RGC_KINDS];
};

/* Grows after each change to the scope's regions. */
static inline uint64_t rgc_set_version(const struct rgc_set *set, struct rgc_scope scope)
{
	return (rgc_scope_is_plain(scope) ? &set->plain : &set->scoped)->version;
}

/* True if no region of the scope reaches past the address. False may be wrong. Needs the lock. */
static inline bool rgc_set_ends_by(const struct rgc_set *set, struct rgc_scope scope,
				   uintptr_t addr)
{
	const struct rgc_node *root =
		(rgc_scope_is_plain(scope) ? &set->plain : &set->scoped)->root;

	return !root || root->max_end <= addr;
}

/* Returns true to end the visits. It may remove that entry, and no other. */
typedef bool rgc_visit(void *arg, struct rgc_entry *entry);

/* Visits those that cover the range, as rgc_tree_search() does: it needs no lock. */
bool rgc_set_search(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
		    size_t max_offers, rgc_visit *visit, void *arg, struct rgc_trail *trail);

/* The rest need the cache's lock. Those that visit return true if a visit did. */

/* `trail` may be NULL, or that of a search in the entry's scope at the present version. */
void rgc_set_add(struct rgc_set *set, struct rgc_entry *entry, const struct rgc_trail *trail);
void rgc_set_remove(struct rgc_set *set, struct rgc_entry *entry);

/* rgc_range_narrow() by every region of host memory. */
static inline void rgc_set_narrow(const struct rgc_set *set, uintptr_t addr, struct rgc_range *range)
{
	rgc_tree_narrow(&set->plain, addr, range);
	rgc_tree_narrow(&set->of_kind[REGCACHE_MEMORY_HOST], addr, range);
}

/* These visit the regions that overlap the range. */
bool rgc_set_visit_scope(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
			 rgc_visit *visit, void *arg);
bool rgc_set_visit_space(const struct rgc_set *set, uint64_t space, struct rgc_range range,
			 rgc_visit *visit, void *arg);
bool rgc_set_visit_kind(const struct rgc_set *set, uint32_t kind, struct rgc_range range,
			rgc_visit *visit, void *arg);
bool rgc_set_visit_all(const struct rgc_set *set, rgc_visit *visit, void *arg);

/* Visits the others of its scope that start within the entry that was added last. */
bool rgc_set_visit_within(struct rgc_entry *entry, rgc_visit *visit, void *arg);
