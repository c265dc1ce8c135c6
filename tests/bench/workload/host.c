/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an open cache costs a host that is not calling it: the allocator's own free and malloc,
 * in a heap where some blocks are registered. The subject "none" is the host with no cache.
 */
#include "workload.h"

#include <dlfcn.h>
#include <stdlib.h>

enum {
	BLOCKS = 256,
	WARM_UP = 2000
};

#define JEMALLOC "libjemalloc.so.2"
#define TCMALLOC "libtcmalloc_minimal.so.4"

static char *blocks[BLOCKS], *registered[BLOCKS];
static char *area;

/* 64 bytes to 1 MiB, as many in each power of two. */
static char *allocate(uint64_t *random)
{
	size_t least = (size_t)64 << pick(random, 14), len = least + pick(random, least);
	char *block = malloc(len);

	if (!block)
		fail("out of memory");
	*(volatile char *)block = 1;
	return block;
}

static void run_malloc(struct runner *runner, size_t ops)
{
	uint64_t random = runner->random;

	while (ops--) {
		size_t at = pick(&random, BLOCKS);

		free(blocks[at]);
		blocks[at] = allocate(&random);
	}
	runner->random = random;
}

static void setup_malloc(void)
{
	struct runner warming = { .random = 1 };

	if (workload->preload && !dlopen(workload->preload, RTLD_LAZY | RTLD_NOLOAD))
		skip("%s is not installed", workload->preload);
	open_subject();
	/* Registered blocks lie among the others, all through the heap. */
	for (size_t i = 0; i < BLOCKS; i++) {
		run_malloc(&warming, WARM_UP / BLOCKS);
		registered[i] = malloc(BUFFER);
		if (!registered[i])
			fail("out of memory");
	}
	for (size_t i = 0; i < BLOCKS; i++)
		cycle(registered[i], BUFFER);
	run_malloc(&warming, WARM_UP);
}

static void setup_madvise(void)
{
	open_subject();
	area = map_area(2 * STRIDE);
	cycle(area, BUFFER);
}

static void run_madvise(struct runner *runner, size_t ops)
{
	(void)runner;
	while (ops--) {
		if (madvise(area + STRIDE, BUFFER, MADV_DONTNEED))
			skip("madvise: %s", strerror(errno));
	}
}

#define MALLOC .needs = NEEDS_MONITOR, .getless = true, .setup = setup_malloc, .run = run_malloc

const struct workload host_workloads[] = {
	{ "host-glibc", "The host's free and malloc: glibc", MALLOC },
	{ "host-jemalloc", "The host's free and malloc: jemalloc", MALLOC, .preload = JEMALLOC },
	{ "host-tcmalloc", "The host's free and malloc: tcmalloc", MALLOC, .preload = TCMALLOC },
	{ "host-jemalloc-purge", "The host's free and malloc: jemalloc, purging at once", MALLOC,
	  .preload = JEMALLOC, .setting = "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0" },
	{ "host-tcmalloc-purge", "The host's free and malloc: tcmalloc, purging at once", MALLOC,
	  .preload = TCMALLOC, .setting = "TCMALLOC_AGGRESSIVE_DECOMMIT=true" },
	{ "host-madvise", "The host's madvise beside a registered buffer", .needs = NEEDS_MONITOR,
	  .getless = true, .setup = setup_madvise, .run = run_madvise },
	{ 0 },
};
