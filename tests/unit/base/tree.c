/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/tree.h"

#include "support.h"

#define NODES 300

static struct rgc_node nodes[NODES];
static bool present[NODES];

/* Returns the subtree's height. */
static int check_shape(const struct rgc_node *node, const struct rgc_node *parent)
{
	uintptr_t max_end;
	int heights[2];

	if (!node)
		return 0;
	assert_ptr_equal(node->parent, parent);
	max_end = node->end;
	for (int side = 0; side < 2; side++) {
		heights[side] = check_shape(node->child[side], node);
		if (node->child[side])
			max_end = rgc_max(max_end, node->child[side]->max_end);
	}
	assert_in_range(node->balance + 1, 0, 2);
	assert_int_equal(node->balance, heights[1] - heights[0]);
	assert_int_equal(node->max_end, max_end);
	return 1 + (heights[0] > heights[1] ? heights[0] : heights[1]);
}

static bool count_offer(void *offers, struct rgc_node *node)
{
	((int *)offers)[node - nodes]++;
	return false;
}

static void check_queries(const struct rgc_tree *tree, struct rgc_range range)
{
	int visits[NODES] = { 0 }, offers[NODES] = { 0 };
	struct rgc_trail trail;
	uintptr_t previous = 0;

	for (struct rgc_node *node = rgc_tree_first(tree, range); node;
	     node = rgc_tree_next(node, range)) {
		assert_true(node->start >= previous);
		previous = node->start;
		visits[node - nodes]++;
	}
	assert_null(rgc_tree_search(tree, range, SIZE_MAX, count_offer, offers, &trail));
	for (size_t i = 0; i < NODES; i++) {
		struct rgc_range own = rgc_node_range(&nodes[i]);

		assert_int_equal(visits[i], present[i] && rgc_range_overlaps(own, range));
		assert_int_equal(offers[i], present[i] && rgc_range_covers(own, range));
	}
}

static struct rgc_range random_range(uint64_t *random, uintptr_t span)
{
	uintptr_t longest = next_random(random) % 8 ? 8 : span;

	return rgc_range_of(next_random(random) % span, 1 + next_random(random) % longest);
}

/* With no trail, or by that of a search for all of the range or for its last byte. */
static void insert(struct rgc_tree *tree, struct rgc_node *node, struct rgc_range range, int how)
{
	struct rgc_range sought = { how == 1 ? range.start : range.end - 1, range.end };
	int offers[NODES] = { 0 };
	struct rgc_trail trail;

	rgc_tree_search(tree, sought, SIZE_MAX, count_offer, offers, &trail);
	rgc_tree_insert(tree, node, range, how ? &trail : NULL);
}

static void tree_agrees_with_a_list_under_random_operations(void **state)
{
	struct rgc_tree tree = { 0 };
	uint64_t random = 42;

	(void)state;
	for (int step = 0; step < 30000; step++) {
		uintptr_t span =
			step < 15000 ? 2000 : 40; /* the second half has many equal starts */
		size_t i = next_random(&random) % NODES;
		uint64_t version = tree.version;

		if (present[i])
			rgc_tree_remove(&tree, &nodes[i]);
		else
			insert(&tree, &nodes[i], random_range(&random, span), step % 3);
		present[i] = !present[i];
		assert_true(tree.version > version);
		check_shape(tree.root, NULL);
		check_queries(&tree, random_range(&random, span));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tree_agrees_with_a_list_under_random_operations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
