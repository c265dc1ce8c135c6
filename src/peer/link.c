/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/link.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "os/syscall.h"
#include "peer/xpmem.h"

bool rgc_link_has_exited(const struct rgc_peer_link *link)
{
	struct pollfd exited = { .fd = link->pidfd, .events = POLLIN };

	if (link->pidfd >= 0)
		return poll(&exited, 1, 0) > 0 && exited.revents & POLLIN;
	return rgc_card_pid_is_ours(&link->card) && ((kill(link->card.pid, 0) && errno == ESRCH) ||
						     rgc_card_pid_was_reused(&link->card));
}

int rgc_link_probe_cma(const struct rgc_peer_link *link)
{
	uint64_t found = 0;
	struct iovec local = { &found, sizeof(found) };
	struct iovec remote = { (void *)(uintptr_t)link->card.nonce_addr, sizeof(found) };

	if (process_vm_readv(link->card.pid, &local, 1, &remote, 1, 0) < 0 && errno != EFAULT)
		return errno == ENOSYS ? -ENOTSUP : errno == EACCES ? -EPERM : -errno;
	return found == link->card.nonce ? 0 : -ESRCH;
}

static int probe_xpmem(const struct rgc_peer_link *link)
{
	size_t page = (size_t)getpagesize(), skew = (size_t)link->card.nonce_addr & (page - 1);
	void *local;
	int err = rgc_xpmem_attach(link->permit, (uintptr_t)link->card.nonce_addr - skew, page,
				   &local);

	if (err)
		return err;
	err = rgc_xpmem_holds((char *)local + skew, link->card.nonce) ? 0 : -ESRCH;
	rgc_xpmem_detach(local);
	return err;
}

int rgc_link_get_permit(struct rgc_peer_link *link)
{
	int err = link->card.segment > 0 ? rgc_xpmem_load() : -ENOTSUP;

	if (err)
		return err;
	link->permit = rgc_xpmem_get(link->card.segment);
	if (link->permit < 0)
		return (int)link->permit;
	/* Segments are named after pids, and so come round again. */
	err = probe_xpmem(link);
	if (err) {
		rgc_xpmem_release(link->permit);
		link->permit = 0;
	}
	return err;
}

int rgc_link_open_directory(struct rgc_peer_link *link)
{
	const struct rgc_card *card = &link->card;
	int err;

	if (card->directory.fd < 0 || !rgc_proc_is_ours())
		return -ENOTSUP;
	err = rgc_directory_open(card->pid, &card->directory, card->nonce, &link->directory);
	/* The pid's next holder may be a descendant, which has inherited the descriptor. */
	if (!err && rgc_card_pid_was_reused(card)) {
		rgc_directory_close(link->directory);
		link->directory = NULL;
		return -ESRCH;
	}
	if (err != -ESTALE)
		return err;
	/* /proc may hide what it denies. Else the descriptor went in an exec. */
	return rgc_proc_start_time(card->pid) ? -ESRCH : -EPERM;
}

static void try_pid(struct rgc_peer_link *link, uint32_t methods)
{
	if (!rgc_card_pid_is_ours(&link->card)) {
		link->cma_error = link->fd_error = -EPERM;
		return;
	}
	/* Before the nonce is read, so that the nonce vouches for the pidfd too. */
	link->pidfd = (int)rgc_fd_raise(syscall(RGC_SYS_PIDFD_OPEN, link->card.pid, 0),
					STDERR_FILENO + 1);
	link->fd_error = rgc_link_open_directory(link);
	if (methods & REGCACHE_PEER_CMA)
		link->cma_error = rgc_link_probe_cma(link);
}

/* The error that tells most, when none of `methods` works. */
static int best_error(const struct rgc_peer_link *link, uint32_t methods)
{
	const int errors[] = { link->xpmem_error, link->cma_error, link->fd_error };
	int result = -ENOTSUP;

	if (link->fd_error == -ESRCH || rgc_link_has_exited(link) ||
	    rgc_card_pid_was_reused(&link->card))
		return -ESRCH;
	for (unsigned int i = 0; i < 3; i++) {
		int err = methods & 1u << i ? errors[i] : 0;

		if (err == -ESRCH || err == -ENOMEM || err == -EMFILE || err == -ENFILE)
			return err;
		if (err == -EPERM || err == -EACCES)
			result = -EPERM;
	}
	return result;
}

int rgc_link_open(const struct regcache_peer_card *card, uint32_t methods,
		  struct rgc_peer_link *link)
{
	int err;

	*link = (struct rgc_peer_link){ .pidfd = -1 };
	err = rgc_card_decode(card, &link->card);
	if (err)
		return err;
	try_pid(link, methods);
	if (methods & REGCACHE_PEER_XPMEM)
		link->xpmem_error = rgc_link_get_permit(link);

	link->methods = methods & ((link->xpmem_error ? 0u : REGCACHE_PEER_XPMEM) |
				   (link->cma_error ? 0u : REGCACHE_PEER_CMA) |
				   (link->fd_error ? 0u : REGCACHE_PEER_FD));
	if (link->methods)
		return 0;
	err = best_error(link, methods);
	rgc_link_close(link);
	return err;
}

void rgc_link_close(struct rgc_peer_link *link)
{
	if (link->permit > 0)
		rgc_xpmem_release(link->permit);
	if (link->directory)
		rgc_directory_close(link->directory);
	if (link->pidfd >= 0)
		close(link->pidfd);
}
