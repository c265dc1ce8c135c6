/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory is unmapped by the loader, or by code that is reached through it. */
#include "subject.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

/* Part of glibc, and seldom loaded. */
#define SPARE_LIBRARY "libBrokenLocale.so.1"

/* The page that ends the library's initialised data. */
static int find_data(struct dl_phdr_info *object, size_t size, void *subject)
{
	struct rgc_subject *s = subject;

	(void)size;
	if (!strstr(object->dlpi_name, SPARE_LIBRARY))
		return 0;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t last = object->dlpi_addr + segment->p_vaddr + segment->p_filesz - 1;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		s->buf = (char *)(last - last % s->page);
		s->len = s->page;
		return 1;
	}
	return 0;
}

static int make_library_data(struct rgc_subject *s)
{
	s->owner = dlopen(SPARE_LIBRARY, RTLD_NOW);
	if (!s->owner || !dl_iterate_phdr(find_data, s))
		return rgc_skip(s, "cannot load " SPARE_LIBRARY);
	return 0;
}

static int unload(struct rgc_subject *s)
{
	dlclose(s->owner);
	return rgc_is_mapped(s) ? rgc_skip(s, "the library was not unloaded") : rgc_refill(s);
}

static int make_with_second_libc(struct rgc_subject *s)
{
#ifdef LM_ID_NEWLM
	void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);

	s->owner = libc ? dlsym(libc, "munmap") : NULL;
#endif
	return s->owner ? rgc_make_private(s) : rgc_skip(s, "cannot load a second libc");
}

static int make_with_looked_up_munmap(struct rgc_subject *s)
{
	s->owner = dlsym(RTLD_NEXT, "munmap");
	return s->owner ? rgc_make_private(s) : rgc_skip(s, "the program is linked statically");
}

static int unmap_by_pointer(struct rgc_subject *s)
{
	int (*other_munmap)(void *, size_t);

	*(void **)&other_munmap = s->owner;
	return other_munmap(s->buf, s->len) ? -EINVAL : rgc_refill(s);
}

const struct rgc_case rgc_loader_cases[] = {
	{ .name = "`dlclose` of the library whose data it is",
	  .make = make_library_data,
	  .change = unload,
	  .traits = RGC_CASE_FILE },
	{ .name = "`munmap` by a pointer from `dlsym`",
	  .make = make_with_looked_up_munmap,
	  .change = unmap_by_pointer },
	{ .name = "`munmap` by a second libc (`dlmopen`)",
	  .make = make_with_second_libc,
	  .change = unmap_by_pointer },
	{ 0 },
};
