/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/tree.h"

enum {
	LEFT,
	RIGHT
};

static inline uintptr_t max_end_of(const struct rgc_node *node)
{
	return node ? node->max_end : 0;
}

static inline uintptr_t true_max_end(const struct rgc_node *node)
{
	return rgc_max(node->end,
		       rgc_max(max_end_of(node->child[LEFT]), max_end_of(node->child[RIGHT])));
}

/* Negative if the node's key is lower than this one, and positive if it is higher. */
static inline int compare(const struct rgc_node *node, const struct rgc_key *key)
{
	uint64_t major;
	uint32_t minor;

	if (!key)
		return 0;
	major = rgc_node_major(node);
	if (major != key->major)
		return major < key->major ? -1 : 1;
	minor = RGC_READ_ONCE(&node->minor);
	return (minor > key->minor) - (minor < key->minor);
}

/* Where a node with this key and start belongs, as seen from another. */
static inline int side_for(const struct rgc_node *node, const struct rgc_key *key, uintptr_t start)
{
	int order = compare(node, key);

	return order ? order < 0 : start >= node->start;
}

static inline int side_of(const struct rgc_node *parent, const struct rgc_node *child)
{
	return parent->child[RIGHT] == child;
}

static inline void set_child(struct rgc_node *parent, int side, struct rgc_node *child)
{
	RGC_WRITE_ONCE(&parent->child[side], child);
	if (child)
		child->parent = parent;
}

/* Hangs `successor` where `node` hangs. */
static inline void replace(struct rgc_tree *tree, const struct rgc_node *node,
			   struct rgc_node *successor)
{
	struct rgc_node *parent = node->parent;

	RGC_WRITE_ONCE(parent ? &parent->child[side_of(parent, node)] : &tree->root, successor);
	if (successor)
		successor->parent = parent;
}

/* Lifts the child on that side above the node. */
static inline void rotate(struct rgc_tree *tree, struct rgc_node *node, int side)
{
	struct rgc_node *child = node->child[side];

	RGC_WRITE_ONCE(&child->max_end, node->max_end);
	replace(tree, node, child);
	set_child(node, side, child->child[!side]);
	set_child(child, !side, node);
	RGC_WRITE_ONCE(&node->max_end, true_max_end(node));
}

/* For a node that is higher by two on that side. Returns the one that takes its place. */
static struct rgc_node *rebalance(struct rgc_tree *tree, struct rgc_node *node, int side)
{
	struct rgc_node *child = node->child[side], *inner = child->child[!side];
	int outwards = 2 * side - 1;

	if (child->balance != -outwards) {
		rotate(tree, node, side);
		child->balance = (int8_t)(child->balance - outwards);
		node->balance = (int8_t)-child->balance;
		return child;
	}
	rotate(tree, child, !side);
	rotate(tree, node, side);
	node->balance = (int8_t)(inner->balance == outwards ? -outwards : 0);
	child->balance = (int8_t)(inner->balance == -outwards ? outwards : 0);
	inner->balance = 0;
	return inner;
}

void rgc_tree_insert(struct rgc_tree *tree, const struct rgc_key *key, struct rgc_node *node,
		     struct rgc_range range, const struct rgc_trail *trail)
{
	struct rgc_node *parent = NULL, *below = tree->root;

	if (trail && trail->last && (!trail->early || trail->early->start <= range.start))
		below = trail->last;
	for (struct rgc_node *up = below; up && up->max_end < range.end; up = up->parent)
		RGC_WRITE_ONCE(&up->max_end, range.end);
	while (below) {
		struct rgc_node *left = below->child[LEFT], *right = below->child[RIGHT];

		parent = below;
		if (parent->max_end < range.end)
			RGC_WRITE_ONCE(&parent->max_end, range.end);
		below = side_for(parent, key, range.start) ? right : left;
	}
	if (key) {
		RGC_WRITE_ONCE(&((struct rgc_keyed_node *)node)->major, key->major);
		RGC_WRITE_ONCE(&node->minor, key->minor);
	}
	RGC_WRITE_ONCE(&node->start, range.start);
	RGC_WRITE_ONCE(&node->end, range.end);
	RGC_WRITE_ONCE(&node->max_end, range.end);
	RGC_WRITE_ONCE(&node->child[LEFT], NULL);
	RGC_WRITE_ONCE(&node->child[RIGHT], NULL);
	node->parent = parent;
	node->balance = 0;
	RGC_WRITE_ONCE(parent ? &parent->child[side_for(parent, key, range.start)] : &tree->root,
		       node);

	/* The subtree at `node` has grown. */
	for (; parent; node = parent, parent = node->parent) {
		int side = side_of(parent, node), balance = parent->balance + 2 * side - 1;

		parent->balance = (int8_t)balance;
		if (balance & 1)
			continue;
		if (balance)
			rebalance(tree, parent, side);
		break;
	}
}

static inline void mend_max_ends(struct rgc_node *node)
{
	for (; node; node = node->parent) {
		uintptr_t max_end = true_max_end(node);

		if (max_end == node->max_end)
			return;
		RGC_WRITE_ONCE(&node->max_end, max_end);
	}
}

/* The node's subtree on that side has shrunk. */
static inline void mend_balance(struct rgc_tree *tree, struct rgc_node *node, int side)
{
	while (node) {
		int balance = node->balance - (2 * side - 1);

		node->balance = (int8_t)balance;
		if (balance && !(balance & 1))
			node = rebalance(tree, node, !side);
		if (node->balance || !node->parent)
			return;
		side = side_of(node->parent, node);
		node = node->parent;
	}
}

void rgc_tree_remove(struct rgc_tree *tree, struct rgc_node *node)
{
	struct rgc_node *successor = node->child[RIGHT], *shrunk = node->parent;
	int side = shrunk && side_of(shrunk, node);

	if (!successor || !node->child[LEFT]) {
		replace(tree, node, successor ? successor : node->child[LEFT]);
		mend_max_ends(shrunk);
	} else {
		while (successor->child[LEFT])
			successor = successor->child[LEFT];
		side = successor->parent == node ? RIGHT : LEFT;
		shrunk = side == RIGHT ? successor : successor->parent;
		if (side == LEFT) {
			set_child(shrunk, LEFT, successor->child[RIGHT]);
			set_child(successor, RIGHT, node->child[RIGHT]);
		}
		set_child(successor, LEFT, node->child[LEFT]);
		/* It starts with what the ancestors believe, so that a change is noticed. */
		successor->balance = node->balance;
		RGC_WRITE_ONCE(&successor->max_end, node->max_end);
		replace(tree, node, successor);
		mend_max_ends(shrunk);
		mend_max_ends(successor);
	}
	mend_balance(tree, shrunk, side);
}

/*
 * max_end takes no heed of keys. It can mislead only in a subtree that has other keys besides ours,
 * and those lie on two paths from the root.
 */
static struct rgc_node *first_below(struct rgc_node *node, const struct rgc_key *key,
				    struct rgc_range range)
{
	while (max_end_of(node) > range.start) {
		int order = compare(node, key);
		struct rgc_node *found;

		if (order || node->start >= range.end) {
			node = node->child[order < 0];
			continue;
		}
		found = first_below(node->child[LEFT], key, range);
		if (found || node->end > range.start)
			return found ? found : node;
		node = node->child[RIGHT];
	}
	return NULL;
}

struct rgc_node *rgc_tree_first(const struct rgc_tree *tree, const struct rgc_key *key,
				struct rgc_range range)
{
	return first_below(tree->root, key, range);
}

/* The nearest ancestor that lies on that side of the node. */
static inline struct rgc_node *ancestor_on(const struct rgc_node *node, int side)
{
	struct rgc_node *parent;

	while ((parent = node->parent) && parent->child[side] == node)
		node = parent;
	return parent;
}

struct rgc_node *rgc_tree_next(const struct rgc_node *node, const struct rgc_key *key,
			       struct rgc_range range)
{
	for (;;) {
		struct rgc_node *next = first_below(node->child[RIGHT], key, range);

		if (next)
			return next;
		next = ancestor_on(node, RIGHT);
		if (!next || compare(next, key) || next->start >= range.end)
			return NULL;
		if (next->end > range.start)
			return next;
		node = next;
	}
}

void rgc_tree_narrow(const struct rgc_tree *tree, uintptr_t addr, struct rgc_range *range)
{
	for (struct rgc_node *node = tree->root; node; node = node->child[node->start <= addr]) {
		rgc_range_narrow(range, addr, rgc_node_range(node));
		if (node->start <= addr)
			range->start = rgc_max(range->start, max_end_of(node->child[LEFT]));
	}
}

struct rgc_node *rgc_tree_neighbour(const struct rgc_node *node, const struct rgc_key *key,
				    bool after)
{
	struct rgc_node *next = node->child[after];

	if (!next)
		next = ancestor_on(node, after);
	else
		while (next->child[!after])
			next = next->child[!after];
	return next && !compare(next, key) ? next : NULL;
}

bool rgc_tree_find_minor(const struct rgc_tree *tree, struct rgc_key *key, uint64_t from)
{
	const struct rgc_key lowest = { key->major, (uint32_t)from };
	const struct rgc_node *found = NULL;

	for (const struct rgc_node *node = tree->root; node;) {
		bool too_low = compare(node, &lowest) < 0;

		found = too_low ? found : node;
		node = node->child[too_low];
	}
	if (from > UINT32_MAX || !found || rgc_node_major(found) != key->major)
		return false;
	key->minor = found->minor;
	return true;
}

struct rgc_node *rgc_tree_search(const struct rgc_tree *tree, const struct rgc_key *key,
				 struct rgc_range range, size_t max_offers,
				 bool (*accept)(void *arg, struct rgc_node *node), void *arg,
				 struct rgc_trail *trail)
{
	struct rgc_node *later[2 * RGC_TREE_MAX_HEIGHT], *node = RGC_READ_ONCE(&tree->root),
							 *last = NULL;
	size_t count = 0, backtracks = 0;

	for (;;) {
		/* A half-made rotation can form a loop. */
		for (int steps = RGC_TREE_MAX_HEIGHT;
		     node && RGC_READ_ONCE(&node->max_end) >= range.end && steps--;) {
			struct rgc_node *left = RGC_READ_ONCE(&node->child[LEFT]);
			struct rgc_node *right = RGC_READ_ONCE(&node->child[RIGHT]);
			int order = compare(node, key);
			size_t early = !order && RGC_READ_ONCE(&node->start) <= range.start;

			later[count] = last = node;
			count += early;
			node = early || order < 0 ? right : left;
		}
		if (!backtracks)
			*trail = (struct rgc_trail){ last, count ? later[count - 1] : NULL };
		/* These all start early enough, as does everything to their left. */
		do {
			struct rgc_node *passed;

			if (!count)
				return NULL;
			passed = later[--count];
			if (RGC_READ_ONCE(&passed->end) >= range.end && accept(arg, passed))
				return passed;
			node = RGC_READ_ONCE(&passed->child[LEFT]);
		} while (!node || RGC_READ_ONCE(&node->max_end) < range.end);
		if (++backtracks > max_offers || count > RGC_TREE_MAX_HEIGHT)
			return NULL;
	}
}
