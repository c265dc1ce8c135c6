/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A set of regions, which can be searched by address within a scope, a space or a kind of memory
 * without meeting the others. A plain region is in one tree. Any other is in two: a get and
 * regcache_invalidate() know the space, and a monitor's event knows only the kind.
 */
#pragma once

#include "core/store/entry.h"

#define RGC_KINDS 256

/*
 * Where a region is short, keeping a deep tree would be much of the cost of its miss. So plain ones
 * no longer than a stripe of addresses have a tree for the stripe that they start in, modulo the
 * number of those trees. A visit costs a search for each stripe in its range, up to that number.
 */
#define RGC_STRIPE_SHIFT 16
#define RGC_STRIPE ((size_t)1 << RGC_STRIPE_SHIFT)
#define RGC_STRIPES 2048u

struct rgc_set {
	_Atomic uint64_t version;    /* grows after each change */
	struct rgc_tree longer;	     /* the plain ones that are longer than a stripe */
	struct rgc_tree scoped;	     /* keyed by space and memory */
	struct rgc_range short_hull; /* round all the short ones that it has ever had */
	_Atomic uint32_t kind_count;
	uint8_t kinds[RGC_KINDS]; /* those whose trees have been used */
	struct rgc_tree of_kind[RGC_KINDS];
	struct rgc_tree stripes[RGC_STRIPES];
};

/* Returns true to end the visits. It may remove that entry, and no other. */
typedef bool rgc_visit(void *arg, struct rgc_entry *entry);

/*
 * Visits those that cover the range, as rgc_tree_search() does: it needs no lock. If it meets a
 * change, the version will have moved on by the time that the lock is free.
 */
bool rgc_set_search(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
		    size_t max_offers, rgc_visit *visit, void *arg, struct rgc_trail *trail);
/* The same in every scope. `max_offers` is for each kind of memory. */
bool rgc_set_search_all(const struct rgc_set *set, struct rgc_range range, size_t max_offers,
			rgc_visit *visit, void *arg);

/* The rest need the cache's lock. Those that visit return true if a visit did. */

/* `trail` may be NULL, or that of a search in the entry's scope at the present version. */
void rgc_set_add(struct rgc_set *set, struct rgc_entry *entry, const struct rgc_trail *trail);
void rgc_set_remove(struct rgc_set *set, struct rgc_entry *entry);

/* rgc_range_narrow() by every region of host memory. */
void rgc_set_narrow(const struct rgc_set *set, uintptr_t addr, struct rgc_range *range);

/* These visit the regions that overlap the range. */
bool rgc_set_visit_scope(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
			 rgc_visit *visit, void *arg);
bool rgc_set_visit_space(const struct rgc_set *set, uint64_t space, struct rgc_range range,
			 rgc_visit *visit, void *arg);
bool rgc_set_visit_kind(const struct rgc_set *set, uint32_t kind, struct rgc_range range,
			rgc_visit *visit, void *arg);
bool rgc_set_visit_all(const struct rgc_set *set, rgc_visit *visit, void *arg);

/* Sets the scope's memory to the least, from `from` on, where a region of its space covers the
 * range. */
bool rgc_set_find_memory(const struct rgc_set *set, struct rgc_scope *scope, uint64_t from,
			 struct rgc_range range);

/* False if no region of the scope lies within the range. True may be wrong. */
bool rgc_set_may_have_within(const struct rgc_set *set, struct rgc_scope scope,
			     struct rgc_range range);
/* Visits at least the others of its scope that lie within the entry that was added last. */
bool rgc_set_visit_within(const struct rgc_set *set, struct rgc_entry *entry, rgc_visit *visit,
			  void *arg);
