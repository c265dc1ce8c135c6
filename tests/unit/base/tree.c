/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/tree.h"

#include "support.h"

#define NODES 300

static struct rgc_keyed_node nodes[NODES];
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
	((int *)offers)[(struct rgc_keyed_node *)node - nodes]++;
	return false;
}

static bool is_seen(size_t i, const struct rgc_key *key)
{
	return present[i] &&
	       (!key || (nodes[i].major == key->major && nodes[i].node.minor == key->minor));
}

static void check_neighbours(const struct rgc_tree *tree, const struct rgc_key *key)
{
	struct rgc_node *previous = NULL;

	RGC_TREE_FOR_EACH (node, tree, key, RGC_EVERYTHING) {
		assert_ptr_equal(rgc_tree_neighbour(node, key, false), previous);
		assert_true(!previous || rgc_tree_neighbour(previous, key, true) == node);
		previous = node;
	}
	assert_true(!previous || !rgc_tree_neighbour(previous, key, true));
}

static void check_minors(const struct rgc_tree *tree, struct rgc_key key)
{
	int visits[NODES] = { 0 };

	RGC_TREE_FOR_EACH_MINOR (&key, tree)
		for (size_t i = 0; i < NODES; i++)
			visits[i] += is_seen(i, &key);
	for (size_t i = 0; i < NODES; i++)
		assert_int_equal(visits[i], present[i] && nodes[i].major == key.major);
}

static void check_queries(const struct rgc_tree *tree, const struct rgc_key *key,
			  struct rgc_range range)
{
	int visits[NODES] = { 0 }, offers[NODES] = { 0 };
	struct rgc_trail trail;
	uintptr_t previous = 0;

	for (struct rgc_node *node = rgc_tree_first(tree, key, range); node;
	     node = rgc_tree_next(node, key, range)) {
		assert_true(node->start >= previous);
		previous = node->start;
		visits[(struct rgc_keyed_node *)node - nodes]++;
	}
	assert_null(rgc_tree_search(tree, key, range, SIZE_MAX, count_offer, offers, &trail));
	for (size_t i = 0; i < NODES; i++) {
		struct rgc_range own = rgc_node_range(&nodes[i].node);

		assert_int_equal(visits[i], is_seen(i, key) && rgc_range_overlaps(own, range));
		assert_int_equal(offers[i], is_seen(i, key) && rgc_range_covers(own, range));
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

	rgc_tree_search(tree, NULL, sought, SIZE_MAX, count_offer, offers, &trail);
	rgc_tree_insert(tree, NULL, node, range, how ? &trail : NULL);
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

		if (present[i])
			rgc_tree_remove(&tree, &nodes[i].node);
		else
			insert(&tree, &nodes[i].node, random_range(&random, span), step % 3);
		present[i] = !present[i];
		check_shape(tree.root, NULL);
		check_queries(&tree, NULL, random_range(&random, span));
	}
	check_neighbours(&tree, NULL);
}

static struct rgc_key random_key(uint64_t *random)
{
	return (struct rgc_key){ next_random(random) % 4 - 1,
				 (uint32_t)(next_random(random) % 3 - 1) };
}

static void a_keyed_tree_shows_each_key_its_own_nodes(void **state)
{
	struct rgc_tree tree = { 0 };
	uint64_t random = 43;

	(void)state;
	for (size_t i = 0; i < NODES; i++)
		present[i] = false;
	for (int step = 0; step < 10000; step++) {
		size_t i = next_random(&random) % NODES;
		struct rgc_key key = random_key(&random);

		if (present[i])
			rgc_tree_remove(&tree, &nodes[i].node);
		else
			rgc_tree_insert(&tree, &key, &nodes[i].node, random_range(&random, 100),
					NULL);
		present[i] = !present[i];
		key = random_key(&random);
		check_shape(tree.root, NULL);
		check_queries(&tree, &key, random_range(&random, 100));
		check_neighbours(&tree, &key);
		check_minors(&tree, key);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tree_agrees_with_a_list_under_random_operations),
		cmocka_unit_test(a_keyed_tree_shows_each_key_its_own_nodes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
