/* SPDX-License-Identifier: BSD-2-Clause */
#include "os/task.h"

#include <dirent.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/text.h"
#include "os/syscall.h"

#define TASKS "/proc/self/task"
#define FIELDS_FROM_STATE_TO_FAULTS 7

/* Unlike the figure in /proc, which is scaled, this grows only while the thread is in user mode. */
static long read_user_time(int32_t id, uint64_t *ns)
{
	struct timespec time = { 0 };
	long err = RGC_SYSCALL(SYS_clock_gettime, RGC_THREAD_USER_CLOCK(id), &time);

	*ns = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
	return err;
}

bool rgc_task_has_exited(int32_t id)
{
	return RGC_SYSCALL(SYS_tgkill, RGC_SYSCALL(SYS_getpid, 0), id, 0) == -ESRCH;
}

static bool read_file(int32_t id, const char *name, char *text, size_t size)
{
	char path[64] = "";

	rgc_append(path, sizeof(path), TASKS "/%d/%s", id, name);
	return rgc_read_text(path, text, size) == 0;
}

/* It sleeps there until its event is read, and its pages go only afterwards. */
static bool waits_for_a_reader(int32_t id)
{
	char function[64];

	return read_file(id, "wchan", function, sizeof(function)) &&
	       strstr(function, "userfaultfd_event_wait");
}

/* Returns the thread's state as a letter, or 0. */
static char read_state(int32_t id, uint64_t *faults)
{
	char text[256], state;
	const char *at = read_file(id, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;

	if (!at || !at[1])
		return 0;
	/* io_uring's polling thread never leaves the kernel, and hands madvise() to a worker. */
	state = (char)(strstr(text, " (iou-sqp-") ? 'S' : at[2]);
	for (int field = 0; at && field <= FIELDS_FROM_STATE_TO_FAULTS; field++)
		at = strchr(at + 1, ' ');
	*faults = at ? strtoull(at, NULL, 10) : 0;
	return state;
}

/* Until its pages have gone a call takes no fault, and is in state R or D: no signal wakes it. */
bool rgc_task_has_moved_on(struct rgc_task *task, bool or_awaits_reader)
{
	uint64_t user_ns, faults = 0;
	bool first = !task->noted;
	char state;

	if (read_user_time(task->id, &user_ns))
		user_ns = UINT64_MAX;
	else if (!first && user_ns > task->user_ns)
		return true;
	state = read_state(task->id, &faults);
	if (first)
		*task = (struct rgc_task){ task->id, true, user_ns, state ? faults : UINT64_MAX };
	if (!state)
		return rgc_task_has_exited(task->id);
	return strchr("STtZX", state) || faults > task->faults ||
	       (or_awaits_reader && state == 'D' && waits_for_a_reader(task->id));
}

static long read_ids(long directory, struct rgc_task *tasks, size_t room)
{
	alignas(struct dirent) char entries[2048] = "";
	size_t count = 0;
	long len;

	while ((len = RGC_SYSCALL(SYS_getdents64, directory, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < len;) {
			const struct dirent *entry = (void *)(entries + at);
			int32_t id = (int32_t)strtol(entry->d_name, NULL, 10);

			if (id > 0 && count == room)
				return -ENOSPC;
			if (id > 0)
				tasks[count++] = (struct rgc_task){ .id = id };
			at += entry->d_reclen;
		}
	}
	return len ? len : (long)count;
}

/*
 * The kernel's listing can skip threads while others exit. It is whole if as many of those listed
 * outlive a count of them all, which the directory's links give.
 */
long rgc_task_list(struct rgc_task *tasks, size_t room)
{
	long directory = rgc_open_to_read(TASKS), count, alive = 0;
	struct stat status = { 0 };

	if (directory < 0)
		return directory;
	count = read_ids(directory, tasks, room);
	if (RGC_SYSCALL(SYS_fstat, directory, &status) || status.st_nlink <= 2)
		count = -EIO;
	RGC_SYSCALL(SYS_close, directory);
	for (long i = 0; i < count; i++)
		alive += !rgc_task_has_exited(tasks[i].id);
	return count < 0 || alive == (long)status.st_nlink - 2 ? count : -EAGAIN;
}
