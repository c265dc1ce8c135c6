// SPDX-License-Identifier: BSD-2-Clause
/* usage: test_reload LIBIBVERBS    It is linked with the adapter alone, and loads that for itself.
 */
#include <dlfcn.h>
#include <errno.h>

#include "standin.h"
#include "support.h"

static const char *path;

static void the_program_may_load_libibverbs_late_and_unload_it(void **state)
{
	struct standin nic = { 0 };

	(void)state;
	assert_null(ibv_alloc_pd(&nic.context));
	assert_int_equal(errno, EOPNOTSUPP);
	for (int i = 0; i < 2; i++) {
		void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);

		assert_non_null(library);
		assert_int_equal(ibv_dealloc_pd(ibv_alloc_pd(&nic.context)), 0);
		assert_int_equal(dlclose(library), 0);
		assert_int_equal(ibv_dealloc_pd(ibv_alloc_pd(&nic.context)), 0);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_program_may_load_libibverbs_late_and_unload_it),
	};

	path = argv[argc - 1];
	return cmocka_run_group_tests(tests, NULL, NULL);
}
