/* SPDX-License-Identifier: BSD-2-Clause */
#include "sandbox.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support.h"

#define SET_MDWE 65
#define MDWE_REFUSE_EXEC_GAIN 1
#define USERFAULTFD_IOCTL_NEW 0xaa00

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), 0, skipped)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static void install(struct sock_filter *code, unsigned short len)
{
	struct sock_fprog program = { .len = len, .filter = code };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		skip_because("this kernel has no seccomp filters");
}

static void single_out(long nr, uint32_t action, uint32_t otherwise)
{
	struct sock_filter code[] = { LOAD(nr), UNLESS(nr, 1), RETURN(action), RETURN(otherwise) };

	install(code, COUNT(code));
}

void deny_syscall(long nr)
{
	single_out(nr, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
}

void deny_userfaultfd(void)
{
	struct sock_filter code[] = {
		LOAD(nr),
		UNLESS(SYS_ioctl, 3),
		LOAD(args[1]),
		UNLESS(USERFAULTFD_IOCTL_NEW, 1),
		RETURN(SECCOMP_RET_ERRNO | EPERM),
		RETURN(SECCOMP_RET_ALLOW),
	};

	install(code, COUNT(code));
	deny_syscall(SYS_userfaultfd);
}

void deny_code_patching(void)
{
	if (prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0, 0, 0))
		skip_because("PR_SET_MDWE needs Linux 6.3");
}

void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = { 0 };

	assert_int_equal(syscall(SYS_capset, &header, none), 0);
	assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
}

void forbid_syscalls(void)
{
	single_out(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}
