/* SPDX-License-Identifier: BSD-2-Clause */
/* An object that is loaded late. It is built once for each way of binding its calls. */
#include <dlfcn.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

int (*late_pointer)(void *addr, size_t len, int advice) = madvise;

int late_unmap(void *addr, size_t len)
{
	return munmap(addr, len);
}

/* Not a tail call, after which the loader would see our caller as its own. */
int late_can_load(const char *name)
{
	return dlopen(name, RTLD_NOW) != NULL;
}

#ifdef SLOW
static void nothing(void)
{
}

/* The loader calls this as it relocates. It says so on the standard input, and waits there. */
static __attribute__((used)) void (*resolve(void))(void)
{
	char byte = 0;

	return write(STDIN_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1 ? nothing
										       : NULL;
}

static void resolved(void) __attribute__((ifunc("resolve")));

void late_call(void)
{
	resolved();
}
#endif
