/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel says of our mappings. Safe inside a hook: it neither allocates nor locks. */
#pragma once

#include "os/syscall.h"

#define RGC_MAPS "/proc/self/maps"
/* A private mapping of it is anonymous memory. */
#define RGC_DEV_ZERO "/dev/zero"

enum rgc_backing {
	RGC_BACKING_ANONYMOUS, /* private, hugetlb included */
	RGC_BACKING_HEAP,      /* the same, and grown by brk() */
	RGC_BACKING_FILE,      /* a private mapping of a file */
	RGC_BACKING_SHARED,    /* anything else: shared, or the kernel's own */
};

struct rgc_vma {
	struct rgc_range range;
	uint64_t inode;		 /* for SysV memory, its id */
	uint64_t offset, device; /* of a shared mapping's file; only a walk gives them */
	size_t page_size;
	size_t lines_read; /* to find it; 0 if the kernel could be asked */
	enum rgc_backing backing;
	int prot;
	bool is_stack; /* the main thread's */
	bool measured; /* by rgc_vma_at() */
};

/* A place in a list of VMAs. All but `fd` start as zero. */
struct rgc_vma_reader {
	long fd;
	int err;
	size_t offset, at, len;
	char buffer[1024];
	char line[192]; /* the start of one: no name that matters is long */
};

/*
 * Finds the VMA that holds `addr`, or else the next one; -ENOENT if there is none. `maps` keeps a
 * descriptor between calls, for one thread at a time. It may be NULL.
 */
int rgc_vma_find(struct rgc_fd *maps, uintptr_t addr, struct rgc_vma *vma);
/* The same, but -E2BIG if it would have to read more lines of the list. */
int rgc_vma_find_within(struct rgc_fd *maps, uintptr_t addr, size_t most_lines,
			struct rgc_vma *vma);

/* False at the end of the list, or with `reader->err`. The page size is not set. */
bool rgc_vma_read(struct rgc_vma_reader *reader, struct rgc_vma *vma);
/* Visits every VMA in order, until `visit` returns true. Page sizes are left 0. */
int rgc_vma_walk(bool (*visit)(void *arg, const struct rgc_vma *vma), void *arg);
/* The same for any process, by its file in /proc. -ENOSYS: there is no such file. */
int rgc_vma_walk_file(const char *path, bool (*visit)(void *arg, const struct rgc_vma *vma),
		      void *arg);
