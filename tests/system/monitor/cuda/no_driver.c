/* SPDX-License-Identifier: BSD-2-Clause */
/* A machine on which libcuda.so.1 cannot be loaded. */
#include <errno.h>

#include <regcache/cuda.h>

#include "support.h"

static void without_a_driver_all_memory_is_the_hosts(void **state)
{
	struct regcache_monitor *monitor = NULL;
	uint32_t memory = UINT32_MAX;

	(void)state;
	assert_int_equal(regcache_cuda_monitor_open(0, &monitor), -ENOTSUP);
	assert_null(monitor);
	assert_int_equal(regcache_cuda_memory_of(&memory, &memory), 0);
	assert_int_equal(memory, REGCACHE_MEMORY_HOST);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_a_driver_all_memory_is_the_hosts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
