/* SPDX-License-Identifier: BSD-2-Clause */
#include "dmabufs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/dma-buf.h>
#include <linux/udmabuf.h>

#include "standin_cuda.h"

#define KERNELS_LIST "/sys/kernel/debug/dma_buf/bufinfo"

static int udmabuf = -1;
static char name[DMA_BUF_NAME_LEN];

static int export_pieces(const struct standin_cuda_piece *pieces, size_t count)
{
	struct udmabuf_create_list *list = calloc(1, sizeof(*list) + count * sizeof(list->list[0]));
	int fd;

	if (!list)
		return -1;
	list->count = (uint32_t)count;
	for (size_t i = 0; i < count; i++)
		list->list[i] = (struct udmabuf_create_item){ .memfd = (uint32_t)pieces[i].memfd,
							      .offset = pieces[i].offset,
							      .size = pieces[i].size };
	fd = ioctl(udmabuf, UDMABUF_CREATE_LIST, list);
	free(list);
	if (fd >= 0 && ioctl(fd, DMA_BUF_SET_NAME, name))
		abort();
	return fd;
}

bool dmabufs_turn_on(void)
{
	if (access(KERNELS_LIST, R_OK))
		return false;
	udmabuf = open("/dev/udmabuf", O_RDWR | O_CLOEXEC);
	if (udmabuf < 0)
		return false;
	snprintf(name, sizeof(name), "regcache-%d-test", getpid());
	standin_cuda_set_exporter(export_pieces);
	return true;
}

int dmabuf_backing(size_t len)
{
	int memfd = memfd_create("backing", MFD_ALLOW_SEALING);

	assert_true(memfd >= 0);
	assert_int_equal(ftruncate(memfd, (off_t)len), 0);
	assert_int_equal(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	return memfd;
}

int dmabuf_of(int memfd, size_t len)
{
	int fd = udmabuf < 0 ? dup(memfd)
			     : export_pieces(&(struct standin_cuda_piece){ memfd, 0, len }, 1);

	assert_true(fd >= 0);
	return fd;
}

size_t dmabufs_alive(void)
{
	size_t count = 0;
	char line[256];
	FILE *list;

	if (udmabuf < 0)
		return 0;
	list = fopen(KERNELS_LIST, "r");
	assert_non_null(list);
	while (fgets(line, sizeof(line), list))
		count += strstr(line, name) != NULL;
	fclose(list);
	return count;
}
