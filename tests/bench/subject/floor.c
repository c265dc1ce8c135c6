/* SPDX-License-Identifier: BSD-2-Clause */
#include "subject/floor.h"
#include "device.h"

static void open_cache(size_t limit, bool threaded)
{
	(void)threaded;
	if (floor_open(limit, device_reg, device_dereg))
		fail("the floor cannot keep %zu regions", limit);
}

static const char *version(void)
{
	return "a page radix and hold slots, no monitor";
}

const struct subject subject = {
	.version = version,
	.open = open_cache,
	.lacks = NEEDS_MONITOR | NEEDS_FULL_CACHE,
};
