/* SPDX-License-Identifier: BSD-2-Clause */
#include "child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000LL
#define SHORTEST_NAP_NS 200000
#define LONGEST_NAP_NS 20000000

/* Polls, because a signal or a descriptor would be something that the child could disturb. */
static int wait_for(pid_t pid, unsigned seconds)
{
	long long waited = 0;

	while (waited < seconds * NS_PER_S) {
		long long ns = SHORTEST_NAP_NS + waited / 16;
		struct timespec nap = { .tv_nsec = ns < LONGEST_NAP_NS ? ns : LONGEST_NAP_NS };
		int status;
		pid_t ret = waitpid(pid, &status, WNOHANG);

		if (ret)
			return ret < 0 ? -errno : status;
		nanosleep(&nap, NULL);
		waited += nap.tv_nsec;
	}
	kill(-pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return -ETIMEDOUT;
}

int rgc_run_in_child(int (*body)(void *arg), void *arg, unsigned seconds)
{
	pid_t pid;
	int result;

	/* An inherited SIG_IGN would throw the child's status away. */
	signal(SIGCHLD, SIG_DFL);
	fflush(NULL);
	pid = fork();
	if (pid)
		return pid < 0 ? -errno : wait_for(pid, seconds);

	/* A group of its own can be killed whole, but no longer hears the terminal's signals. */
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGTTOU, SIG_IGN);
	result = body(arg);
	fflush(NULL);
	_exit(result);
}
