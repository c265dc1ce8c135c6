/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/tree.h"

enum {
	LEFT,
	RIGHT
};

#define MAX_HEIGHT 48 /* enough for 2^32 nodes */

static int height_of(const struct rgc_node *node)
{
	return node ? node->height : 0;
}

static uintptr_t max_end_of(const struct rgc_node *node)
{
	return node ? node->max_end : 0;
}

static void refresh(struct rgc_node *node)
{
	const struct rgc_node *left = node->child[LEFT], *right = node->child[RIGHT];
	int left_height = height_of(left), right_height = height_of(right);

	node->height = (uint8_t)(1 + (left_height > right_height ? left_height : right_height));
	RGC_POKE(&node->max_end, rgc_max(node->end, rgc_max(max_end_of(left), max_end_of(right))));
}

static void set_child(struct rgc_node *parent, int side, struct rgc_node *child)
{
	RGC_POKE(&parent->child[side], child);
	if (child)
		child->parent = parent;
}

/* Hangs `heir` where `node` hangs. */
static void replace(struct rgc_tree *tree, const struct rgc_node *node, struct rgc_node *heir)
{
	struct rgc_node *parent = node->parent;

	RGC_POKE(parent ? &parent->child[parent->child[RIGHT] == node] : &tree->root, heir);
	if (heir)
		heir->parent = parent;
}

/* Lifts the child on that side above the node, and returns it. */
static struct rgc_node *rotate(struct rgc_tree *tree, struct rgc_node *node, int side)
{
	struct rgc_node *child = node->child[side];

	replace(tree, node, child);
	set_child(node, side, child->child[!side]);
	set_child(child, !side, node);
	refresh(node);
	refresh(child);
	return child;
}

/* Mends heights, balance and max_end from `node` up, as far as any of them changes. */
static void retrace(struct rgc_tree *tree, struct rgc_node *node)
{
	for (; node; node = node->parent) {
		int lean = height_of(node->child[RIGHT]) - height_of(node->child[LEFT]);
		uintptr_t max_end = node->max_end;
		int height = node->height;

		if (lean > 1 || lean < -1) {
			int side = lean > 0;
			struct rgc_node *child = node->child[side];

			if (height_of(child->child[!side]) > height_of(child->child[side]))
				rotate(tree, child, !side);
			node = rotate(tree, node, side);
		} else {
			refresh(node);
		}
		if (node->height == height && node->max_end == max_end)
			return;
	}
}

static void finish_change(struct rgc_tree *tree)
{
	/* Pairs with the load that a reader makes before it searches. */
	atomic_store_explicit(&tree->version, tree->version + 1, memory_order_release);
}

void rgc_tree_insert(struct rgc_tree *tree, struct rgc_node *node, struct rgc_range range)
{
	struct rgc_node **link = &tree->root, *parent = NULL;

	while (*link) {
		parent = *link;
		RGC_POKE(&parent->max_end, rgc_max(parent->max_end, range.end));
		link = &parent->child[range.start >= parent->start];
	}
	RGC_POKE(&node->start, range.start);
	RGC_POKE(&node->end, range.end);
	RGC_POKE(&node->max_end, range.end);
	RGC_POKE(&node->child[LEFT], NULL);
	RGC_POKE(&node->child[RIGHT], NULL);
	node->parent = parent;
	node->height = 1;
	RGC_POKE(link, node);
	retrace(tree, parent);
	finish_change(tree);
}

void rgc_tree_remove(struct rgc_tree *tree, struct rgc_node *node)
{
	struct rgc_node *heir = node->child[RIGHT], *lowest;

	if (!heir || !node->child[LEFT]) {
		replace(tree, node, heir ? heir : node->child[LEFT]);
		retrace(tree, node->parent);
		finish_change(tree);
		return;
	}
	while (heir->child[LEFT])
		heir = heir->child[LEFT];
	lowest = heir->parent == node ? NULL : heir->parent;
	if (lowest) {
		set_child(lowest, LEFT, heir->child[RIGHT]);
		set_child(heir, RIGHT, node->child[RIGHT]);
	}
	set_child(heir, LEFT, node->child[LEFT]);
	/* The heir starts with what the node's ancestors believe, so that a change is noticed. */
	heir->height = node->height;
	RGC_POKE(&heir->max_end, node->max_end);
	replace(tree, node, heir);
	retrace(tree, lowest);
	retrace(tree, heir);
	finish_change(tree);
}

/* Nodes further right start no earlier, so if the first to end late enough is too late, all are. */
static struct rgc_node *first_below(struct rgc_node *node, struct rgc_range range)
{
	while (max_end_of(node) > range.start) {
		if (max_end_of(node->child[LEFT]) > range.start)
			node = node->child[LEFT];
		else if (node->start >= range.end)
			return NULL;
		else if (node->end > range.start)
			return node;
		else
			node = node->child[RIGHT];
	}
	return NULL;
}

struct rgc_node *rgc_tree_first(const struct rgc_tree *tree, struct rgc_range range)
{
	return first_below(tree->root, range);
}

struct rgc_node *rgc_tree_next(const struct rgc_node *node, struct rgc_range range)
{
	for (;;) {
		struct rgc_node *parent;

		if (max_end_of(node->child[RIGHT]) > range.start)
			return first_below(node->child[RIGHT], range);
		while ((parent = node->parent) && parent->child[RIGHT] == node)
			node = parent;
		if (!parent || parent->start >= range.end)
			return NULL;
		if (parent->end > range.start)
			return parent;
		node = parent;
	}
}

struct rgc_node *rgc_tree_search(const struct rgc_tree *tree, struct rgc_range range,
				 size_t patience, bool (*accept)(void *arg, struct rgc_node *node),
				 void *arg)
{
	struct rgc_node *later[MAX_HEIGHT + 1], *node = RGC_PEEK(&tree->root);
	size_t count = 0, detours = 0;

	for (;;) {
		/* A half-made rotation can form a loop. */
		for (int depth = 0; node && RGC_PEEK(&node->max_end) >= range.end; depth++) {
			bool early = RGC_PEEK(&node->start) <= range.start;

			if (depth == MAX_HEIGHT || count == MAX_HEIGHT)
				return NULL;
			later[count] = node;
			count += early;
			node = RGC_PEEK(&node->child[early]);
		}
		/* These all start early enough, as does everything to their left. */
		do {
			struct rgc_node *passed;

			if (!count)
				return NULL;
			passed = later[--count];
			if (RGC_PEEK(&passed->end) >= range.end && accept(arg, passed))
				return passed;
			node = RGC_PEEK(&passed->child[LEFT]);
		} while (!node || RGC_PEEK(&node->max_end) < range.end);
		if (++detours > patience)
			return NULL;
	}
}
