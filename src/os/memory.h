/* SPDX-License-Identifier: BSD-2-Clause */
/* The library's own memory. It comes from the kernel, never from the host's allocator. */
#pragma once

#include "base/base.h"

#define RGC_HUGE_PAGE ((size_t)2 << 20)

/* Needs no lock, since every thread would store the same. A forked child inherits it. */
extern RGC_HIDDEN struct rgc_memory_state {
	size_t page_size; /* 0: not yet known */
} rgc_memory;

size_t rgc_learn_page_size(void);

static inline size_t rgc_page_size(void)
{
	size_t size = RGC_READ_ONCE(&rgc_memory.page_size);

	return RGC_LIKELY(size) ? size : rgc_learn_page_size();
}

/* Every hugetlb mapping starts and ends at a multiple of this. */
static inline size_t rgc_smallest_hugetlb_page(void)
{
#ifdef __x86_64__
	return RGC_HUGE_PAGE;
#else
	/* aarch64 and RISC-V can join 16 pages of 4 KiB. */
	return rgc_page_size() == 4096 ? (size_t)64 << 10 : RGC_HUGE_PAGE;
#endif
}

/* The program break, rounded up to a page. */
uintptr_t rgc_heap_top(void);

/* True if the kernel says that some page of the range is not mapped. */
bool rgc_has_hole(struct rgc_range range);

/* It faults the page in, and so may wait for another userfaultfd. */
bool rgc_is_readable(uintptr_t addr);

/* In the huge page at that address. 0 if there is none. */
uintptr_t rgc_first_resident(uintptr_t huge_page);
/* Faults in, for writing, one resident page of each huge page in the range. False if it has none.
 */
bool rgc_write_to_huge_pages(struct rgc_range range);

/* A private mmap() with further flags. Returns the address, or a negative errno. */
long rgc_map_anonymous(uintptr_t addr, size_t size, int prot, int flags);
/* Zeroed pages that cost nothing until they are touched, or NULL. */
void *rgc_map(size_t size);
void *rgc_map_aligned(size_t size, size_t align);
/* Ignores NULL. */
void rgc_unmap(void *addr, size_t size);
/* Between inaccessible pages, so that it is never watched and any thread may discard it. */
void *rgc_map_fenced(size_t size);
void rgc_unmap_fenced(void *addr, size_t size);
/* Gives the pages back. The range stays readable, for readers that hold no lock. */
void rgc_discard(void *addr, size_t size);
/* Asks for huge pages under a range that is in full use, where they waste nothing. */
void rgc_collapse(void *addr, size_t size);
