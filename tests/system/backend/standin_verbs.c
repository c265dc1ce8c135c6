/* SPDX-License-Identifier: BSD-2-Clause */
#include "standin.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

struct standin_mr {
	struct ibv_mr mr;
	int type, access; /* as in libibverbs, where the verbs adapter looks */
	uint64_t iova;
	size_t in_bar;
	char *map; /* of its pages in the dmabuf, or NULL */
};

static size_t within_page(uint64_t offset)
{
	return offset % (uint64_t)sysconf(_SC_PAGESIZE);
}

enum ibv_fork_status standin_fork_status = IBV_FORK_UNNEEDED;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return standin_fork_status;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	*attr = standin_of(context)->attr;
	return standin_of(context)->query_error;
}

static int refusal(const struct standin *device, size_t len, unsigned flags)
{
	unsigned efa_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_OPTIONAL_RANGE;

	if (device->efa_caps & STANDIN_EFA_READ)
		efa_flags |= IBV_ACCESS_REMOTE_READ;
	if (device->efa_caps & STANDIN_EFA_WRITE)
		efa_flags |= IBV_ACCESS_REMOTE_WRITE;
	if (device->efa && flags & ~efa_flags)
		return EOPNOTSUPP;
	if (flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(flags & IBV_ACCESS_LOCAL_WRITE))
		return EINVAL;
	if (!len || len > device->attr.max_mr_size)
		return EINVAL;
	if (device->live < device->attr.max_mr)
		return 0;
	return device->when_full ? device->when_full : ENOMEM;
}

static struct standin_mr *reg_locked(struct standin *device, uint64_t offset, size_t len,
				     uint64_t iova, int fd, unsigned flags, size_t in_bar)
{
	struct standin_mr *mr;

	errno = refusal(device, len, flags);
	if (!errno && device->bar && device->bar_used + in_bar > device->bar)
		errno = device->when_bar_full ? device->when_bar_full : EFAULT;
	if (errno)
		return NULL;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	device->live++;
	device->regs++;
	device->bar_used += in_bar;
	device->last = (__typeof__(device->last)){ flags, iova, offset, len, fd };
	mr->mr = (struct ibv_mr){
		.context = &device->context,
		.length = len,
		.lkey = device->regs,
		.rkey = ~device->regs,
	};
	mr->iova = iova;
	mr->in_bar = in_bar;
	return mr;
}

static struct standin_mr *reg(struct standin *device, uint64_t offset, size_t len, uint64_t iova,
			      int fd, unsigned flags, size_t in_bar)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct standin_mr *mr;

	pthread_mutex_lock(&lock);
	mr = reg_locked(device, offset, len, iova, fd, flags, in_bar);
	pthread_mutex_unlock(&lock);
	return mr;
}

/* The kernel's checks. Seeking to its end is how a dmabuf tells its size. */
static int dmabuf_refusal(uint64_t offset, size_t len, uint64_t iova, int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);

	if (size < 0)
		return EBADF;
	return within_page(offset ^ iova) || offset + len > (uint64_t)size ? EINVAL : 0;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len, uint64_t iova,
				 int fd, int flags)
{
	struct standin *device = standin_of(pd->context);
	struct standin_mr *mr;

	device->dmabuf_calls++;
	errno = device->dmabuf_error;
	if (!errno && device->maps_dmabufs)
		errno = dmabuf_refusal(offset, len, iova, fd);
	mr = errno ? NULL : reg(device, offset, len, iova, fd, (unsigned)flags, len);
	if (mr && device->maps_dmabufs) {
		mr->map = mmap(NULL, within_page(offset) + len, PROT_READ, MAP_SHARED, fd,
			       (off_t)(offset - within_page(offset)));
		if (mr->map == MAP_FAILED)
			abort();
	}
	return (struct ibv_mr *)mr;
}

static bool is_readable(void *addr)
{
	char byte;

	return process_vm_readv(getpid(), &(struct iovec){ &byte, 1 }, 1,
				&(struct iovec){ addr, 1 }, 1, 0) == 1;
}

/* The header's ibv_reg_mr() leads here. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
				unsigned flags)
{
	struct standin *device = standin_of(pd->context);
	const bool in_device = device->maps_dmabufs && !is_readable(addr);

	device->pointer_calls++;
	if (in_device && device->pointer_error) {
		errno = device->pointer_error;
		return NULL;
	}
	return (struct ibv_mr *)reg(device, (uintptr_t)addr, len, iova, -1, flags,
				    in_device ? len : 0);
}

const void *standin_reach(const struct ibv_mr *theirs, uint64_t iova, size_t len)
{
	const struct standin_mr *mr = (const struct standin_mr *)theirs;

	if (!mr->map || iova < mr->iova || iova + len > mr->iova + mr->mr.length)
		return NULL;
	return mr->map + within_page(mr->iova) + (iova - mr->iova);
}

int ibv_dereg_mr(struct ibv_mr *theirs)
{
	struct standin_mr *mr = (struct standin_mr *)theirs;
	struct standin *device = standin_of(theirs->context);
	int err = device->dereg_error;

	if (device->dereg_us) {
		device->deregs_begun++;
		usleep(device->dereg_us);
		device->deregs_begun--;
	}
	if (mr->map)
		munmap(mr->map, within_page(mr->iova) + mr->mr.length);
	device->bar_used -= mr->in_bar;
	free(mr);
	device->live--;
	return err;
}
