/* SPDX-License-Identifier: BSD-2-Clause */
/* Why a method does not work, and what would make it. */
#include <linux/capability.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sized.h"
#include "base/text.h"
#include "peer/link.h"
#include "peer/xpmem.h"

static void say(struct regcache_peer_method_info *info, const char *reason, const char *remedy)
{
	snprintf(info->reason, sizeof(info->reason), "%s", reason);
	snprintf(info->remedy, sizeof(info->remedy), "%s", remedy);
}

static void say_errno(struct regcache_peer_method_info *info, const char *what, int err)
{
	const char *remedy = "use another method";

	if (err == -EMFILE || err == -ENFILE)
		remedy = "raise the limit on open files (ulimit -n)";
	else if (err == -EFBIG)
		remedy = "raise the limit on file size (ulimit -f)";
	else if (err == -ENOMEM)
		remedy = "free some memory, or raise the limit on address space (ulimit -v)";
	say(info, "", remedy);
	rgc_append(info->reason, sizeof(info->reason), "%s: %s", what, rgc_error_text(err));
}

static bool explain_card(struct regcache_peer_method_info *info, int err)
{
	if (err == -EBADMSG)
		say(info, "the card is damaged", "send all 128 bytes of it, unchanged");
	else if (err == -EPROTONOSUPPORT)
		say(info, "the card is from an incompatible version of regcache",
		    "run both processes with the same version");
	else if (err == -EREMOTE)
		say(info, "the card is from another machine, or from before a reboot",
		    "reach that process over the network");
	else if (err == -ESRCH)
		say(info, "the process that made the card has exited or called exec",
		    "get a new card from a running process");
	return info->reason[0];
}

static void explain_xpmem(struct regcache_peer_method_info *info, const struct rgc_peer_link *link)
{
	bool theirs = link->card.segment < 0;
	int err = theirs ? (int)link->card.segment : link->xpmem_error;

	if (err == -ECANCELED)
		say(info, "the card was made with REGCACHE_PEER_NO_XPMEM", "leave that flag out");
	else if (err == -ELIBACC)
		say(info, RGC_XPMEM_LIBRARY " cannot be loaded",
		    "install XPMEM's library where the loader finds it, and its kernel module");
	else if (err == -ENODEV)
		say(info, "there is no /dev/xpmem",
		    "load the xpmem kernel module; give a container the device");
	else if (err == -EACCES)
		say(info, "/dev/xpmem cannot be opened",
		    "give this user read and write access to it (XPMEM's udev rule does)");
	else if (err == -EPERM)
		say(info, "the peer runs as another user", "run both processes as the same user");
	else
		say_errno(info, "XPMEM failed", err);
	if (theirs)
		rgc_append(info->reason, sizeof(info->reason), " (in the peer)");
}

static bool may_trace_all(void)
{
	return rgc_proc_status("\nCapEff:", 16, 0) >> CAP_SYS_PTRACE & 1;
}

/* The kernel's rules for looking into another process, which CMA and /proc share. */
static bool explain_identity(struct regcache_peer_method_info *info, const struct rgc_card *card)
{
	uint64_t user_ns = rgc_proc_namespace("user");

	if (!rgc_card_pid_is_ours(card))
		say(info, "the peer is in another PID namespace",
		    "start both processes in one PID namespace, or use XPMEM");
	else if (user_ns && card->user_ns && card->user_ns != user_ns)
		say(info, "the peer is in another user namespace",
		    "start both processes in one user namespace, or use XPMEM");
	else if (may_trace_all())
		return false;
	else if (card->uid != geteuid())
		say(info, "the peer runs as another user", "run both processes as the same user");
	else if (!card->dumpable)
		say(info,
		    "the peer is not dumpable: it changed its credentials, or asked not to be",
		    "have it call prctl(PR_SET_DUMPABLE, 1) before it makes its card");
	return info->reason[0];
}

static bool explain_yama(struct regcache_peer_method_info *info, const struct rgc_card *card)
{
	char scope[8];

	if (rgc_read_text("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope)))
		return false;
	if (scope[0] == '3')
		say(info, "Yama forbids it (kernel.yama.ptrace_scope is 3)",
		    "reboot with a lower scope, or take buffers from regcache_peer_alloc()");
	else if (may_trace_all())
		return false;
	else if (scope[0] == '2')
		say(info, "Yama allows it only with CAP_SYS_PTRACE (kernel.yama.ptrace_scope is 2)",
		    "set kernel.yama.ptrace_scope to 0, "
		    "or take buffers from regcache_peer_alloc()");
	else if (scope[0] == '1' && !(card->flags & REGCACHE_PEER_ALLOW_PTRACE))
		say(info, "Yama allows it only on descendants (kernel.yama.ptrace_scope is 1)",
		    "make the card with REGCACHE_PEER_ALLOW_PTRACE, "
		    "or set kernel.yama.ptrace_scope to 0");
	return info->reason[0];
}

static void say_denied(struct regcache_peer_method_info *info)
{
	say(info,
	    "the kernel denies access: the peer has other groups or more capabilities, "
	    "/proc hides it, or a security module objects",
	    "run both processes with the same credentials and security profile");
}

/* A process may always read itself, so a refusal here is of the call as such. */
static int try_cma_on_self(void)
{
	struct rgc_peer_link self = { .card = { .pid = getpid(), .nonce = 1 } };

	self.card.nonce_addr = (uintptr_t)&self.card.nonce;
	return rgc_link_probe_cma(&self);
}

static void explain_cma(struct regcache_peer_method_info *info, const struct rgc_peer_link *link)
{
	if (try_cma_on_self()) {
		if (rgc_proc_status("\nSeccomp:", 10, 0))
			say(info, "a seccomp filter refuses process_vm_readv",
			    "allow process_vm_readv and process_vm_writev in the seccomp profile");
		else
			say(info, "the kernel has no process_vm_readv",
			    "use a kernel with CONFIG_CROSS_MEMORY_ATTACH");
	} else if (link->cma_error != -EPERM) {
		say_errno(info, "process_vm_readv failed", link->cma_error);
	} else if (!explain_identity(info, &link->card) && !explain_yama(info, &link->card)) {
		say_denied(info);
	}
}

static void explain_fd(struct regcache_peer_method_info *info, const struct rgc_peer_link *link)
{
	if (link->card.directory.fd < 0)
		say_errno(info, "the owner cannot create a memfd", link->card.directory.fd);
	else if (link->fd_error == -ENOTSUP)
		say(info, "/proc is not mounted for this PID namespace", "mount it");
	else if (link->fd_error != -EPERM)
		say_errno(info, "the owner's memfd cannot be mapped", link->fd_error);
	else if (!explain_identity(info, &link->card))
		say_denied(info);
}

/* One page is exposed, and only for the moment: asking must not open the process up. */
static int try_xpmem_on_self(void)
{
	size_t page = (size_t)getpagesize();
	struct rgc_peer_link self = { .card.nonce = 1 };
	int err = rgc_xpmem_load();
	uint64_t *word;

	if (err)
		return err;
	word = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (word == MAP_FAILED)
		return -ENOMEM;
	*word = self.card.nonce;
	self.card.segment = rgc_xpmem_expose(word, page);
	err = self.card.segment < 0 ? (int)self.card.segment : rgc_link_get_permit(&self);
	if (!err)
		rgc_xpmem_release(self.permit);
	if (self.card.segment > 0)
		rgc_xpmem_remove(self.card.segment);
	munmap(word, page);
	return err;
}

static int try_fd_on_self(struct rgc_peer_link *self)
{
	struct rgc_directory *directory;
	int err, fd = rgc_directory_create(self->card.nonce, &directory);

	self->card.directory.fd = fd;
	if (fd < 0)
		return fd;
	err = rgc_file_identify(fd, &self->card.directory);
	if (!err)
		err = rgc_link_open_directory(self);
	if (!err)
		rgc_directory_close(self->directory);
	rgc_directory_close(directory);
	close(fd);
	return err;
}

/* Tries the method on this process, and applies the rules that a sibling would meet besides. */
static int try_machine(uint32_t method, struct rgc_peer_link *self,
		       struct regcache_peer_method_info *info)
{
	int err;

	*self = (struct rgc_peer_link){ .card.nonce = 1 };
	rgc_card_describe_self(&self->card);
	if (method == REGCACHE_PEER_XPMEM)
		err = self->xpmem_error = try_xpmem_on_self();
	else if (method == REGCACHE_PEER_CMA)
		err = self->cma_error = try_cma_on_self();
	else
		err = self->fd_error = try_fd_on_self(self);
	if (err)
		return err == -EPERM || err == -EACCES ? -EPERM : -ENOTSUP;
	if (method == REGCACHE_PEER_XPMEM)
		return 0;
	if (explain_identity(info, &self->card))
		return -EPERM;
	return method == REGCACHE_PEER_CMA && explain_yama(info, &self->card) ? -EPERM : 0;
}

int regcache_peer_try(const struct regcache_peer_card *card, uint32_t method,
		      struct regcache_peer_method_info *info)
{
	static const struct {
		const char *name;
		void (*explain)(struct regcache_peer_method_info *, const struct rgc_peer_link *);
	} methods[] = {
		[REGCACHE_PEER_XPMEM] = { "xpmem", explain_xpmem },
		[REGCACHE_PEER_CMA] = { "cma", explain_cma },
		[REGCACHE_PEER_FD] = { "fd", explain_fd },
	};
	struct regcache_peer_method_info found = { 0 };
	struct rgc_peer_link link;
	int err;

	if (method > REGCACHE_PEER_FD || !methods[method].name ||
	    rgc_sized_check(info, RGC_SIZE_THROUGH(struct regcache_peer_method_info, remedy)))
		return -EINVAL;
	snprintf(found.name, sizeof(found.name), "%s", methods[method].name);
	err = card ? rgc_link_open(card, method, &link) : try_machine(method, &link, &found);
	if (!err && card)
		rgc_link_close(&link);
	if (err && !explain_card(&found, err))
		methods[method].explain(&found, &link);
	rgc_sized_write(info, &found, sizeof(found));
	return err;
}
