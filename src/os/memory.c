/* SPDX-License-Identifier: BSD-2-Clause */
#include "os/memory.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "os/syscall.h"

#define LARGE ((size_t)1 << 20)

struct rgc_memory_state rgc_memory;

size_t rgc_learn_page_size(void)
{
	RGC_WRITE_ONCE(&rgc_memory.page_size, getauxval(AT_PAGESZ));
	return RGC_READ_ONCE(&rgc_memory.page_size);
}

uintptr_t rgc_heap_top(void)
{
	return rgc_round_up((uintptr_t)RGC_SYSCALL(SYS_brk, 0), rgc_page_size());
}

bool rgc_has_hole(struct rgc_range range)
{
	range = rgc_range_round(range, rgc_page_size());
	return RGC_SYSCALL(SYS_msync, range.start, rgc_range_len(range), MS_ASYNC) == -ENOMEM;
}

/* The kernel reads a signal mask before it refuses what is to be done with it. */
bool rgc_is_readable(uintptr_t addr)
{
	const size_t size = sizeof(uint64_t);

	return RGC_SYSCALL(SYS_rt_sigprocmask, -1, addr & ~(size - 1), NULL, size) == -EINVAL;
}

uintptr_t rgc_first_resident(uintptr_t huge_page)
{
	unsigned char resident[RGC_HUGE_PAGE / 4096] = { 0 };

	RGC_SYSCALL(SYS_mincore, huge_page, RGC_HUGE_PAGE, resident);
	for (size_t i = 0; i < RGC_HUGE_PAGE / rgc_page_size(); i++)
		if (resident[i] & 1)
			return huge_page + i * rgc_page_size();
	return 0;
}

bool rgc_write_to_huge_pages(struct rgc_range range)
{
	bool any = false;

	for (uintptr_t at = rgc_round_up(range.start, RGC_HUGE_PAGE);
	     at < range.end && range.end - at >= RGC_HUGE_PAGE; at += RGC_HUGE_PAGE) {
		uintptr_t page = rgc_first_resident(at);

		any |= page &&
		       !RGC_SYSCALL(SYS_madvise, page, rgc_page_size(), RGC_MADV_POPULATE_WRITE);
	}
	return any;
}

long rgc_map_anonymous(uintptr_t addr, size_t size, int prot, int flags)
{
	flags |= MAP_PRIVATE | MAP_ANONYMOUS;
#ifdef RGC_THREAD_SANITIZER
	/* It must see the call, or it holds the address's last user against the next. */
	long mapped = (long)mmap((void *)addr, size, prot, flags, -1, 0);

	return mapped == -1 ? -errno : mapped;
#else
	return RGC_SYSCALL(SYS_mmap, addr, size, prot, flags, -1);
#endif
}

/* After mlockall(MCL_FUTURE) a mapping must fit the limit, but one that is unlocked may grow. */
static long map_unlocked(size_t size)
{
	long page = rgc_map_anonymous(0, rgc_page_size(), PROT_NONE, MAP_NORESERVE), addr;

	if (rgc_failed(page))
		return page;
	RGC_SYSCALL(SYS_munlock, page, rgc_page_size());
	addr = RGC_SYSCALL(SYS_mremap, page, rgc_page_size(), size, MREMAP_MAYMOVE);
	if (rgc_failed(addr))
		rgc_unmap((void *)page, rgc_page_size());
	return addr;
}

void *rgc_map(size_t size)
{
	bool large = size >= LARGE;
	long addr = rgc_map_anonymous(0, size, large ? PROT_NONE : PROT_READ | PROT_WRITE,
				      MAP_NORESERVE);

	if (addr == -EAGAIN && large)
		addr = map_unlocked(size);
	if (rgc_failed(addr))
		return NULL;
	/* The flag keeps this out of the host's VMAs, which are watched whole. */
	RGC_SYSCALL(SYS_madvise, addr, size, MADV_RANDOM);
	if (!large)
		return (void *)addr;
	/* Where huge pages are the default, or after mlockall(), sparse tables would fill up. */
	RGC_SYSCALL(SYS_madvise, addr, size, MADV_NOHUGEPAGE);
	RGC_SYSCALL(SYS_munlock, addr, size);
	if (RGC_SYSCALL(SYS_mprotect, addr, size, PROT_READ | PROT_WRITE) == 0)
		return (void *)addr;
	rgc_unmap((void *)addr, size);
	return NULL;
}

void *rgc_map_aligned(size_t size, size_t align)
{
	char *wide, *addr;

	size = rgc_round_up(size, rgc_page_size());
	wide = rgc_map(size + align);
	if (!wide)
		return NULL;
	addr = wide + (-(uintptr_t)wide & (align - 1));
	if (addr != wide)
		rgc_unmap(wide, (size_t)(addr - wide));
	rgc_unmap(addr + size, align - (size_t)(addr - wide));
	return addr;
}

void rgc_unmap(void *addr, size_t size)
{
	if (addr)
		RGC_SYSCALL(SYS_munmap, addr, size);
}

void *rgc_map_fenced(size_t size)
{
	size_t page = rgc_page_size(), inner = rgc_round_up(size, page);
	char *outer = rgc_map(inner + 2 * page);

	if (outer && !RGC_SYSCALL(SYS_mprotect, outer, page, PROT_NONE) &&
	    !RGC_SYSCALL(SYS_mprotect, outer + page + inner, page, PROT_NONE))
		return outer + page;
	rgc_unmap(outer, inner + 2 * page);
	return NULL;
}

void rgc_unmap_fenced(void *addr, size_t size)
{
	if (addr)
		rgc_unmap((char *)addr - rgc_page_size(), size + 2 * rgc_page_size());
}

void rgc_discard(void *addr, size_t size)
{
	RGC_SYSCALL(SYS_madvise, addr, size, MADV_DONTNEED);
}

void rgc_collapse(void *addr, size_t size)
{
	RGC_SYSCALL(SYS_madvise, addr, size, MADV_HUGEPAGE);
	RGC_SYSCALL(SYS_madvise, addr, size, RGC_MADV_COLLAPSE);
}
