/* SPDX-License-Identifier: BSD-2-Clause */
#include "latency.h"

#include <stdlib.h>

enum {
	CAPACITY = 1 << 22
};

static uint64_t times[CAPACITY];
static size_t count;

bool latency_add(uint64_t ns)
{
	if (count == CAPACITY)
		return false;
	times[count++] = ns;
	return true;
}

static int compare_times(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static double percentile(size_t per_mille)
{
	size_t rank = (count - 1) * per_mille / 1000;

	return (double)times[rank];
}

double latency_conclude(void)
{
	double tail;

	qsort(times, count, sizeof(*times), compare_times);
	note("p50", percentile(500));
	note("p99", percentile(990));
	note("max", percentile(1000));
	tail = percentile(999);
	count = 0;
	return tail;
}
