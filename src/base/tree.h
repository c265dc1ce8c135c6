/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An AVL tree of intervals, which may overlap. One thread changes it at a time. Others may call
 * rgc_tree_search() meanwhile, provided that nodes stay readable after their removal.
 */
#pragma once

#include "base/base.h"

struct rgc_node {
	uintptr_t start, end;
	uintptr_t max_end; /* in this subtree */
	struct rgc_node *child[2];
	struct rgc_node *parent;
	int8_t balance;	  /* the right subtree's height less the left's */
	uint8_t spare[3]; /* the owner's */
};

struct rgc_tree {
	struct rgc_node *root;
	_Atomic uint64_t version; /* grows after each change */
};

/* How far down a search came before it turned back. It holds while the version stays the same. */
struct rgc_trail {
	struct rgc_node *last;	/* the last node that it passed, or NULL */
	struct rgc_node *early; /* the last that it passed on the right, or NULL */
};

static inline struct rgc_range rgc_node_range(const struct rgc_node *node)
{
	return (struct rgc_range){ node->start, node->end };
}

/* `trail` may be NULL, or that of a search for a range that starts no earlier. */
void rgc_tree_insert(struct rgc_tree *tree, struct rgc_node *node, struct rgc_range range,
		     const struct rgc_trail *trail);
void rgc_tree_remove(struct rgc_tree *tree, struct rgc_node *node);

/* The nodes that overlap a range, by start. Removing a node does not disturb the next. */
struct rgc_node *rgc_tree_first(const struct rgc_tree *tree, struct rgc_range range);
struct rgc_node *rgc_tree_next(const struct rgc_node *node, struct rgc_range range);

/* The body may remove `node`, and no other. */
#define RGC_TREE_FOR_EACH(node, tree, range)                                                       \
	for (struct rgc_node * (node) = rgc_tree_first(tree, range), *next_;                       \
	     (node) && (next_ = rgc_tree_next(node, range), true); (node) = next_)

/*
 * Offers `accept` the nodes that cover the range, and returns the one that it takes. During a
 * change it may miss some, or offer one that does not cover it; the version will then have moved on
 * by the time that the change's lock is free. So that it ends even then, it gives up after offering
 * `max_offers` nodes or more.
 */
struct rgc_node *rgc_tree_search(const struct rgc_tree *tree, struct rgc_range range,
				 size_t max_offers,
				 bool (*accept)(void *arg, struct rgc_node *node), void *arg,
				 struct rgc_trail *trail);
