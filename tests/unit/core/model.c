/* SPDX-License-Identifier: BSD-2-Clause */
#include "cache_model.h"
#include "support.h"

static void cache_agrees_with_the_model_under_random_operations(void **state)
{
	size_t hits = 0, deregs = 0;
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
		hits += result.hits;
		deregs += result.deregs;
	}
	assert_true(hits > 50000 && deregs > 50000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cache_agrees_with_the_model_under_random_operations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
