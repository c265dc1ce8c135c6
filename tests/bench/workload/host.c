/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an open cache costs a host that is not calling it: the allocator's own free and malloc,
 * in a heap where some blocks are registered. The subject "none" is the host with no cache.
 */
#include "workload.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	BLOCKS = 256,
	WARM_UP = 2000,
	ARENA_BLOCKS = 1024,
	CACHED_BLOCK = ARENA_BLOCKS / 2,
	PURGES_PER_GET = 64
};

#define ARENA_BLOCK (64 * KIB)

#define JEMALLOC "libjemalloc.so.2"
#define TCMALLOC "libtcmalloc_minimal.so.4"

static char *blocks[BLOCKS], *registered[BLOCKS];
static char *area;
static uintptr_t heap_end; /* when the blocks were registered */

/* A cache that stopped keeping the buffer would cost the host nothing, and be of no use. */
static void expect_hit(char *buffer, size_t len)
{
	uint64_t regs = device_calls.regs;

	cycle(buffer, len);
	if (device_calls.regs != regs && !(subject.lacks & NEEDS_MEMORY))
		fail("a buffer whose pages did not change was registered again");
}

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
	heap_end = (uintptr_t)sbrk(0);
	run_malloc(&warming, WARM_UP);
}

/* Not for the peers: Open MPI loses some of these regions, and would get no figure. */
static void check_registered(void)
{
#ifdef SUBJECT_REGCACHE_H
	const uintptr_t last_page = (heap_end - 1) & -(uintptr_t)sysconf(_SC_PAGESIZE);

	for (size_t i = 0; i < BLOCKS; i++) {
		uintptr_t start = (uintptr_t)registered[i];

		/* A region in the heap's last page is dropped when the heap grows. */
		if (start + BUFFER <= last_page || start >= heap_end)
			expect_hit(registered[i], BUFFER);
	}
#endif
}

static void check_arena(void)
{
	expect_hit(area + CACHED_BLOCK * ARENA_BLOCK, ARENA_BLOCK);
}

static void run_arena(struct runner *runner, size_t ops)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);

	while (ops--) {
		size_t at = pick(&runner->random, ARENA_BLOCKS - 1);
		char *block = area + (at < CACHED_BLOCK ? at : at + 1) * ARENA_BLOCK;

		for (size_t offset = 0; offset < ARENA_BLOCK; offset += page)
			*(volatile char *)(block + offset) = 1;
		if (madvise(block, ARENA_BLOCK, MADV_DONTNEED))
			skip("madvise: %s", strerror(errno));
		if (++runner->cursor % PURGES_PER_GET == 0)
			check_arena();
	}
}

static void setup_arena(void)
{
	open_subject();
	area = map_area(ARENA_BLOCKS * ARENA_BLOCK);
	memset(area + CACHED_BLOCK * ARENA_BLOCK, 1, ARENA_BLOCK);
	cycle(area + CACHED_BLOCK * ARENA_BLOCK, ARENA_BLOCK);
	run_arena(&(struct runner){ .random = 1 }, WARM_UP);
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

#define MALLOC                                                                                     \
	.needs = NEEDS_MONITOR, .getless = true, .setup = setup_malloc, .run = run_malloc,         \
	.after = check_registered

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
	/* expect_hit() judges its gets, which under the subject "none" all register. */
	{ "host-arena", "The host touches and purges 64 KiB of an arena that holds a cached buffer",
	  .needs = NEEDS_MONITOR, .getless = true, .max_misses = 1, .setup = setup_arena,
	  .run = run_arena, .after = check_arena },
	{ 0 },
};
