/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/open.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sized.h"
#include "peer/attach.h"
#include "peer/pool.h"
#include "peer/xpmem.h"
#include "runtime/object.h"

static int read_config(const struct regcache_peer_config *theirs, struct regcache_peer_config *ours)
{
	*ours = (struct regcache_peer_config){ 0 };
	if (theirs && rgc_sized_read(ours, sizeof(*ours), theirs,
				     RGC_SIZE_THROUGH(struct regcache_peer_config, max_bytes)))
		return -EINVAL;
	if (ours->flags || ours->methods & ~RGC_PEER_METHODS || ours->align & (ours->align - 1) ||
	    (ours->align && ours->align < (size_t)getpagesize()))
		return -EINVAL;
	if (!ours->methods)
		ours->methods = RGC_PEER_METHODS;
	return 0;
}

int regcache_peer_open_ex(const struct regcache_peer_card *card,
			  const struct regcache_peer_config *config, struct regcache_peer **peer)
{
	struct regcache_peer_config settings;
	struct regcache_peer *made;
	int err;

	if (!card || !peer || read_config(config, &settings))
		return -EINVAL;
	made = aligned_alloc(_Alignof(struct regcache_peer), sizeof(*made));
	if (!made)
		return -ENOMEM;
	memset(made, 0, sizeof(*made));
	err = rgc_link_open(card, settings.methods, &made->link);
	if (err)
		goto free_peer;
	/* Else a new pool does, under our lock: a constructor that calls us holds the loader's. */
	rgc_object_pin_self();
	err = rgc_self_lock(&made->self);
	if (err)
		goto close_link;
	err = rgc_peer_pool_join(made, &settings);
	rgc_self_unlock(made->self);
	if (err)
		goto close_link;
	made->opener = made->self->nonce;
	pthread_mutex_init(&made->lock, NULL);
	*peer = made;
	return 0;

close_link:
	rgc_link_close(&made->link);
free_peer:
	free(made);
	return err;
}

int regcache_peer_open(const struct regcache_peer_card *card, uint32_t methods,
		       struct regcache_peer **peer)
{
	struct regcache_peer_config config = { .size = sizeof(config), .methods = methods };

	return regcache_peer_open_ex(card, &config, peer);
}

/* In a forked child the attachments and the XPMEM permit are the parent's, and the lock may be. */
static __attribute__((cold)) void adopt(struct regcache_peer *peer)
{
	struct rgc_peer_link *link = &peer->link;
	struct rgc_self *self;

	if (rgc_self_lock(&self))
		return;
	if (peer->opener != self->nonce) {
		pthread_mutex_init(&peer->lock, NULL);
		peer->attachments = NULL;
		memset(peer->holds, 0, sizeof(peer->holds));
		if (link->permit > 0 && rgc_link_get_permit(link))
			link->methods &= ~(uint32_t)REGCACHE_PEER_XPMEM;
		peer->opener = self->nonce;
	}
	rgc_self_unlock(self);
}

static inline void adopt_after_fork(struct regcache_peer *peer)
{
	if (peer->opener != peer->self->nonce)
		adopt(peer);
}

int regcache_peer_close(struct regcache_peer *peer)
{
	struct rgc_self *self;
	int err;

	if (!peer)
		return 0;
	adopt_after_fork(peer);
	err = rgc_attach_drain(peer);
	if (!err)
		err = rgc_self_lock(&self);
	if (err)
		return err;
	rgc_peer_pool_leave(peer);
	rgc_self_unlock(self);
	rgc_link_close(&peer->link);
	pthread_mutex_destroy(&peer->lock);
	free(peer);
	return 0;
}

uint32_t regcache_peer_methods(const struct regcache_peer *peer)
{
	return peer ? peer->link.methods : 0;
}

struct regcache *regcache_peer_cache(const struct regcache_peer *peer)
{
	return peer ? peer->cache : NULL;
}

int rgc_peer_error(const struct regcache_peer *peer, int err)
{
	return err && rgc_link_has_exited(&peer->link) ? -ESRCH : err;
}

static int probe_by_xpmem(struct regcache_peer *peer)
{
	const struct rgc_card *card = &peer->link.card;
	uintptr_t addr = (uintptr_t)card->nonce_addr;
	const struct regcache_region *region;
	int err = rgc_attach_get(peer, NULL, addr, sizeof(card->nonce), &region);

	if (err)
		return err;
	err = rgc_xpmem_holds(rgc_attach_local(region, addr), card->nonce) ? 0 : -ESRCH;
	regcache_put(peer->cache, region);
	return err;
}

static int probe_by_directory(const struct rgc_peer_link *link)
{
	int fd = rgc_proc_open_file(link->card.pid, &link->card.directory, O_PATH);

	if (fd < 0)
		return fd == -ESTALE ? -ESRCH : fd;
	close(fd);
	/* The pid's next holder may be a child that inherited the descriptor. */
	return rgc_link_has_exited(link) ? -ESRCH : 0;
}

/* A pidfd would not do: it knows nothing of exec. */
static RGC_NOINLINE int probe(struct regcache_peer *peer)
{
	const struct rgc_peer_link *link = &peer->link;
	int err = -EPERM;

	if (link->methods & REGCACHE_PEER_CMA)
		err = rgc_link_probe_cma(link);
	else if (link->directory)
		err = probe_by_directory(link);
	return err == -EPERM && link->methods & REGCACHE_PEER_XPMEM ? probe_by_xpmem(peer) : err;
}

int rgc_peer_enter(struct regcache_peer *peer)
{
	const struct rgc_directory *directory = peer->link.directory;

	adopt_after_fork(peer);
	if (directory) {
		uint32_t withdrawals = directory->withdrawals;

		if (withdrawals != peer->withdrawals) {
			peer->withdrawals = withdrawals;
			rgc_attach_sweep(peer);
		}
		if (rgc_directory_is_alive(directory))
			return 0;
	}
	return rgc_peer_error(peer, probe(peer));
}
