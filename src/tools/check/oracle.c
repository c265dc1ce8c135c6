/* SPDX-License-Identifier: BSD-2-Clause */
#include "oracle.h"

#include <unistd.h>

/* Differs from page to page, so that pages which changed places show too, and is never 0. */
static uint64_t word_for(uint64_t stamp, size_t offset)
{
	return (stamp * UINT64_C(0x9e3779b97f4a7c15) + offset) << 1 | 1;
}

void rgc_stamp(void *buf, size_t len, uint64_t stamp)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	for (size_t at = 0; at < len; at += page)
		*(volatile uint64_t *)((char *)buf + at) = word_for(stamp, at);
}

int rgc_shows_stamp(struct rgc_oracle *oracle, const struct regcache_region *region,
		    const void *buf, size_t len, uint64_t stamp)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	for (size_t at = 0; at < len; at += page) {
		uint64_t word;
		int err = oracle->peek(oracle, region, (uintptr_t)buf + at, &word);

		if (err)
			return err;
		if (word != word_for(stamp, at))
			return 0;
	}
	return 1;
}
