/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An AVL tree of intervals, which may overlap. One thread changes it at a time. Others may call
 * rgc_tree_search() meanwhile, provided that nodes stay readable after their removal.
 *
 * A tree may be keyed: its nodes are then rgc_keyed_nodes, ordered by key before their start, and
 * each call sees only those with its `key`. For any other tree `key` is NULL.
 */
#pragma once

#include "base/base.h"

#define RGC_TREE_MAX_HEIGHT 48 /* enough for 2^32 nodes */

struct rgc_node {
	uintptr_t start, end;
	uintptr_t max_end; /* in this subtree */
	struct rgc_node *child[2];
	struct rgc_node *parent;
	int8_t balance;	  /* the right subtree's height less the left's */
	uint8_t spare[3]; /* the owner's */
	uint32_t minor;	  /* of a keyed node */
};

struct rgc_keyed_node {
	struct rgc_node node;
	uint64_t major;
};

struct rgc_key {
	uint64_t major;
	uint32_t minor;
};

struct rgc_tree {
	struct rgc_node *root;
};

/* How far down a search came before it turned back. It holds until the tree changes. */
struct rgc_trail {
	struct rgc_node *last;	/* the last node that it passed, or NULL */
	struct rgc_node *early; /* the last that it passed on the right, or NULL */
};

static inline struct rgc_range rgc_node_range(const struct rgc_node *node)
{
	return (struct rgc_range){ node->start, node->end };
}

static inline uint64_t rgc_node_major(const struct rgc_node *node)
{
	return RGC_READ_ONCE(&((const struct rgc_keyed_node *)node)->major);
}

/* True if some node ends here or later. Like a search, it may run during a change. */
static inline bool rgc_tree_reaches(const struct rgc_tree *tree, uintptr_t end)
{
	const struct rgc_node *root = RGC_READ_ONCE(&tree->root);

	return root && RGC_READ_ONCE(&root->max_end) >= end;
}

/* `trail` may be NULL. With no key, it may be that of a search that starts no earlier. */
void rgc_tree_insert(struct rgc_tree *tree, const struct rgc_key *key, struct rgc_node *node,
		     struct rgc_range range, const struct rgc_trail *trail);
void rgc_tree_remove(struct rgc_tree *tree, struct rgc_node *node);

/* The nodes that overlap a range, by start. Removing a node does not disturb the next. */
struct rgc_node *rgc_tree_first(const struct rgc_tree *tree, const struct rgc_key *key,
				struct rgc_range range);
struct rgc_node *rgc_tree_next(const struct rgc_node *node, const struct rgc_key *key,
			       struct rgc_range range);

/* The body may remove `node`, and no other. */
#define RGC_TREE_FOR_EACH(node, tree, key, range)                                                  \
	for (struct rgc_node * (node) = rgc_tree_first(tree, key, range), *next_;                  \
	     (node) && (next_ = rgc_tree_next(node, key, range), true); (node) = next_)

/* rgc_range_narrow() by every node of a tree that has no key. */
void rgc_tree_narrow(const struct rgc_tree *tree, uintptr_t addr, struct rgc_range *range);

/* The node just before or after this one, or NULL. Of equal starts, the newest comes last. */
struct rgc_node *rgc_tree_neighbour(const struct rgc_node *node, const struct rgc_key *key,
				    bool after);

/* Sets the key's minor to the lowest that the major has, from `from` on. False if there is none. */
bool rgc_tree_find_minor(const struct rgc_tree *tree, struct rgc_key *key, uint64_t from);

/* The body may remove nodes. */
#define RGC_TREE_FOR_EACH_MINOR(key, tree)                                                         \
	for (uint64_t from_ = 0; rgc_tree_find_minor(tree, key, from_);                            \
	     from_ = (key)->minor + UINT64_C(1))

/*
 * Offers `accept` the nodes that cover the range, last first, and returns the one that it takes.
 * During a change it may miss some, or offer one that does not cover it. So that it ends even then,
 * it gives up after offering `max_offers` nodes or more.
 */
struct rgc_node *rgc_tree_search(const struct rgc_tree *tree, const struct rgc_key *key,
				 struct rgc_range range, size_t max_offers,
				 bool (*accept)(void *arg, struct rgc_node *node), void *arg,
				 struct rgc_trail *trail);
