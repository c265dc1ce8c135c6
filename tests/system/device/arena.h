/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory of a stand-in GPU. Each block is a memfd of its own, mapped at the lowest address that
 * is free, so an address comes back at once with other pages. The caller does the locking.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA_UNIT ((size_t)64 << 10)
#define ARENA_UNITS 16384
#define ARENA_RESERVE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

struct arena {
	char *start;
	bool used[ARENA_UNITS];
};

struct block {
	char *start;
	size_t len;
	int fd;
};

static inline size_t arena_round(size_t len, size_t unit)
{
	return (len + unit - 1) / unit * unit;
}

static inline void arena_mark(struct arena *arena, const struct block *block, bool used)
{
	for (size_t at = 0; at < block->len; at += ARENA_UNIT)
		arena->used[(size_t)(block->start + at - arena->start) / ARENA_UNIT] = used;
}

/* The block is the memfd from `offset` on. */
static inline bool arena_map(struct arena *arena, size_t len, size_t offset, struct block *block)
{
	size_t end = 0, run = 0;

	if (!arena->start)
		arena->start =
			mmap(NULL, ARENA_UNITS * ARENA_UNIT, PROT_NONE, ARENA_RESERVE, -1, 0);
	block->len = arena_round(len, ARENA_UNIT);
	for (; end < ARENA_UNITS && run < block->len; end++)
		run = arena->used[end] ? 0 : run + ARENA_UNIT;
	if (arena->start == MAP_FAILED || !len || run < len)
		return false;
	block->start = arena->start + end * ARENA_UNIT - run;
	block->fd = memfd_create("gpu", MFD_CLOEXEC);
	if (block->fd < 0)
		return false;
	if (ftruncate(block->fd, (off_t)(offset + block->len)) ||
	    mmap(block->start, block->len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		 block->fd, (off_t)offset) == MAP_FAILED) {
		close(block->fd);
		return false;
	}
	arena_mark(arena, block, true);
	return true;
}

static inline void arena_unmap(struct arena *arena, const struct block *block)
{
	(void)mmap(block->start, block->len, PROT_NONE, ARENA_RESERVE | MAP_FIXED, -1, 0);
	close(block->fd);
	arena_mark(arena, block, false);
}
