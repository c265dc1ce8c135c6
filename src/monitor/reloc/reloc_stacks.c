/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/reloc/reloc_stacks.h"

#include <dirent.h>
#include <stdalign.h>
#include <stdlib.h>

#include "monitor/track/report.h"
#include "os/memory.h"
#include "os/vma.h"
#include "runtime/thread.h"

struct launch {
	void *(*run)(void *arg);
	void *arg;
};

/* Atomics, which a forked child inherits. */
static struct stacks_state {
	_Atomic uint32_t round;	   /* exclusions may have been forgotten between one and the next */
	_Atomic uint32_t failures; /* since every stack was last excluded */
} stacks;

/*
 * A thread's descriptor stands above its stack, and a guard page below it ends the VMA. Static TLS
 * lies within a page above the descriptor, or else below it; on aarch64 it may reach further up.
 */
static bool exclude_around(uintptr_t descriptor)
{
	struct rgc_vma vma;
	int err = rgc_vma_find(NULL, descriptor, &vma);

	if (err || vma.range.start > descriptor || vma.backing != RGC_BACKING_ANONYMOUS)
		return !err || err == -ENOENT;
#ifdef __x86_64__
	vma.range.end = rgc_min(vma.range.end, descriptor + rgc_page_size());
#endif
	rgc_report(vma.range, RGC_CHANGE_EXCLUDE);
	return true;
}

/* glibc tells the kernel of a list of robust mutexes, whose head is in the descriptor. */
static bool exclude_thread(long tid)
{
	uintptr_t head = 0;
	size_t len;

	return tid <= 0 || tid == RGC_SYSCALL(SYS_getpid, 0) ||
	       RGC_SYSCALL(SYS_get_robust_list, tid, &head, &len) || !head || exclude_around(head);
}

static bool exclude_all(void)
{
	long tasks = rgc_open_to_read("/proc/self/task"), len;
	alignas(struct dirent) char entries[2048] = "";
	bool done = true;

	if (tasks < 0)
		return false;
	while ((len = RGC_SYSCALL(SYS_getdents64, tasks, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < len;) {
			const struct dirent *entry = (void *)(entries + at);

			done &= exclude_thread(strtol(entry->d_name, NULL, 10));
			at += entry->d_reclen;
		}
	}
	RGC_SYSCALL(SYS_close, tasks);
	return done && !len;
}

void rgc_stacks_exclude_all(void)
{
	stacks.round++;
	if (!exclude_all())
		stacks.failures++;
}

bool rgc_stacks_exclude_own(void)
{
	uint32_t now = stacks.round, failed;

	if (rgc_thread.stack_round != now) {
		rgc_thread.stack_round = now;
		if (RGC_SYSCALL(SYS_gettid, 0) != RGC_SYSCALL(SYS_getpid, 0) &&
		    !exclude_around((uintptr_t)pthread_self()))
			stacks.failures++;
	}
	failed = stacks.failures;
	return !failed ||
	       (exclude_all() && atomic_compare_exchange_strong(&stacks.failures, &failed, 0));
}

static void *launch_thread(void *page)
{
	struct launch launch = *(struct launch *)page;

	rgc_unmap(page, sizeof(launch));
	rgc_stacks_exclude_own();
	return launch.run(launch.arg);
}

int rgc_stacks_create_thread(rgc_create_thread_t create, pthread_t *thread,
			     const pthread_attr_t *attr, void *(*run)(void *arg), void *arg)
{
	/* Not from malloc(): freeing it would cost the new thread an arena. */
	struct launch *launch = rgc_map(sizeof(*launch));
	int err;

	if (!launch)
		return EAGAIN;
	*launch = (struct launch){ run, arg };
	err = create(thread, attr, launch_thread, launch);
	if (err)
		rgc_unmap(launch, sizeof(*launch));
	return err;
}
