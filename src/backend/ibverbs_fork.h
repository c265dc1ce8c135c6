/* SPDX-License-Identifier: BSD-2-Clause */
/* For code that registers through libibverbs without linking it. */
#ifndef RGC_IBVERBS_FORK_H
#define RGC_IBVERBS_FORK_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

/*
 * Whether idle regions must go before a fork. Unless the kernel copies pinned pages, either
 * libibverbs hides registered pages from the child, or the parent's next write moves it off them.
 * Its variables make it hide them on any kernel, and it does not then say so.
 */
static inline bool rgc_ibverbs_fork_harms(bool in_use)
{
	const int fork_unneeded = 2; /* IBV_FORK_UNNEEDED */
	int (*fork_status)(void);
	void *verbs;
	bool harms;

	if (getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE"))
		return true;
	if (!in_use)
		return false;
	verbs = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
	if (!verbs)
		return true;
	fork_status = (int (*)(void))dlsym(verbs, "ibv_is_fork_initialized");
	harms = !fork_status || fork_status() != fork_unneeded;
	dlclose(verbs);
	return harms;
}

#endif
