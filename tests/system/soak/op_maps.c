/* SPDX-License-Identifier: BSD-2-Clause */
/* Maps, unmaps, protections and moves. */
#include "operations.h"

#define BAD_FLAG (1 << 20)

static int pick_prot(struct worker *w)
{
	static const int prots[] = { RW, RW, RW, RW, PROT_READ, PROT_NONE };

	return prots[draw(w, COUNT(prots))];
}

/* Fills a hole, most often up to its neighbours. */
void op_map(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, ZONE_SHARED));
	const int *prot = range.zone->prot;

	if (prot[range.first] == UNMAPPED) {
		for (unsigned i = 0; i < range.count; i++)
			if (prot[range.first + i] != UNMAPPED)
				range.count = i;
	}
	if (!call_mmap(w, range, pick_prot(w), ANONYMOUS | RGC_MAP_FIXED_NOREPLACE) && one_in(w, 2))
		use_range(w, range);
}

void op_replace(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, ZONE_SHARED));

	call_mmap(w, range, pick_prot(w), ANONYMOUS | MAP_FIXED);
	if (one_in(w, 2))
		use_range(w, range);
}

void op_unmap(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, ZONE_SHARED));

	call_munmap(w, range);
	if (one_in(w, 2)) {
		call_mmap(w, range, RW, ANONYMOUS | RGC_MAP_FIXED_NOREPLACE);
		use_range(w, range);
	}
}

void op_protect(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, ZONE_SHARED));

	call_mprotect(w, range, pick_prot(w));
}

static void remap(struct worker *w, struct range from)
{
	static const int choices[] = {
		0,
		0,
		MREMAP_MAYMOVE,
		MREMAP_MAYMOVE | MREMAP_FIXED,
		MREMAP_MAYMOVE | MREMAP_FIXED,
		MREMAP_MAYMOVE | MREMAP_FIXED | RGC_MREMAP_DONTUNMAP,
	};
	int flags = choices[draw(w, COUNT(choices))];
	struct range to = pick_range(w, from.zone);

	if (is_left_out("moves"))
		flags &= MREMAP_MAYMOVE;
	if (is_left_out("dontunmap"))
		flags &= ~RGC_MREMAP_DONTUNMAP;
	if (!(flags & MREMAP_FIXED))
		to.first = from.first;
	if (flags & RGC_MREMAP_DONTUNMAP || (flags & MREMAP_FIXED && one_in(w, 2)))
		to.count = from.count;
	if (to.first + to.count > to.zone->pages)
		to.count = to.zone->pages - to.first;
	call_mremap(w, from, to, flags);
	use_range(w, one_in(w, 2) ? from : to);
	/* The kernel leaves both apart from their like, and registering them joins them. */
	if (flags & RGC_MREMAP_DONTUNMAP) {
		check_keys(w);
		call_munmap(w, from);
		call_munmap(w, to);
	}
}

/* Where no hook saw each mapping made, a range that is only partly watched may give EFAULT. */
static bool can_span_mappings(const struct zone *zone)
{
	return (zone->kind == ZONE_HOOKED && monitor_has(PATCHES)) ||
	       !monitor_has(REGCACHE_MECHANISM_UFFD);
}

static void map_afresh(struct worker *w, struct range range, int prot)
{
	if (is_left_out("neighbours") && range.first)
		call_munmap(w, (struct range){ range.zone, range.first - 1, 1 });
	if (is_left_out("neighbours") && range.first + range.count < range.zone->pages)
		call_munmap(w, page_of(range, range.count));
	call_mmap(w, range, prot, ANONYMOUS | MAP_FIXED);
}

void op_remap(struct worker *w)
{
	struct zone *zone = pick_zone(w, ZONE_SHARED);
	bool holes = one_in(w, 8) && !is_left_out("holes");
	struct range from = holes ? pick_range(w, zone) : pick_mapped(w, zone);

	if (!from.count)
		return;
	if (from.count > 1 && (!can_span_mappings(zone) || is_left_out("neighbours"))) {
		map_afresh(w, from, RW);
		use_range(w, from);
	}
	remap(w, from);
}

/* Reserves, and commits in steps, as an allocator does. */
void op_commit(struct worker *w)
{
	struct range whole = pick_range(w, pick_zone(w, ZONE_RAW));

	map_afresh(w, whole, PROT_NONE);
	for (unsigned done = 0; done < whole.count;) {
		struct range step = page_of(whole, done);

		step.count += draw(w, whole.count - done);
		call_mprotect(w, step, RW);
		use_range(w, step);
		done += step.count;
	}
	if (can_span_mappings(whole.zone))
		remap(w, whole);
}

/* Splits a mapping, uses one side, and joins it again. */
void op_rejoin(struct worker *w)
{
	struct range whole = pick_writable(w, pick_zone(w, ZONE_RAW)), part;

	if (!whole.count)
		return;
	if (is_left_out("neighbours"))
		map_afresh(w, whole, RW);
	part = pick_part(w, whole);
	call_mprotect(w, part, one_in(w, 2) ? PROT_READ : PROT_NONE);
	use_range(w, whole);
	call_mprotect(w, part, RW);
	if (can_span_mappings(whole.zone))
		remap(w, whole);
}

static enum rgc_route route_for_anywhere(struct worker *w)
{
	/* ThreadSanitizer must see that the address has a new owner. */
	if (sanitized)
		return RGC_VIA_LIBC;
	/* Only a probe on each hit sees a raw map over another thread's raw unmap. */
	return monitor_has(REGCACHE_MECHANISM_PROBE) ? any_route(w) : hooked_route(w);
}

/* The kernel's choice is often the address that another thread is still unmapping. */
void op_anywhere(struct worker *w)
{
	enum rgc_route route = route_for_anywhere(w);
	size_t pages = 1 + draw(w, 2), len = pages * soak.page;
	long addr = rgc_call(route, SYS_mmap, 0, (long)len, RW, ANONYMOUS, -1);
	struct hold *hold;

	record(w, addr < 0 ? addr : 0, "%s mmap(NULL, %zu)", route_name(route), pages);
	assert_true(addr > 0);
	hold = hold_buffer(w, (char *)addr, len);
	check_key(w, hold);
	route = any_route(w);
	before_call(w, route, (void *)addr, len);
	record(w, rgc_unmap_via(route, (void *)addr, len), "%s munmap(that)", route_name(route));
	note_change(w, (void *)addr, len, ENDED);
}

/* Calls that would change pages, were their arguments right. */
void op_refused(struct worker *w)
{
	struct range range = pick_range(w, pick_zone(w, ZONE_POOL));
	long addr = (long)start_of(range), len = (long)len_of(range), page = (long)soak.page;
	const struct {
		const char *what;
		long nr, args[6];
	} calls[] = {
		{ "munmap inside a page", SYS_munmap, { addr + 1, len } },
		{ "munmap of nothing", SYS_munmap, { addr, 0 } },
		{ "munmap beyond the end", SYS_munmap, { addr, -addr - page } },
		{ "mmap of no file", SYS_mmap, { addr, len, RW, MAP_PRIVATE | MAP_FIXED, -1 } },
		{ "mmap of no type", SYS_mmap, { addr, len, RW, MAP_ANONYMOUS | MAP_FIXED, -1 } },
		{ "mremap with a bad flag", SYS_mremap, { addr, len, page, BAD_FLAG } },
		{ "mremap to nothing", SYS_mremap, { addr, len, 0, MREMAP_MAYMOVE } },
		{ "mremap onto itself",
		  SYS_mremap,
		  { addr, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, addr } },
		{ "madvise inside a page", SYS_madvise, { addr + 1, len, MADV_DONTNEED } },
		{ "unknown advice", SYS_madvise, { addr, len, BAD_FLAG } },
		{ "MADV_REMOVE", SYS_madvise, { addr, len, MADV_REMOVE } },
	};
	unsigned which = draw(w, COUNT(calls));
	enum rgc_route route = any_route(w);
	long ret;

	/* A sanitizer's own munmap() clears its shadow of the range first. */
	if (sanitized && route == RGC_VIA_LIBC)
		route = RGC_VIA_SYSCALL;
	use_range(w, range);
	ret = rgc_call6(route, calls[which].nr, calls[which].args);
	record(w, ret, "%s %s(%s, %u)", route_name(route), calls[which].what,
	       name_of((void *)addr).text, range.count);
	assert_true(ret < 0);
	check_keys(w);
}
