/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/set.h"

#include <string.h>

struct visitor {
	rgc_visit *visit;
	void *arg;
};

static struct rgc_key key_of(struct rgc_scope scope)
{
	return (struct rgc_key){ scope.space, scope.memory };
}

static size_t stripe_of(uintptr_t addr)
{
	return addr >> RGC_STRIPE_SHIFT;
}

/* The first stripe in which a short region can start, if its last byte is no lower than this. */
static size_t first_stripe_reaching(uintptr_t addr)
{
	return stripe_of(addr - rgc_min(addr, RGC_STRIPE - 1));
}

static bool is_short(const struct rgc_entry *entry)
{
	return entry->region.len <= RGC_STRIPE;
}

static struct rgc_tree *plain_tree_of(struct rgc_set *set, const struct rgc_entry *entry)
{
	return is_short(entry) ? &set->stripes[stripe_of(entry->region.addr) % RGC_STRIPES]
			       : &set->longer;
}

static void finish_change(struct rgc_set *set)
{
	/* Pairs with the load that a reader makes before it searches. */
	atomic_store_explicit(&set->version, set->version + 1, memory_order_release);
}

static bool accept_plain(void *arg, struct rgc_node *node)
{
	const struct visitor *visitor = arg;

	return visitor->visit(visitor->arg, rgc_entry_at_node(node, RGC_BY_ADDRESS));
}

static bool accept_scoped(void *arg, struct rgc_node *node)
{
	const struct visitor *visitor = arg;

	return visitor->visit(visitor->arg, rgc_entry_at_node(node, RGC_BY_SCOPE));
}

static inline bool search_plain(const struct rgc_tree *tree, struct rgc_range range,
				size_t max_offers, struct visitor *visitor, struct rgc_trail *trail)
{
	return RGC_UNLIKELY(rgc_tree_reaches(tree, range.end)) &&
	       rgc_tree_search(tree, NULL, range, max_offers, accept_plain, visitor, trail);
}

bool rgc_set_search(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
		    size_t max_offers, rgc_visit *visit, void *arg, struct rgc_trail *trail)
{
	const struct rgc_key key = key_of(scope);
	struct visitor visitor = { visit, arg };
	struct rgc_trail unused;

	if (!rgc_scope_is_plain(scope))
		return rgc_tree_search(&set->scoped, &key, range, max_offers, accept_scoped,
				       &visitor, trail);
	/* A short region that covers the range starts in its first stripe or the one before. */
	if (RGC_LIKELY(rgc_range_len(range) <= RGC_STRIPE)) {
		size_t stripe = stripe_of(range.start);

		if (search_plain(&set->stripes[stripe % RGC_STRIPES], range, max_offers, &visitor,
				 &unused) ||
		    search_plain(&set->stripes[(stripe - 1) % RGC_STRIPES], range, max_offers,
				 &visitor, &unused))
			return true;
	}
	return search_plain(&set->longer, range, max_offers, &visitor, trail);
}

bool rgc_set_search_all(const struct rgc_set *set, struct rgc_range range, size_t max_offers,
			rgc_visit *visit, void *arg)
{
	struct visitor visitor = { visit, arg };
	struct rgc_trail unused;

	if (rgc_set_search(set, (struct rgc_scope){ 0, 0 }, range, max_offers, visit, arg, &unused))
		return true;
	for (uint32_t i = 0; i < set->kind_count; i++)
		if (search_plain(&set->of_kind[set->kinds[i]], range, max_offers, &visitor,
				 &unused))
			return true;
	return false;
}

static RGC_NOINLINE void add_scoped(struct rgc_set *set, struct rgc_entry *entry)
{
	const struct rgc_key key = key_of(rgc_entry_scope(entry));
	const uint8_t kind = (uint8_t)REGCACHE_MEMORY_KIND(key.minor);
	struct rgc_tree *of_kind = &set->of_kind[kind];

	if (!of_kind->root && !memchr(set->kinds, kind, set->kind_count)) {
		set->kinds[set->kind_count] = kind;
		set->kind_count++; /* for a search, after the kind */
	}
	rgc_tree_insert(of_kind, NULL, rgc_node_of(entry, RGC_BY_ADDRESS), rgc_entry_range(entry),
			NULL);
	rgc_tree_insert(&set->scoped, &key, rgc_node_of(entry, RGC_BY_SCOPE),
			rgc_entry_range(entry), NULL);
}

static void add_plain(struct rgc_set *set, struct rgc_entry *entry, const struct rgc_trail *trail)
{
	const struct rgc_range range = rgc_entry_range(entry);

	if (is_short(entry) && RGC_UNLIKELY(!rgc_range_covers(set->short_hull, range)))
		set->short_hull =
			set->short_hull.end ? rgc_range_hull(set->short_hull, range) : range;
	rgc_tree_insert(plain_tree_of(set, entry), NULL, rgc_node_of(entry, RGC_BY_ADDRESS), range,
			is_short(entry) ? NULL : trail);
}

void rgc_set_add(struct rgc_set *set, struct rgc_entry *entry, const struct rgc_trail *trail)
{
	if (rgc_has_plain_scope(entry))
		add_plain(set, entry, trail);
	else
		add_scoped(set, entry);
	finish_change(set);
}

static RGC_NOINLINE void remove_scoped(struct rgc_set *set, struct rgc_entry *entry)
{
	rgc_tree_remove(&set->of_kind[REGCACHE_MEMORY_KIND(rgc_entry_scope(entry).memory)],
			rgc_node_of(entry, RGC_BY_ADDRESS));
	rgc_tree_remove(&set->scoped, rgc_node_of(entry, RGC_BY_SCOPE));
}

void rgc_set_remove(struct rgc_set *set, struct rgc_entry *entry)
{
	if (rgc_has_plain_scope(entry))
		rgc_tree_remove(plain_tree_of(set, entry), rgc_node_of(entry, RGC_BY_ADDRESS));
	else
		remove_scoped(set, entry);
	finish_change(set);
}

/* Outwards from the address, so that the nearest region on each side ends the search there. */
static void narrow_by_stripes(const struct rgc_set *set, uintptr_t addr, struct rgc_range *range)
{
	const size_t middle = stripe_of(addr);

	for (size_t i = 0; i < RGC_STRIPES && middle + i <= stripe_of(range->end - 1); i++)
		rgc_tree_narrow(&set->stripes[(middle + i) % RGC_STRIPES], addr, range);
	for (size_t i = 1; i < RGC_STRIPES && middle >= first_stripe_reaching(range->start) + i;
	     i++)
		rgc_tree_narrow(&set->stripes[(middle - i) % RGC_STRIPES], addr, range);
}

void rgc_set_narrow(const struct rgc_set *set, uintptr_t addr, struct rgc_range *range)
{
	rgc_tree_narrow(&set->longer, addr, range);
	rgc_tree_narrow(&set->of_kind[REGCACHE_MEMORY_HOST], addr, range);
	if (rgc_range_overlaps(*range, set->short_hull))
		narrow_by_stripes(set, addr, range);
}

static bool visit_tree(const struct rgc_tree *tree, const struct rgc_key *key,
		       struct rgc_range range, rgc_visit *visit, void *arg)
{
	RGC_TREE_FOR_EACH (node, tree, key, range)
		if (visit(arg, rgc_entry_at_node(node, key ? RGC_BY_SCOPE : RGC_BY_ADDRESS)))
			return true;
	return false;
}

/* Visits the short regions that overlap the range, and start in this stripe or a later one. */
static bool visit_stripes(const struct rgc_set *set, size_t stripe, struct rgc_range range,
			  rgc_visit *visit, void *arg)
{
	size_t last = stripe_of(rgc_min(range.end, set->short_hull.end) - 1);

	if (!rgc_range_overlaps(range, set->short_hull))
		return false;
	stripe = rgc_max(stripe, stripe_of(set->short_hull.start));
	last = rgc_min(last, stripe + RGC_STRIPES - 1);
	for (; stripe <= last; stripe++) {
		const struct rgc_tree *tree = &set->stripes[stripe % RGC_STRIPES];

		if (rgc_tree_reaches(tree, range.start + 1) &&
		    visit_tree(tree, NULL, range, visit, arg))
			return true;
	}
	return false;
}

static bool visit_plain(const struct rgc_set *set, struct rgc_range range, rgc_visit *visit,
			void *arg)
{
	return visit_tree(&set->longer, NULL, range, visit, arg) ||
	       visit_stripes(set, first_stripe_reaching(range.start), range, visit, arg);
}

bool rgc_set_visit_scope(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
			 rgc_visit *visit, void *arg)
{
	const struct rgc_key key = key_of(scope);

	return rgc_scope_is_plain(scope) ? visit_plain(set, range, visit, arg)
					 : visit_tree(&set->scoped, &key, range, visit, arg);
}

bool rgc_set_visit_space(const struct rgc_set *set, uint64_t space, struct rgc_range range,
			 rgc_visit *visit, void *arg)
{
	struct rgc_key key = { .major = space };

	RGC_TREE_FOR_EACH_MINOR (&key, &set->scoped)
		if (visit_tree(&set->scoped, &key, range, visit, arg))
			return true;
	return !space && visit_plain(set, range, visit, arg);
}

bool rgc_set_visit_kind(const struct rgc_set *set, uint32_t kind, struct rgc_range range,
			rgc_visit *visit, void *arg)
{
	return visit_tree(&set->of_kind[kind], NULL, range, visit, arg) ||
	       (kind == REGCACHE_MEMORY_HOST && visit_plain(set, range, visit, arg));
}

bool rgc_set_visit_all(const struct rgc_set *set, rgc_visit *visit, void *arg)
{
	for (uint32_t i = 0; i < set->kind_count; i++)
		if (visit_tree(&set->of_kind[set->kinds[i]], NULL, RGC_EVERYTHING, visit, arg))
			return true;
	return visit_plain(set, RGC_EVERYTHING, visit, arg);
}

static bool accept_any(void *arg, struct rgc_entry *entry)
{
	(void)arg;
	(void)entry;
	return true;
}

bool rgc_set_find_memory(const struct rgc_set *set, struct rgc_scope *scope, uint64_t from,
			 struct rgc_range range)
{
	struct rgc_key key = { .major = scope->space };
	struct rgc_trail unused;

	/* The plain regions are not in the tree that lists the others' memory. */
	for (; !from || rgc_tree_find_minor(&set->scoped, &key, from);
	     from = key.minor + UINT64_C(1)) {
		scope->memory = key.minor;
		if (rgc_set_search(set, *scope, range, 1, accept_any, NULL, &unused))
			return true;
	}
	return false;
}

bool rgc_set_may_have_within(const struct rgc_set *set, struct rgc_scope scope,
			     struct rgc_range range)
{
	if (!rgc_scope_is_plain(scope))
		return rgc_tree_reaches(&set->scoped, range.start + 1);
	return rgc_range_len(range) > RGC_STRIPE ||
	       rgc_tree_reaches(&set->stripes[stripe_of(range.start) % RGC_STRIPES],
				range.start + 1) ||
	       rgc_tree_reaches(&set->stripes[stripe_of(range.end - 1) % RGC_STRIPES],
				range.start + 1);
}

/* They are its neighbours, so where there are none this costs a step to either side. */
RGC_INLINE bool visit_side(const struct rgc_node *middle, const struct rgc_key *key, bool after,
			   rgc_visit *visit, void *arg)
{
	struct rgc_node *node = rgc_tree_neighbour(middle, key, after), *next;

	for (; node && (after ? node->start < middle->end : node->start == middle->start);
	     node = next) {
		next = rgc_tree_neighbour(node, key, after);
		if (visit(arg, rgc_entry_at_node(node, key ? RGC_BY_SCOPE : RGC_BY_ADDRESS)))
			return true;
	}
	return false;
}

RGC_INLINE bool visit_sides(const struct rgc_node *middle, const struct rgc_key *key,
			    rgc_visit *visit, void *arg)
{
	return visit_side(middle, key, false, visit, arg) ||
	       visit_side(middle, key, true, visit, arg);
}

static RGC_NOINLINE bool visit_within_scoped(struct rgc_entry *entry, rgc_visit *visit, void *arg)
{
	const struct rgc_key key = key_of(rgc_entry_scope(entry));

	return visit_sides(rgc_node_of(entry, RGC_BY_SCOPE), &key, visit, arg);
}

bool rgc_set_visit_within(const struct rgc_set *set, struct rgc_entry *entry, rgc_visit *visit,
			  void *arg)
{
	if (!rgc_has_plain_scope(entry))
		return visit_within_scoped(entry, visit, arg);
	/* A short one has its own stripe's regions for neighbours. */
	return visit_sides(rgc_node_of(entry, RGC_BY_ADDRESS), NULL, visit, arg) ||
	       visit_stripes(set, stripe_of(entry->region.addr) + is_short(entry),
			     rgc_entry_range(entry), visit, arg);
}
