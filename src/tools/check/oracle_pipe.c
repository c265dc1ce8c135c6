/* SPDX-License-Identifier: BSD-2-Clause */
/* An oracle for where io_uring is denied, or refuses the kind of memory. */
#include "oracle.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define PIPE_PAGES 16

/* The key is the reading end of a pipe that refers to the region's pages. */
static int pipe_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct iovec iov = { .iov_base = (void *)region->addr, .iov_len = region->len };
	ssize_t done;
	int fds[2], err;

	(void)ctx;
	(void)req;
	if (pipe2(fds, O_CLOEXEC | O_NONBLOCK))
		return errno == EMFILE ? -ENOSPC : -errno;
	done = vmsplice(fds[1], &iov, 1, SPLICE_F_NONBLOCK);
	err = done < 0 ? -errno : -EFAULT;
	close(fds[1]);
	if (done != (ssize_t)region->len) {
		close(fds[0]);
		return err;
	}
	region->lkey = region->rkey = (uint64_t)fds[0];
	return 0;
}

static int pipe_dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	return close((int)region->lkey) ? -errno : 0;
}

static int discard(int fd, size_t len)
{
	char sink[4096];

	while (len) {
		ssize_t done = read(fd, sink, len < sizeof(sink) ? len : sizeof(sink));

		if (done <= 0)
			return -EIO;
		len -= (size_t)done;
	}
	return 0;
}

/* tee() copies the references, so reading the copy leaves the registration as it was. */
static int pipe_peek(struct rgc_oracle *oracle, const struct regcache_region *region,
		     uintptr_t addr, uint64_t *word)
{
	size_t offset = addr - region->addr;
	int copy[2], err;

	(void)oracle;
	if (pipe2(copy, O_CLOEXEC | O_NONBLOCK))
		return -errno;
	if (tee((int)region->lkey, copy[1], offset + sizeof(*word), SPLICE_F_NONBLOCK) < 0)
		err = -errno;
	else
		err = discard(copy[0], offset);
	if (!err && read(copy[0], word, sizeof(*word)) != sizeof(*word))
		err = -EIO;
	close(copy[0]);
	close(copy[1]);
	return err;
}

static void pipe_free(struct rgc_oracle *oracle)
{
	free(oracle);
}

int rgc_oracle_pipe(struct rgc_oracle **oracle)
{
	struct rgc_oracle *self = calloc(1, sizeof(*self));

	if (!self)
		return -ENOMEM;
	self->backend = (struct regcache_backend){
		.size = sizeof(self->backend),
		.reg = pipe_reg,
		.dereg = pipe_dereg,
		.max_len = PIPE_PAGES * (size_t)sysconf(_SC_PAGESIZE),
	};
	self->peek = pipe_peek;
	self->free = pipe_free;
	*oracle = self;
	return 0;
}
