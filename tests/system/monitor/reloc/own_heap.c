/* SPDX-License-Identifier: BSD-2-Clause */
/* An object with a free() of its own, which only a loader that honours RTLD_DEEPBIND will call. */
#include <stddef.h>

int own_frees;

void free(void *block)
{
	(void)block;
	own_frees++;
}

#ifdef WITH_SIZES
size_t malloc_usable_size(void *block)
{
	(void)block;
	return 1;
}
#endif

void own_release(void *block)
{
	free(block);
}
