/* SPDX-License-Identifier: BSD-2-Clause */
/* A child has other pages than its parent at the same address. */
#include "subject.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only the child returns, and goes on with the trial. */
static int become_child(struct rgc_subject *s)
{
	long pid =
		s->what->route == RGC_VIA_LIBC ? fork() : rgc_call(RGC_VIA_ASM, SYS_clone, SIGCHLD);
	int status;

	if (pid <= 0)
		return pid < 0 ? -EAGAIN : 0;
	if (waitpid((pid_t)pid, &status, 0) < 0)
		return -errno;
	if (WIFSIGNALED(status))
		raise(WTERMSIG(status));
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

/* The child lives until we exit, so that our next write is to pages that it might share. */
static int stay_parent(struct rgc_subject *s)
{
	pid_t parent = getpid(), pid = fork();

	(void)s;
	if (pid)
		return pid < 0 ? -errno : 0;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent)
		sleep(1);
	_exit(0);
}

const struct rgc_case rgc_fork_cases[] = {
	{ .name = "`fork`, in the child",
	  .make = rgc_make_private,
	  .change = become_child,
	  .traits = RGC_CASE_FORK },
	{ .name = "a fork that skips `pthread_atfork`, in the child",
	  .make = rgc_make_private,
	  .change = become_child,
	  .route = RGC_VIA_ASM,
	  .traits = RGC_CASE_FORK },
	{ .name = "`fork`, then a write by the parent",
	  .make = rgc_make_private,
	  .change = stay_parent,
	  .traits = RGC_CASE_HARMLESS | RGC_CASE_NEEDS_PIN },
	{ 0 },
};
