/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/set.h"

struct visitor {
	rgc_visit *visit;
	void *arg;
};

static struct rgc_key key_of(struct rgc_scope scope)
{
	return (struct rgc_key){ scope.space, scope.memory };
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

bool rgc_set_search(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
		    size_t max_offers, rgc_visit *visit, void *arg, struct rgc_trail *trail)
{
	const struct rgc_key key = key_of(scope);
	struct visitor visitor = { visit, arg };

	if (rgc_scope_is_plain(scope))
		return rgc_tree_search(&set->plain, NULL, range, max_offers, accept_plain, &visitor,
				       trail);
	return rgc_tree_search(&set->scoped, &key, range, max_offers, accept_scoped, &visitor,
			       trail);
}

static RGC_NOINLINE void add_scoped(struct rgc_set *set, struct rgc_entry *entry)
{
	const struct rgc_key key = key_of(rgc_entry_scope(entry));
	struct rgc_tree *of_kind = &set->of_kind[REGCACHE_MEMORY_KIND(key.minor)];

	if (!of_kind->version)
		set->kinds[set->kind_count++] = (uint8_t)(of_kind - set->of_kind);
	rgc_tree_insert(of_kind, NULL, rgc_node_of(entry, RGC_BY_ADDRESS), rgc_entry_range(entry),
			NULL);
	rgc_tree_insert(&set->scoped, &key, rgc_node_of(entry, RGC_BY_SCOPE),
			rgc_entry_range(entry), NULL);
}

void rgc_set_add(struct rgc_set *set, struct rgc_entry *entry, const struct rgc_trail *trail)
{
	if (rgc_has_plain_scope(entry))
		rgc_tree_insert(&set->plain, NULL, rgc_node_of(entry, RGC_BY_ADDRESS),
				rgc_entry_range(entry), trail);
	else
		add_scoped(set, entry);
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
		rgc_tree_remove(&set->plain, rgc_node_of(entry, RGC_BY_ADDRESS));
	else
		remove_scoped(set, entry);
}

static bool visit_tree(const struct rgc_tree *tree, const struct rgc_key *key,
		       struct rgc_range range, rgc_visit *visit, void *arg)
{
	RGC_TREE_FOR_EACH (node, tree, key, range)
		if (visit(arg, rgc_entry_at_node(node, key ? RGC_BY_SCOPE : RGC_BY_ADDRESS)))
			return true;
	return false;
}

bool rgc_set_visit_scope(const struct rgc_set *set, struct rgc_scope scope, struct rgc_range range,
			 rgc_visit *visit, void *arg)
{
	const struct rgc_key key = key_of(scope);

	return rgc_scope_is_plain(scope) ? visit_tree(&set->plain, NULL, range, visit, arg)
					 : visit_tree(&set->scoped, &key, range, visit, arg);
}

bool rgc_set_visit_space(const struct rgc_set *set, uint64_t space, struct rgc_range range,
			 rgc_visit *visit, void *arg)
{
	struct rgc_key key = { .major = space };

	RGC_TREE_FOR_EACH_MINOR (&key, &set->scoped)
		if (visit_tree(&set->scoped, &key, range, visit, arg))
			return true;
	return !space && visit_tree(&set->plain, NULL, range, visit, arg);
}

bool rgc_set_visit_kind(const struct rgc_set *set, uint32_t kind, struct rgc_range range,
			rgc_visit *visit, void *arg)
{
	return visit_tree(&set->of_kind[kind], NULL, range, visit, arg) ||
	       (kind == REGCACHE_MEMORY_HOST && visit_tree(&set->plain, NULL, range, visit, arg));
}

bool rgc_set_visit_all(const struct rgc_set *set, rgc_visit *visit, void *arg)
{
	for (uint32_t i = 0; i < set->kind_count; i++)
		if (visit_tree(&set->of_kind[set->kinds[i]], NULL, RGC_EVERYTHING, visit, arg))
			return true;
	return visit_tree(&set->plain, NULL, RGC_EVERYTHING, visit, arg);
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

bool rgc_set_visit_within(struct rgc_entry *entry, rgc_visit *visit, void *arg)
{
	if (rgc_has_plain_scope(entry))
		return visit_sides(rgc_node_of(entry, RGC_BY_ADDRESS), NULL, visit, arg);
	return visit_within_scoped(entry, visit, arg);
}
