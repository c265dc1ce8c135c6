/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/memfd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "os/syscall.h"

int rgc_memfd_map(const char *name, size_t len, void **addr)
{
	struct rlimit limit;
	void *memory;
	int fd, err;

	if (len > PTRDIFF_MAX)
		return -ENOMEM;
	/* Growing a file past this limit raises SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && len > limit.rlim_cur)
		return -EFBIG;
	fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	/* On a closed standard stream's number, the host's output would land in the memory. */
	fd = (int)rgc_fd_raise(fd, STDERR_FILENO + 1);
	if (ftruncate(fd, (off_t)len) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		goto fail;
	memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		goto fail;
	*addr = memory;
	return fd;

fail:
	err = -errno;
	close(fd);
	return err;
}
