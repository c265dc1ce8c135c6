/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel makes a private table by copying the low descriptors, and closing a copy runs its
 * driver's flush. XPMEM takes that for the end of the process, and drops all of its segments. So
 * this is done only where every device among those descriptors is known not to mind.
 */
#include "os/isolate.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "os/syscall.h"

#define NR_CLOSE_RANGE 436
#define CLOSE_UNSHARED 2
#define COPIED_AT_A_TIME 64

static bool minds_being_closed(int fd)
{
	struct stat status = { 0 };
	long err = RGC_SYSCALL(SYS_fstat, fd, &status);
	unsigned driver = major(status.st_rdev);

	if (err || !S_ISCHR(status.st_mode))
		return err && err != -EBADF;
	/* /dev/null and its kin, terminals, and RDMA. */
	return !(driver == 1 || driver == 4 || driver == 5 || (driver >= 136 && driver <= 143) ||
		 driver == 231);
}

bool rgc_fd_isolate(int fd)
{
	/* Another thread might open it between our look and the copy. */
	if (RGC_SYSCALL(SYS_faccessat, AT_FDCWD, "/dev/xpmem") != -ENOENT)
		return false;
	for (int other = fd | (COPIED_AT_A_TIME - 1); other >= 0; other--)
		if (minds_being_closed(other))
			return false;
	if (RGC_SYSCALL(NR_CLOSE_RANGE, fd + 1, UINT32_MAX, CLOSE_UNSHARED))
		return false;
	/* A copy that stayed open would keep a pipe from ever ending. */
	if (RGC_SYSCALL(NR_CLOSE_RANGE, 0, fd - 1, 0))
		for (int other = 0; other < fd; other++)
			RGC_SYSCALL(SYS_close, other);
	return true;
}
