/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory calls on a zone. Each records its result, and tells the model what really changed. */
#include <errno.h>
#include <unistd.h>

#include "soak.h"

enum rgc_route hooked_route(struct worker *w)
{
	return one_in(w, 4) ? RGC_VIA_SYSCALL : RGC_VIA_LIBC;
}

enum rgc_route any_route(struct worker *w)
{
	return soak.raw && one_in(w, 3) ? RGC_VIA_ASM : hooked_route(w);
}

enum rgc_route route_for(struct worker *w, const struct zone *zone)
{
	return zone->kind == ZONE_HOOKED ? hooked_route(w) : any_route(w);
}

const char *route_name(enum rgc_route route)
{
	return route == RGC_VIA_LIBC ? "libc" : route == RGC_VIA_ASM ? "asm" : "syscall";
}

static void prepare(struct worker *w, enum rgc_route route, struct range range)
{
	before_call(w, route, start_of(range), len_of(range));
	/* Relaxed, and paired with nothing: ordering here would hide the library's races. */
	if (range.zone->stride > 1)
		atomic_store_explicit(&w->changing, start_of(range), memory_order_relaxed);
}

void note_range(struct worker *w, struct range range, enum fate fate)
{
	note_change(w, start_of(range), len_of(range), fate);
}

static void set_prot(struct range range, int prot)
{
	for (unsigned i = 0; i < range.count; i++)
		range.zone->prot[range.first + i] = prot;
}

static int prot_of(struct range range, unsigned index)
{
	return range.zone->prot[range.first + index];
}

static void replace(struct worker *w, struct range range, int prot)
{
	note_range(w, range, ENDED);
	set_prot(range, prot);
}

/*
 * Neighbours of different protection may stay apart for good if one is first written while just one
 * of them is watched, as the manual says. So where mremap() spans mappings, that comes at once.
 */
static void write_at_once(struct range range)
{
	for (unsigned i = 0; range.zone->kind == ZONE_HOOKED && i < range.count; i++)
		if (prot_of(range, i) == RW)
			rgc_advise(RGC_VIA_ASM, start_of(page_of(range, i)), soak.page,
				   RGC_MADV_POPULATE_WRITE);
}

long call_mmap(struct worker *w, struct range range, int prot, int flags)
{
	enum rgc_route route = route_for(w, range.zone);
	long addr = (long)start_of(range), ret;

	prepare(w, route, range);
	ret = rgc_call(route, SYS_mmap, addr, (long)len_of(range), prot, flags, -1);
	ret = ret < 0 ? ret : ret - addr;
	record(w, ret, "%s mmap(%s, %u, %d, %#x)", route_name(route), name_of((void *)addr).text,
	       range.count, prot, flags);
	if (!ret)
		replace(w, range, prot);
	write_at_once(range);
	return ret;
}

void call_munmap(struct worker *w, struct range range)
{
	enum rgc_route route = any_route(w);
	long ret;

	prepare(w, route, range);
	ret = rgc_unmap_via(route, start_of(range), len_of(range));
	record(w, ret, "%s munmap(%s, %u)", route_name(route), name_of(start_of(range)).text,
	       range.count);
	if (!ret)
		replace(w, range, UNMAPPED);
}

void call_mprotect(struct worker *w, struct range range, int prot)
{
	enum rgc_route route = route_for(w, range.zone);
	char *addr = start_of(range);
	long ret;

	if (route == RGC_VIA_LIBC)
		ret = mprotect(addr, len_of(range), prot) ? -errno : 0;
	else
		ret = rgc_call(route, SYS_mprotect, (long)addr, (long)len_of(range), prot);
	record(w, ret, "%s mprotect(%s, %u, %d)", route_name(route), name_of(addr).text,
	       range.count, prot);
	/* The kernel stops at the first hole. */
	for (unsigned i = 0; i < range.count && prot_of(range, i) != UNMAPPED; i++)
		set_prot(page_of(range, i), prot);
	write_at_once(range);
}

/* What the advice did to the pages is for the caller to note. */
long call_madvise(struct worker *w, enum rgc_route route, struct range range, int advice)
{
	long ret;

	prepare(w, route, range);
	ret = rgc_advise(route, start_of(range), len_of(range), advice);
	record(w, ret, "%s madvise(%s, %u, %d)", route_name(route), name_of(start_of(range)).text,
	       range.count, advice);
	return ret;
}

/*
 * Kernels differ in whether a move that fails has unmapped its target, and in what becomes of the
 * target's pages opposite a hole in the source. So the kernel is asked.
 */
static void find_holes(struct worker *w, struct range range)
{
	long holes = 0;

	for (unsigned i = 0; i < range.count; i++) {
		struct range page = page_of(range, i);

		if (is_mapped(start_of(page)))
			continue;
		holes |= 1L << i;
		note_range(w, page, CHANGED);
		set_prot(page, UNMAPPED);
	}
	record(w, holes, "holes(%s, %u)", name_of(start_of(range)).text, range.count);
}

static void note_resize(struct worker *w, struct range from, unsigned count)
{
	for (unsigned i = count; i < from.count; i++)
		replace(w, page_of(from, i), UNMAPPED);
	for (unsigned i = from.count; i < count; i++)
		set_prot(page_of(from, i), prot_of(from, 0));
}

static void note_move(struct worker *w, struct range from, struct range to, int flags)
{
	for (unsigned i = 0; flags & MREMAP_FIXED && i < to.count; i++) {
		int prot = prot_of(from, i < from.count ? i : 0);

		if (prot != UNMAPPED)
			replace(w, page_of(to, i), prot);
	}
	note_range(w, from, ENDED);
	if (!(flags & RGC_MREMAP_DONTUNMAP))
		set_prot(from, UNMAPPED);
}

/* Without MREMAP_FIXED, only the length of `to` counts. */
void call_mremap(struct worker *w, struct range from, struct range to, int flags)
{
	enum rgc_route route = route_for(w, from.zone);
	long addr = (long)start_of(from), target = flags & MREMAP_FIXED ? (long)start_of(to) : 0;
	bool elsewhere;
	long ret;

	prepare(w, route, from);
	if (target)
		prepare(w, route, to);
	ret = rgc_call(route, SYS_mremap, addr, (long)len_of(from), (long)len_of(to), flags,
		       target);
	elsewhere = ret >= 0 && ret != (target ? target : addr);
	record(w, ret < 0 ? ret : elsewhere, "%s mremap(%s, %u, %u, %d, %s)", route_name(route),
	       name_of((void *)addr).text, from.count, to.count, flags,
	       name_of((void *)target).text);
	if (ret == addr)
		note_resize(w, from, to.count);
	else if (ret >= 0)
		note_move(w, from, to, flags);
	if (elsewhere)
		assert_int_equal(munmap((void *)ret, len_of(to)), 0);
	if (target) {
		find_holes(w, from);
		find_holes(w, to);
	}
	write_at_once(to);
}
