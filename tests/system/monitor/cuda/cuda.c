/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The CUDA monitor's tests, on the stand-in or a real driver.
 * usage: test-cuda [--may-skip]
 */
#include <stdio.h>
#include <string.h>

#include "rig.h"

int main(int argc, char **argv)
{
	int failed = 0;

	if (!start_driver()) {
		puts("skipped: there is no CUDA driver with a GPU");
		return argc == 2 && strcmp(argv[1], "--may-skip") == 0 ? EXIT_SKIPPED : 1;
	}
	failed += test_hits();
	failed += test_kinds();
	failed += test_frees();
	failed += test_memops();
	failed += test_exports();
	failed += report();
	return failed != 0;
}
