/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/hooks/stubs.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "os/memory.h"
#include "os/vma.h"

#define AREA_SIZE rgc_max((size_t)16 << 10, rgc_page_size())
#define LOWEST ((uintptr_t)1 << 20)
#define TRIES 16
/* Other threads' mmap() takes the top of a gap too, so every second try stays so far below it. */
#define MARGIN ((size_t)4 << 20)

#define MOST_STACK ((uintptr_t)1 << 30)
#define STACK_GUARD ((uintptr_t)16 << 20)

/* Written under the mechanisms' lock. A forked child inherits it, with the patches. */
static struct stubs_state {
	struct rgc_stub *area;
	_Atomic size_t used;
	const struct rgc_stub *_Atomic unfinished; /* whose site is being patched */
} stubs;

bool rgc_stubs_exist(void)
{
	return stubs.used;
}

const struct rgc_stub *rgc_stub_of(const uint8_t *site)
{
	const uint8_t *code = rgc_cpu->jump_target(site);
	uintptr_t addr = (uintptr_t)code - offsetof(struct rgc_stub, code);
	const struct rgc_stub *stub = (const struct rgc_stub *)addr;
	struct rgc_vma vma;

	if (!code || addr % RGC_STUB_SIZE)
		return NULL;
	if (addr - (uintptr_t)stubs.area >= stubs.used * sizeof(*stub) &&
	    (rgc_vma_find(NULL, addr, &vma) || vma.range.start > addr || !(vma.prot & PROT_READ)))
		return NULL;
	return stub->magic == RGC_STUB_MAGIC && stub->site == site ? stub : NULL;
}

const uint8_t *rgc_stubs_site(size_t index)
{
	return index < stubs.used ? stubs.area[index].site : NULL;
}

struct gap_search {
	uintptr_t near, best, gap_start;
	size_t margin;
};

static uintptr_t distance(uintptr_t a, uintptr_t b)
{
	return rgc_max(a, b) - rgc_min(a, b);
}

/* The stack grows into the gap below it, so only the far end of one this large is used. */
static uintptr_t stack_room(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	RGC_SYSCALL(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &limit);
	return rgc_min(limit.rlim_cur, MOST_STACK) + STACK_GUARD;
}

/* Takes the top of each gap, as mmap() would, except below the stack. */
static bool consider_gap(void *arg, const struct rgc_vma *vma)
{
	struct gap_search *search = arg;
	struct rgc_range gap = { rgc_max(search->gap_start, LOWEST), vma->range.start };
	uintptr_t addr = gap.end - AREA_SIZE - search->margin;

	search->gap_start = vma->range.end;
	if (gap.end < gap.start + AREA_SIZE + search->margin)
		return false;
	if (vma->is_stack) {
		if (rgc_range_len(gap) < stack_room())
			return false;
		addr = gap.start;
	}
	if (distance(addr, search->near) < distance(search->best, search->near))
		search->best = addr;
	return false;
}

static int map_area(const uint8_t *near)
{
	for (int i = 0; i < TRIES; i++) {
		struct gap_search search = { .near = (uintptr_t)near,
					     .best = UINTPTR_MAX,
					     .margin = i % 2 ? MARGIN : 0 };
		long addr = rgc_vma_walk(consider_gap, &search);

		if (addr)
			return (int)addr;
		if (distance(search.best, search.near) > rgc_cpu->reach / 8 * 7)
			continue;
		addr = rgc_map_anonymous(search.best, AREA_SIZE, PROT_READ | PROT_EXEC,
					 RGC_MAP_FIXED_NOREPLACE);
		if (addr == (long)search.best) {
			stubs.area = (struct rgc_stub *)addr;
			return 0;
		}
		if (!rgc_failed(addr))
			rgc_unmap((void *)addr, AREA_SIZE);
		else if (addr != -EEXIST)
			return (int)addr;
	}
	return -ENOSPC;
}

/* The pages stay executable throughout, since other threads are running them. */
static int set_writable(const void *addr, size_t len, bool writable)
{
	struct rgc_range pages =
		rgc_range_round(rgc_range_of((uintptr_t)addr, len), rgc_page_size());

	return (int)RGC_SYSCALL(SYS_mprotect, pages.start, rgc_range_len(pages),
				PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0));
}

static int make_stub(uint8_t *site, long nr, struct rgc_call_handler handler,
		     const struct rgc_stub **made)
{
	struct rgc_stub *stub;
	int err = stubs.area ? 0 : map_area(site);

	if (err)
		return err;
	/* A patch that was lost is repaired with the stub that it had. */
	for (*made = stub = stubs.area; stub < stubs.area + stubs.used; *made = ++stub)
		if (stub->site == site && stub->handler.next == handler.next)
			return 0;
	if (stubs.used == AREA_SIZE / sizeof(*stub) ||
	    distance((uintptr_t)stub, (uintptr_t)site) > rgc_cpu->reach - AREA_SIZE)
		return -ENOSPC;
	err = set_writable(stub, sizeof(*stub), true);
	if (err)
		return err;
	stub->magic = RGC_STUB_MAGIC;
	RGC_WRITE_ONCE(&stub->handler.run, handler.run);
	RGC_WRITE_ONCE(&stub->handler.next, handler.next);
	stub->site = site;
	stub->nr = nr;
	rgc_cpu->write_stub(stub);
	stubs.used++;
	return set_writable(stub, sizeof(*stub), false);
}

void rgc_stubs_finish_patch(void)
{
	const struct rgc_stub *stub = stubs.unfinished;

	if (!stub)
		return;
	rgc_cpu->patch(stub);
	stubs.unfinished = NULL;
	set_writable(stub->site, rgc_cpu->site_size, false);
}

int rgc_stub_install(uint8_t *site, long nr, struct rgc_call_handler handler)
{
	const struct rgc_stub *stub = NULL;
	int err = make_stub(site, nr, handler, &stub);

	if (!err)
		err = set_writable(site, rgc_cpu->site_size, true);
	if (err)
		return err;
	stubs.unfinished = stub;
	rgc_stubs_finish_patch();
	return 0;
}
