/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel makes a private table by copying the low descriptors, and closing a copy runs its
 * driver's flush. XPMEM takes that for the end of the process, and drops all of its segments. So
 * this is done only where every device among those descriptors is known not to mind.
 */
#include "os/isolate.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "os/syscall.h"

#define COPIED_AT_A_TIME 64

static bool minds_being_closed(int fd)
{
	struct stat status = { 0 };
	long err = RGC_SYSCALL(SYS_fstat, fd, &status);
	unsigned driver = major(status.st_rdev);

	if (err || !S_ISCHR(status.st_mode))
		return err && err != -EBADF;
	/* /dev/null and its kin, terminals, and RDMA. */
	return !(driver == MEM_MAJOR || driver == TTY_MAJOR || driver == TTYAUX_MAJOR ||
		 driver - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT ||
		 driver == RGC_IB_UVERBS_MAJOR);
}

bool rgc_fd_isolate(int fd)
{
	/* Another thread might open it between our look and the copy. */
	if (RGC_SYSCALL(SYS_faccessat, AT_FDCWD, "/dev/xpmem") != -ENOENT)
		return false;
	for (int other = fd | (COPIED_AT_A_TIME - 1); other >= 0; other--)
		if (minds_being_closed(other))
			return false;
	if (RGC_SYSCALL(RGC_SYS_CLOSE_RANGE, fd + 1, UINT32_MAX, RGC_CLOSE_RANGE_UNSHARE))
		return false;
	/* A copy that stayed open would keep a pipe from ever ending. */
	if (RGC_SYSCALL(RGC_SYS_CLOSE_RANGE, 0, fd - 1, 0))
		for (int other = 0; other < fd; other++)
			RGC_SYSCALL(SYS_close, other);
	return true;
}
