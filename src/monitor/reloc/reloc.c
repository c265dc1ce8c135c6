/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/reloc/reloc.h"

#include <errno.h>

#include "base/text.h"
#include "monitor/patch/selftest.h"
#include "monitor/reloc/reloc_detour.h"
#include "monitor/reloc/reloc_got.h"
#include "monitor/reloc/reloc_stacks.h"
#include "runtime/object.h"

/* Written under the mechanisms' lock. A forked child inherits it. */
static struct reloc_state {
	atomic_bool tested;
} reloc;

/* Calls each function through our own GOT. Returns the name of one that does not reach us. */
static const char *self_test(void)
{
	struct rgc_libc libc;

	rgc_libc_name(&libc);
	/* brk() cannot be called safely unless it is known to pass. */
	for (int i = 0; i < RGC_FN_BRK; i++)
		if (libc.functions[i].called &&
		    !rgc_selftest_call((enum rgc_function)i, libc.functions[i].called))
			return libc.functions[i].name;
	return rgc_detours_see_frees() ? NULL : "free() or realloc";
}

static int patch_and_test(char *why, size_t size)
{
	const char *unhooked = NULL;

	/* An entry that only the loader can bind is bound by the test's own call. */
	for (int i = 0; i <= RGC_FUNCTIONS; i++) {
		int err = rgc_got_patch(why, size);

		if (err || reloc.tested)
			return err;
		unhooked = self_test();
		reloc.tested = !unhooked;
		if (reloc.tested || rgc_got_is_intact())
			break;
	}
	if (!unhooked)
		return 0;
	rgc_append(why, size, "%s() failed the self-test: it is not called through the GOT",
		   unhooked);
	return -ENOTSUP;
}

int rgc_reloc_start(char *why, size_t size)
{
	int err;

	if (rgc_program_is_static()) {
		rgc_append(why, size, "a static program calls libc through no GOT");
		return -ENOTSUP;
	}
	rgc_detours_report(true);
	err = patch_and_test(why, size);
	/* A dlopen() or a fork is under way. Nothing is intact, so the next get comes back here. */
	if (err && err != -EAGAIN) {
		rgc_reloc_stop();
		return err;
	}
	rgc_stacks_exclude_all();
	return 0;
}

void rgc_reloc_stop(void)
{
	rgc_detours_report(false);
	reloc.tested = false;
}

bool rgc_reloc_is_intact(void)
{
	return reloc.tested && rgc_got_is_intact();
}
