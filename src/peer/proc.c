/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/vma.h"

#define OWN_MAPS "/proc/thread-self/maps"
#define PATH_SIZE 64
#define START_TIME_FIELD 22

uint64_t rgc_proc_status(const char *name, int base, uint64_t absent)
{
	char text[4096];
	const char *at;

	if (rgc_read_text("/proc/thread-self/status", text, sizeof(text)))
		return absent;
	at = strstr(text, name);
	return at ? strtoull(at + strlen(name), NULL, base) : absent;
}

uint64_t rgc_proc_namespace(const char *kind)
{
	char path[PATH_SIZE];
	struct stat st;

	snprintf(path, sizeof(path), "/proc/self/ns/%s", kind);
	return stat(path, &st) ? 0 : st.st_ino;
}

bool rgc_proc_is_ours(void)
{
	char link[16] = "";

	return readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
	       strtol(link, NULL, 10) == getpid();
}

uint64_t rgc_proc_start_time(pid_t pid)
{
	char path[PATH_SIZE], text[1024];
	const char *at;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	if (!rgc_proc_is_ours() || rgc_read_text(path, text, sizeof(text)))
		return 0;
	/* The second field is the program's name, which may hold spaces and brackets. */
	at = strrchr(text, ')');
	for (int field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

/* x86-64 lists its vsyscall page, which is in the kernel's half. */
static bool note_top(void *top, const struct rgc_vma *vma)
{
	if (vma->range.start <= INT64_MAX)
		*(uintptr_t *)top = vma->range.end;
	return false;
}

uintptr_t rgc_proc_top(void)
{
	uintptr_t top = 0;

	return rgc_vma_walk_file(OWN_MAPS, note_top, &top) ? -(uintptr_t)getpagesize() : top;
}

struct expected {
	struct rgc_range rest;
	const struct rgc_file *file;
	uint64_t offset; /* of address 0, were the mapping to reach it */
	bool writable;
};

static bool match_vma(void *arg, const struct rgc_vma *vma)
{
	struct expected *expected = arg;

	if (vma->range.end <= expected->rest.start)
		return false;
	if (vma->range.start > expected->rest.start || vma->backing != RGC_BACKING_SHARED ||
	    vma->inode != expected->file->inode ||
	    (uint32_t)vma->device != expected->file->device ||
	    vma->offset - vma->range.start != expected->offset)
		return true;
	expected->writable &= !!(vma->prot & PROT_WRITE);
	expected->rest.start = vma->range.end;
	return expected->rest.start >= expected->rest.end;
}

int rgc_proc_check_mapping(pid_t pid, uintptr_t addr, size_t len, const struct rgc_file *file,
			   uint64_t offset, bool *writable)
{
	struct expected expected = { { addr, addr + len }, file, offset - addr, true };
	char path[PATH_SIZE] = OWN_MAPS;
	int err;

	if (pid)
		snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	err = rgc_vma_walk_file(path, match_vma, &expected);
	*writable = expected.writable;
	return expected.rest.start >= expected.rest.end ? 0 : err ? err : -EFAULT;
}

int rgc_file_identify(int fd, struct rgc_file *file)
{
	struct stat st;

	if (fstat(fd, &st))
		return -EBADF;
	*file = (struct rgc_file){ .inode = st.st_ino, .device = (uint32_t)st.st_dev, .fd = fd };
	return 0;
}

bool rgc_file_is_at(const struct rgc_file *file, int fd)
{
	struct rgc_file found;

	return !rgc_file_identify(fd, &found) && found.inode == file->inode &&
	       found.device == file->device;
}

int rgc_proc_open_file(pid_t pid, const struct rgc_file *file, int mode)
{
	char path[PATH_SIZE];
	int handle, fd = -ESTALE;

	/* O_PATH first: the number may now name a FIFO or a device, which an open would disturb. */
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, file->fd);
	handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return errno == ENOENT ? -ESTALE : errno == EACCES ? -EPERM : -errno;
	if (rgc_file_is_at(file, handle)) {
		snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", handle);
		fd = open(path, mode | O_CLOEXEC);
		if (fd < 0)
			fd = -errno;
	}
	close(handle);
	return fd;
}
