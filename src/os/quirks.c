/* SPDX-License-Identifier: BSD-2-Clause */
#include "os/quirks.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "os/memory.h"
#include "os/syscall.h"

#define LINUX(major, minor) ((major)*1000 + (minor))

_Atomic uint32_t rgc_quirks;

/* 0 if it is not known. */
static long running_release(void)
{
	struct utsname system = { 0 };
	long major;
	char *end;

	RGC_SYSCALL(SYS_uname, &system);
	major = strtol(system.release, &end, 10);
	return *end == '.' ? LINUX(major, strtol(end + 1, NULL, 10)) : 0;
}

bool rgc_may_unregister_files(void)
{
	return running_release() >= LINUX(6, 17);
}

bool rgc_vain_mremap_may_harm(void)
{
	char mode[8] = "2";

	if (running_release() >= LINUX(5, 17))
		return false;
	rgc_read_text("/proc/sys/vm/overcommit_memory", mode, sizeof(mode));
	return mode[0] == '2';
}

/* A pipe refers to the page as a pin would. False if the test could not be made. */
static bool survives_mprotect(void)
{
	char *page = rgc_map(rgc_page_size()), seen = 0;
	struct iovec byte = { page, 1 };
	int pipe[2] = { -1, -1 };

	if (page && !RGC_SYSCALL(SYS_pipe2, pipe, O_CLOEXEC | O_NONBLOCK)) {
		RGC_WRITE_ONCE(page, 1);
		if (RGC_SYSCALL(SYS_vmsplice, pipe[1], &byte, 1, SPLICE_F_NONBLOCK) == 1 &&
		    !RGC_SYSCALL(SYS_mprotect, page, 1, PROT_READ) &&
		    !RGC_SYSCALL(SYS_mprotect, page, 1, PROT_READ | PROT_WRITE)) {
			RGC_WRITE_ONCE(page, 2);
			RGC_SYSCALL(SYS_read, pipe[0], &seen, 1);
		}
		RGC_SYSCALL(SYS_close, pipe[0]);
		RGC_SYSCALL(SYS_close, pipe[1]);
	}
	rgc_unmap(page, rgc_page_size());
	return seen == 2;
}

static bool has_swap(void)
{
	struct sysinfo system = { 0 };

	return RGC_SYSCALL(SYS_sysinfo, &system) || system.totalswap;
}

static bool balances_numa(void)
{
	char mode[8] = "";
	int err = rgc_read_text("/proc/sys/kernel/numa_balancing", mode, sizeof(mode));

	return err ? err != -ENOENT : mode[0] != '0';
}

/*
 * Vendors backport both the faults and their fixes, so a release only rules a quirk out. Two have
 * no test: a fork would itself cost the host its pins, and only a driver can pin a page read-only.
 */
void rgc_quirks_learn(void)
{
	long release = running_release();
	uint32_t quirks = 0;

	if (release < LINUX(6, 2))
		quirks |= REGCACHE_QUIRK_READ_ONLY;
	if (release < LINUX(5, 12))
		quirks |= REGCACHE_QUIRK_FORK;
	/* Such a kernel also copies a page that it has itself made read-only, and tells nobody. */
	if (release < LINUX(5, 19) && !survives_mprotect())
		quirks |= REGCACHE_QUIRK_MPROTECT | (has_swap() ? REGCACHE_QUIRK_SWAP : 0u) |
			  (balances_numa() ? REGCACHE_QUIRK_NUMA : 0u);
	rgc_quirks = quirks;
}
