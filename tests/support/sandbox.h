/* SPDX-License-Identifier: BSD-2-Clause */
/* Restrictions that containers and service managers put on a process. None can be lifted. */
#ifndef SANDBOX_H
#define SANDBOX_H

/* Each applies to the calling thread and what it starts, and skips if the kernel lacks it. */

/* The system call fails with EPERM. */
void deny_syscall(long nr);
/* Also closes the way round the system call, /dev/userfaultfd. */
void deny_userfaultfd(void);
/* madvise() fails with EINVAL for MADV_WIPEONFORK, as under gVisor. */
void deny_wipe_on_fork(void);
/* madvise() with this advice is not made, and raises SIGSYS. */
void trap_advice(int advice);
/* Memory cannot become executable, nor be writable and executable: PR_SET_MDWE. */
void deny_code_patching(void);
/* PROCMAP_QUERY fails as it does before Linux 6.11. */
void deny_procmap_query(void);
/* Root becomes subject to limits and permissions, across an exec too. */
void drop_capabilities(void);
/* The next such ioctl() waits while another thread runs `action`. Once in a process. */
void before_next_ioctl(unsigned long request, void (*action)(void));
/* Any system call but exit_group() kills the process with SIGSYS. */
void forbid_syscalls(void);

#endif
