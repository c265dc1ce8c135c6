/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define PATH_SIZE 64
#define START_TIME_FIELD 22

struct vma {
	uintptr_t start, end;
	uint64_t offset, inode;
	uint32_t device;
	bool writable, shared;
};

int rgc_proc_read(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got;

	if (fd < 0)
		return -ENOENT;
	got = read(fd, text, size - 1);
	close(fd);
	if (got <= 0)
		return -EIO;
	text[got] = '\0';
	return 0;
}

uint64_t rgc_proc_status(const char *name, int base, uint64_t absent)
{
	char text[4096];
	const char *at;

	if (rgc_proc_read("/proc/thread-self/status", text, sizeof(text)))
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
	if (!rgc_proc_is_ours() || rgc_proc_read(path, text, sizeof(text)))
		return 0;
	/* The second field is the program's name, which may hold spaces and brackets. */
	at = strrchr(text, ')');
	for (int field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

static FILE *open_maps(pid_t pid)
{
	char path[PATH_SIZE] = "/proc/thread-self/maps";

	if (pid)
		snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	return fopen(path, "re");
}

static bool next_vma(FILE *maps, struct vma *vma)
{
	unsigned int major, minor;
	char line[128], *at;

	if (!fgets(line, sizeof(line), maps))
		return false;
	vma->start = strtoul(line, &at, 16);
	vma->end = strtoul(at + 1, &at, 16);
	vma->writable = at[2] == 'w';
	vma->shared = at[4] == 's';
	vma->offset = strtoull(at + 5, &at, 16);
	major = (unsigned int)strtoul(at, &at, 16);
	minor = (unsigned int)strtoul(at + 1, &at, 16);
	vma->device = (uint32_t)makedev(major, minor);
	vma->inode = strtoull(at, NULL, 10);
	while (!strchr(line, '\n') && fgets(line, sizeof(line), maps))
		;
	return true;
}

uintptr_t rgc_proc_top(void)
{
	FILE *maps = open_maps(0);
	uintptr_t top = 0;
	struct vma vma;

	if (!maps)
		return -(uintptr_t)getpagesize();
	/* x86-64 lists its vsyscall page, which is in the kernel's half. */
	while (next_vma(maps, &vma))
		if ((uint64_t)vma.start <= INT64_MAX)
			top = vma.end;
	fclose(maps);
	return top;
}

int rgc_proc_check_mapping(pid_t pid, uintptr_t addr, size_t len, const struct rgc_file *file,
			   uint64_t offset, bool *writable)
{
	FILE *maps = open_maps(pid);
	uintptr_t at = addr;
	struct vma vma;

	if (!maps)
		return -errno;
	*writable = true;
	while (at < addr + len && next_vma(maps, &vma)) {
		if (vma.end <= at)
			continue;
		if (vma.start > at || !vma.shared || vma.inode != file->inode ||
		    vma.device != file->device ||
		    vma.offset + (at - vma.start) != offset + (at - addr))
			break;
		*writable = *writable && vma.writable;
		at = vma.end;
	}
	fclose(maps);
	return at < addr + len ? -EFAULT : 0;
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
