/* SPDX-License-Identifier: BSD-2-Clause */
/* What /proc tells of this process and of its peers. */
#pragma once

#include <sys/types.h>

#include "os/syscall.h"

/* A descriptor in some process, and the file that it must still refer to. */
struct rgc_file {
	uint64_t inode;
	uint32_t device;
	int32_t fd;
};

/* The number after `name` in our status file, or `absent`. */
uint64_t rgc_proc_status(const char *name, int base, uint64_t absent);
/* These two return 0 for "unknown". */
uint64_t rgc_proc_namespace(const char *kind);
uint64_t rgc_proc_start_time(pid_t pid);
/* Whether /proc is mounted, and numbers processes as we do. */
bool rgc_proc_is_ours(void);
/* The end of our highest mapping; if that is unknown, of the last page but one. */
uintptr_t rgc_proc_top(void);

int rgc_file_identify(int fd, struct rgc_file *file);
/* Whether our descriptor `fd` is open on that file. */
bool rgc_file_is_at(const struct rgc_file *file, int fd);
/* Opens `pid`'s file. Returns a descriptor; -ESTALE if `file->fd` is closed, or another file. */
int rgc_proc_open_file(pid_t pid, const struct rgc_file *file, int mode);
/*
 * 0 if the whole range is a shared mapping of `file` from `offset` in `pid` (0: this process),
 * else -EFAULT or the error of rgc_vma_walk_file().
 */
int rgc_proc_check_mapping(pid_t pid, uintptr_t addr, size_t len, const struct rgc_file *file,
			   uint64_t offset, bool *writable);
