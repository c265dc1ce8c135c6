// SPDX-License-Identifier: BSD-2-Clause
#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int rgc_file_write_at(int fd, const void *bytes, size_t len, size_t offset)
{
	struct rlimit limit;

	/* The kernel would send SIGXFSZ, which ends the program. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && offset + len > limit.rlim_cur)
		return -EFBIG;
	for (size_t done = 0; done < len;) {
		ssize_t wrote =
			pwrite(fd, (const char *)bytes + done, len - done, (off_t)(offset + done));

		if (wrote < 0 && errno != EINTR)
			return -errno;
		done += wrote > 0 ? (size_t)wrote : 0;
	}
	return 0;
}

int rgc_file_close(int fd, int err)
{
	return close(fd) && !err ? -errno : err;
}

int rgc_file_replace(const char *path, const char *temporary, const char *text)
{
	int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666), err;

	if (fd < 0)
		return -errno;
	err = rgc_file_close(fd, rgc_file_write_at(fd, text, strlen(text), 0));
	if (!err && rename(temporary, path))
		err = -errno;
	if (err)
		unlink(temporary);
	return err;
}
