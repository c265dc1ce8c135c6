/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench.h"

static void open_nothing(size_t limit, bool threaded)
{
	(void)limit, (void)threaded;
}

static const char *version(void)
{
	return "no cache";
}

const struct subject subject = { .version = version, .open = open_nothing, .lacks = NEEDS_MEMORY };
