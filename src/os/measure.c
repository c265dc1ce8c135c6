/* SPDX-License-Identifier: BSD-2-Clause */
#include "os/measure.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "base/text.h"
#include "os/memory.h"
#include "os/quirks.h"

#define SHORT_LIST 100 /* to read more takes longer than to measure */
#define FILES "/proc/self/map_files"
#define FIELDS_FROM_STATE_TO_HEAP 44

/* Needs no lock, since every thread would store the same. A forked child inherits it. */
static struct measure_state {
	_Atomic uintptr_t heap_start;
	_Atomic size_t too_long; /* 0 until a list has been long, and where measuring cannot work */
	atomic_bool prepared;
} measure;

/*
 * No address space has room to grow a range to `too_long` in place. The kernel says EFAULT instead
 * if the range is not within one VMA, and EINVAL for hugetlb pages.
 */
static long fail_to_grow(uintptr_t start, size_t len, size_t too_long)
{
	return RGC_SYSCALL(SYS_mremap, start, len, too_long, 0);
}

static bool is_one_vma(uintptr_t start, size_t len)
{
	long err = len < measure.too_long ? fail_to_grow(start, len, measure.too_long) : -EFAULT;

	return err == -ENOMEM || err == -EAGAIN; /* the second for locked memory */
}

static uintptr_t read_heap_start(void)
{
	char text[1024];
	const char *at =
		rgc_read_text("/proc/self/stat", text, sizeof(text)) ? NULL : strrchr(text, ')');

	for (int field = 0; at && field <= FIELDS_FROM_STATE_TO_HEAP; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoul(at, NULL, 10) : 0;
}

/* Newer kernels take no length beyond the address space. Any other length could be granted. */
static void prepare(void)
{
	const size_t page = rgc_page_size();
	const uintptr_t own = (uintptr_t)&measure & ~(page - 1);
	size_t space = (size_t)1 << 62;

	measure.heap_start = read_heap_start();
	if (measure.heap_start) {
		while (space > own && fail_to_grow(own, page, space - page) == -EINVAL)
			space /= 2;
		if (space > own && fail_to_grow(own, page, space - page) == -ENOMEM &&
		    fail_to_grow(own, space / 2, space - page) == -EFAULT)
			measure.too_long = space - page;
	}
	measure.prepared = true;
}

/* The kernel logs the first call that would exceed a limit on data. */
static bool may_measure(void)
{
	struct rlimit data = { 0 };

	RGC_SYSCALL(SYS_prlimit64, 0, RLIMIT_DATA, NULL, &data);
	if (data.rlim_cur != RLIM_INFINITY || rgc_vain_mremap_may_harm())
		return false;
	if (!measure.prepared)
		prepare();
	return measure.too_long;
}

/* How far the page's VMA goes on beyond it. The step doubles until it is too long, then halves. */
static size_t reach(uintptr_t page, bool upwards)
{
	const size_t size = rgc_page_size();
	size_t known = 0;
	bool growing = true;

	for (size_t step = size; step >= size; step = growing ? 2 * step : step / 2) {
		size_t more = known + step;

		if (is_one_vma(upwards ? page : page - more, more + size))
			known = more;
		else
			growing = false;
	}
	return known;
}

/* That directory names each VMA with a file behind it, as all shared memory has. */
static bool find_backing(struct rgc_vma *vma)
{
	const uintptr_t on_stack = getauxval(AT_RANDOM);
	char path[64] = "", name[sizeof(RGC_DEV_ZERO) + 1] = "";
	long len;

	rgc_append(path, sizeof(path), FILES "/%lx-%lx", (unsigned long)vma->range.start,
		   (unsigned long)vma->range.end);
	len = RGC_SYSCALL(SYS_readlinkat, AT_FDCWD, path, name, sizeof(name) - 1);
	if (len > 0) {
		vma->backing = RGC_BACKING_SHARED;
		vma->inode = UINT64_MAX;
		return strcmp(name, RGC_DEV_ZERO) != 0;
	}
	vma->backing = vma->range.end > measure.heap_start && vma->range.start < rgc_heap_top()
			       ? RGC_BACKING_HEAP
			       : RGC_BACKING_ANONYMOUS;
	vma->is_stack = rgc_range_covers(vma->range, rgc_range_of(on_stack, 1));
	/* Nothing has a name if the directory is missing, or once the main thread has exited. */
	return len == -ENOENT &&
	       RGC_SYSCALL(SYS_readlinkat, AT_FDCWD, FILES "/../exe", name, 1) > 0;
}

/* -E2BIG: only the list can tell. */
static int measure_vma(uintptr_t addr, struct rgc_vma *vma)
{
	const size_t size = rgc_page_size();
	const uintptr_t page = addr & ~(size - 1);

	if (!may_measure())
		return -E2BIG;
	if (!is_one_vma(page, size))
		return rgc_has_hole(rgc_range_of(page, size)) ? -ENOENT : -E2BIG;
	*vma = (struct rgc_vma){
		.range = { page - reach(page, false), page + size + reach(page, true) },
		.page_size = size,
		.measured = true,
	};
	return find_backing(vma) ? 0 : -E2BIG;
}

int rgc_vma_at(struct rgc_fd *maps, uintptr_t addr, struct rgc_vma *vma)
{
	int err = rgc_vma_find_within(maps, addr, measure.prepared ? 0 : SHORT_LIST, vma);

	if (err == -E2BIG)
		err = measure_vma(addr, vma);
	if (err == -E2BIG)
		err = rgc_vma_find(maps, addr, vma);
	return !err && vma->range.start > addr ? -ENOENT : err;
}
