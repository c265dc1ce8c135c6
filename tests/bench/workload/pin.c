/* SPDX-License-Identifier: BSD-2-Clause */
/* End to end: a get that really pins, a transfer through the pin, and a put. */
#include "workload.h"

enum {
	STREAM_LIMIT = 16,
	STREAM_BUFFERS = 1024
};

static char *area;

/* Stale pages would take the zeros, and leave the marks where they are. */
static void transfer(char *buffer, size_t len)
{
	handle region;

	buffer[0] = buffer[len - 1] = 1;
	region = get(buffer, len);
	device_transfer(key_of(region), buffer, len);
	put(region);
	if (unlikely(buffer[0] || buffer[len - 1]))
		fail("the transfer did not reach the buffer");
}

static void setup_reused(void)
{
	device_start_pinning(workload->len);
	open_subject();
	area = map_area(workload->len);
	transfer(area, workload->len);
}

static void run_reused(struct runner *runner, size_t ops)
{
	(void)runner;
	while (ops--)
		transfer(area, workload->len);
}

static void run_fresh(struct runner *runner, size_t ops)
{
	(void)runner;
	while (ops--) {
		char *buffer = map_buffer(workload->len);

		transfer(buffer, workload->len);
		munmap(buffer, workload->len);
	}
}

static void setup_fresh(void)
{
	device_start_pinning(workload->len);
	open_subject();
	run_fresh(NULL, 1);
}

static void run_stream(struct runner *runner, size_t ops)
{
	while (ops--)
		transfer(area + runner->cursor++ % STREAM_BUFFERS * STRIDE, BUFFER);
}

static void setup_stream(void)
{
	device_start_pinning(STREAM_LIMIT * BUFFER);
	open_subject();
	area = map_area(STREAM_BUFFERS * STRIDE);
	run_stream(&(struct runner){ 0 }, STREAM_BUFFERS);
}

#define REUSED(name, size, bytes)                                                                  \
	{                                                                                          \
		"pin-" name, "Pinned transfer: " size ", reused",                                  \
			.needs = NEEDS_FULL_CACHE, .len = (bytes), .setup = setup_reused,          \
			.run = run_reused                                                          \
	}
#define FRESH(name, size, bytes)                                                                   \
	{                                                                                          \
		"pin-fresh-" name, "Pinned transfer: " size ", mapped for one use",                \
			.needs = NEEDS_MONITOR, .len = (bytes), .min_misses = 1, .max_misses = 1,  \
			.setup = setup_fresh, .run = run_fresh                                     \
	}

const struct workload pin_workloads[] = {
	REUSED("4k", "4 KiB", 4 * KIB),
	REUSED("64k", "64 KiB", 64 * KIB),
	REUSED("1m", "1 MiB", MIB),
	REUSED("64m", "64 MiB", 64 * MIB),
	FRESH("4k", "4 KiB", 4 * KIB),
	FRESH("64k", "64 KiB", 64 * KIB),
	FRESH("1m", "1 MiB", MIB),
	FRESH("64m", "64 MiB", 64 * MIB),
	{ "pin-stream", "Pinned transfer: 16 KiB, evicted before its next use",
	  .needs = NEEDS_FULL_CACHE, .limit = STREAM_LIMIT, .min_misses = 0.98, .max_misses = 1,
	  .setup = setup_stream, .run = run_stream },
	{ 0 },
};
