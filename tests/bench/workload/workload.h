/* SPDX-License-Identifier: BSD-2-Clause */
/* What the workloads share. SUBJECT_HEADER gives them `handle`, get(), put() and key_of(). */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "bench.h"
#include "device.h"
#include SUBJECT_HEADER

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* Unless a workload says otherwise, buffers are 16 KiB with 4 KiB gaps, in one mapping. */
#define BUFFER (16 * KIB)
#define STRIDE (20 * KIB)

static inline void cycle(void *addr, size_t len)
{
	put(get(addr, len));
}

/* Opens the subject, and registers `count` buffers. */
static inline char *open_with_buffers(size_t count)
{
	char *area;

	open_subject();
	area = map_area(count * STRIDE);
	for (size_t i = 0; i < count; i++)
		cycle(area + i * STRIDE, BUFFER);
	return area;
}

/* Gets and puts buffers at random. The state is copied so that it stays in a register. */
static inline void cycle_at_random(struct runner *runner, size_t ops, char *area, size_t count,
				   size_t stride, size_t len)
{
	uint64_t random = runner->random;

	while (ops--)
		cycle(area + pick(&random, count) * stride, len);
	runner->random = random;
}

static inline char *map_buffer(size_t len)
{
	char *buffer = mmap(NULL, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | (len >= TIB ? MAP_NORESERVE : 0), -1, 0);

	if (unlikely(buffer == MAP_FAILED))
		skip("cannot map %zu bytes: %s", len, strerror(errno));
	return buffer;
}

static inline void map_cycle_unmap(size_t len)
{
	char *buffer = map_buffer(len);

	cycle(buffer, len);
	munmap(buffer, len);
}

#endif
