/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/object.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "os/memory.h"
#include "os/syscall.h"
#include "runtime/fork.h"

/* Needs no lock, since pinning twice does no harm. A forked child inherits it. */
static struct object_state {
	atomic_bool pinned;
} own_object;

static struct rgc_range extent_of(uintptr_t bias, const ElfW(Phdr) * headers, size_t count)
{
	struct rgc_range extent = { UINTPTR_MAX, 0 };

	for (size_t i = 0; i < count; i++)
		if (headers[i].p_type == PT_LOAD)
			extent = rgc_range_hull(extent, rgc_range_of(bias + headers[i].p_vaddr,
								     headers[i].p_memsz));
	return rgc_range_round(extent, rgc_page_size());
}

struct rgc_range rgc_object_extent(const struct dl_phdr_info *info)
{
	return extent_of(info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum);
}

/* Reads the program's own headers, which needs no lock. */
static const ElfW(Phdr) * program_header(uint32_t type)
{
	const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);

	for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
		if (headers[i].p_type == type)
			return &headers[i];
	return NULL;
}

static uintptr_t program_bias(void)
{
	const ElfW(Phdr) *self = program_header(PT_PHDR), *first = program_header(PT_LOAD);
	uintptr_t headers = getauxval(AT_PHDR);

	if (self)
		return headers - self->p_vaddr;
	/* A static program: its headers are in its first page. */
	return first ? (headers & ~(rgc_page_size() - 1)) - first->p_vaddr : 0;
}

static struct rgc_range program_extent(void)
{
	return extent_of(program_bias(), (const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM));
}

static bool is_between_segments(struct rgc_range byte, uintptr_t bias, const ElfW(Phdr) * headers,
				size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (headers[i].p_type == PT_LOAD &&
		    rgc_range_covers(extent_of(bias, &headers[i], 1), byte))
			return false;
	return rgc_range_covers(extent_of(bias, headers, count), byte);
}

/* 0 in a static program. The kernel does not give it if the loader was run as the program. */
static uintptr_t loader_base(void)
{
#ifdef __GLIBC__
	if (!getauxval(AT_BASE))
		return _r_debug.r_ldbase;
#endif
	return getauxval(AT_BASE);
}

/*
 * The loader reserves the gaps between a library's segments. The kernel, which maps the program and
 * the loader, leaves theirs free, and on aarch64 a small mmap() is likely to land in the loader's.
 */
static bool is_in_a_gap(struct rgc_range byte)
{
	uintptr_t base = loader_base();
	const ElfW(Ehdr) *loader = (const void *)base;

	if (loader && is_between_segments(byte, base, (const void *)(base + loader->e_phoff),
					  loader->e_phnum))
		return true;
	return is_between_segments(byte, program_bias(), (const void *)getauxval(AT_PHDR),
				   getauxval(AT_PHNUM));
}

bool rgc_program_is_static(void)
{
	return !program_header(PT_INTERP);
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE
/* Widens a range to the library that holds it. */
static bool find_library(struct rgc_range *range)
{
	struct dl_find_object found;

	if (_dl_find_object((void *)range->start, &found))
		return false;
	range->end = rgc_round_up((uintptr_t)found.dlfo_map_end, rgc_page_size());
	return true;
}

void rgc_object_install_fork_handlers(void)
{
}
#else
/* What is awaited may be this very thread, or need a lock that it has. */
#define PATIENCE_NS UINT64_C(1000000000)

/*
 * A child that is forked during a search finds the loader's lock held for ever. So each side raises
 * its count and then looks at the other's. A forked child starts afresh.
 */
static struct search_state {
	_Atomic uint32_t searches, forks;
} under_way;

static void before_fork(void)
{
	const uint64_t start = rgc_now_ns();

	under_way.forks++;
	while (under_way.searches && rgc_now_ns() - start < PATIENCE_NS)
		rgc_nap(RGC_NAP_NS);
}

static void in_parent(void)
{
	under_way.forks--;
}

static void in_child(void)
{
	under_way.searches = under_way.forks = 0;
}

void rgc_object_install_fork_handlers(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

/* The kernel leaves a gap between the loader's own segments, which mmap() fills like any other. */
static int widen_to_object(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct rgc_range *range = arg;

	(void)size;
	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &info->dlpi_phdr[i];

		if (header->p_type == PT_LOAD &&
		    rgc_range_covers(extent_of(info->dlpi_addr, header, 1), *range)) {
			*range = rgc_object_extent(info);
			return 1;
		}
	}
	return 0;
}

static bool find_library(struct rgc_range *range)
{
	const uint64_t start = rgc_now_ns();
	bool found;

	if (rgc_fork_was_raw())
		return false;
	under_way.searches++;
	while (under_way.forks && rgc_now_ns() - start < PATIENCE_NS) {
		under_way.searches--;
		rgc_nap(RGC_NAP_NS);
		under_way.searches++;
	}
	found = dl_iterate_phdr(widen_to_object, range);
	under_way.searches--;
	return found;
}
#endif

enum rgc_object rgc_object_at(uintptr_t addr, uintptr_t *end)
{
	struct rgc_range range = rgc_range_of(addr, 1), program = program_extent();

	if (is_in_a_gap(range))
		return RGC_OBJECT_NONE;
	if (rgc_range_covers(program, range)) {
		*end = program.end;
		return RGC_OBJECT_PROGRAM;
	}
	if (!find_library(&range))
		return RGC_OBJECT_NONE;
	*end = range.end;
	return RGC_OBJECT_LIBRARY;
}

bool rgc_object_pin_self(void)
{
	Dl_info info;

	if (own_object.pinned ||
	    rgc_range_covers(program_extent(), rgc_range_of((uintptr_t)&own_object.pinned, 1)))
		return true;
	if (!rgc_fork_was_raw() && dladdr(&own_object.pinned, &info) &&
	    dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		own_object.pinned = true;
	return own_object.pinned;
}

static bool in_second_namespace(void)
{
#ifdef __GLIBC__
	static const char here;
	Lmid_t id = LM_ID_BASE;
	void *map = NULL;
	Dl_info info;

	if (dladdr1(&here, &info, &map, RTLD_DL_LINKMAP) && map)
		dlinfo(map, RTLD_DI_LMID, &id);
	return id != LM_ID_BASE;
#else
	return false;
#endif
}

bool rgc_allocator_bypasses_libc(void)
{
	const char *preload = getenv("LD_PRELOAD");
	bool sanitized;

	if (rgc_program_is_static())
		return false;
	sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size");
	dlerror(); /* The host must not find our failed lookup there. */
	return sanitized || (preload && strstr(preload, "vgpreload_")) || in_second_namespace();
}
