/* SPDX-License-Identifier: BSD-2-Clause */
#include "cache_model.h"
#include "support.h"

static void cache_agrees_with_the_model_under_random_operations(void **state)
{
	struct model_result total = { 0 };
	uint8_t program[12000];

	(void)state;
	for (uint64_t seed = 1; seed <= 400; seed++) {
		uint64_t random = seed * UINT64_C(0x9e3779b97f4a7c15);
		struct model_result result;

		for (size_t i = 0; i < sizeof(program); i++)
			program[i] = (uint8_t)(next_random(&random) >> 56);
		result = cache_model_run(program, sizeof(program));
		if (result.disagreement)
			fail_msg("seed %lu, step %zu: %s", (unsigned long)seed, result.step,
				 result.disagreement);
		total.hits += result.hits;
		total.deregs += result.deregs;
		total.pieces += result.pieces;
		total.on_workers += result.on_workers;
		total.found_in_any += result.found_in_any;
		total.expired += result.expired;
		total.destroyed += result.destroyed;
		total.whole += result.whole;
	}
	print_message("%zu hits, %zu deregs, %zu pieces, %zu calls on workers, %zu found in any "
		      "memory, %zu expired, %zu destroyed, %zu whole allocations\n",
		      total.hits, total.deregs, total.pieces, total.on_workers, total.found_in_any,
		      total.expired, total.destroyed, total.whole);
	assert_true(total.hits > 50000 && total.deregs > 50000);
	assert_true(total.pieces && total.on_workers && total.found_in_any && total.expired &&
		    total.destroyed && total.whole);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cache_agrees_with_the_model_under_random_operations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
