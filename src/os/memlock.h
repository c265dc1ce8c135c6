/* SPDX-License-Identifier: BSD-2-Clause */
/* Inline, since the adapters and tools use it too. */
#pragma once

#include <linux/capability.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The inode of the first user namespace, which is the only one whose capabilities count here */
#define RGC_PROC_USER_INIT_INO 0xeffffffdu

/* How many bytes this process may pin. SIZE_MAX: any number. */
static inline size_t rgc_lockable(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct rlimit limit;
	struct stat user;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return SIZE_MAX;
	if (!syscall(SYS_capget, &header, sets) && sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) &&
	    (stat("/proc/self/ns/user", &user) || user.st_ino == RGC_PROC_USER_INIT_INO))
		return SIZE_MAX;
	return limit.rlim_cur;
}
