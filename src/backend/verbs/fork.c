/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * fork() can go wrong in two ways. A kernel that does not copy pinned pages lets the parent's next
 * write move it off them. After ibv_fork_init(), libibverbs prevents that with MADV_DONTFORK, and
 * then the child lacks every registered page, also those that the program is done with.
 */
#include "internal.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* What libibverbs runs around each registration. It exports them, but installs no header. */
int ibv_dontfork_range(void *base, size_t size) __attribute__((weak));
int ibv_dofork_range(void *base, size_t size) __attribute__((weak));

/*
 * IBV_FORK_UNNEEDED hides whether ibv_fork_init() took effect, so try it on the first of three
 * pages. Advice splits their mapping, and mremap() then refuses the first two with EFAULT; if
 * they are still one, it refuses with ENOMEM, because the third is in the way.
 */
static bool registration_hides_pages(void)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	bool hides = true;
	void *probe;

	if (!ibv_dontfork_range || !ibv_dofork_range)
		return true;
	probe = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (probe == MAP_FAILED)
		return true;
	if (!ibv_dontfork_range(probe, page)) {
		hides = mremap(probe, 2 * page, 3 * page, 0) != MAP_FAILED || errno != ENOMEM;
		ibv_dofork_range(probe, page);
	}
	munmap(probe, 3 * page);
	return hides;
}

bool rgc_verbs_fork_is_harmless(void)
{
	return ibv_is_fork_initialized() == IBV_FORK_UNNEEDED && !registration_hides_pages();
}
